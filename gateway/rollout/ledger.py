"""Which nets each version of the ensemble has run, so that its number never names other weights.

It is kept in the user's repository, since folders also come and go while the gateway is stopped.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from gateway.errors import SetupError
from gateway.system.files import whole_file

_FILE = ".served-by-vision-gateway"

Served = Mapping[str, Collection[int]]  # each net's numbers, as Triton has them


def nets_of(release: int, served: Served) -> dict[str, int]:
    """The number that this version of the ensemble runs of each net, or 0 if there is none."""
    return {net: max((n for n in own if n <= release), default=0) for net, own in served.items()}


class Ledger(BaseModel):
    version: Literal[1] = 1
    numbers: dict[str, int] = {}  # that each file was served under, by `NET/FOLDER/SHA-256`
    ran: dict[int, dict[str, int]] = {}  # by the ensemble's version

    @classmethod
    def read(cls, repository: Path) -> Self:
        try:
            return cls.model_validate_json((repository / _FILE).read_bytes())
        except FileNotFoundError:
            return cls()
        except (OSError, ValidationError):
            raise SetupError(
                f"{repository / _FILE} is unreadable, damaged, or from a later release. Remove it "
                "to number the versions afresh, by their folders."
            ) from None

    def write(self, repository: Path) -> None:
        if self.newest > 1:  # version 1 needs no record
            with suppress(OSError), whole_file(repository / _FILE) as file:  # it may be read-only
                file.write(self.model_dump_json(indent=1).encode())

    @property
    def newest(self) -> int:
        return max(self.ran, default=0)

    def releases(self, served: Served, asked: Collection[int]) -> set[int]:
        """The versions that still have their nets, and a new one if none has the newest of each."""
        numbers, releases = {*self.ran, *asked, *chain(*served.values())}, set[int]()
        for number in sorted([*numbers, max(numbers, default=0) + 1]):
            nets, last = nets_of(number, served), nets_of(max(releases, default=0), served)
            if self._holds(number, nets) and (nets != last or number in asked):
                releases.add(number)
        self.ran |= {number: nets_of(number, served) for number in releases}
        return releases

    def _holds(self, release: int, nets: dict[str, int]) -> bool:
        before = self.ran.get(release, {})
        return all(number and number == before.get(net, number) for net, number in nets.items())
