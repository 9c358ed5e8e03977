"""What any kind of body comes down to: images, and options."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from gateway.errors import GatewayError, InvalidBody, InvalidOption, TooLarge
from gateway.options import quoted, split_commas

IMAGE_FIELDS = ("image", "images", "images[]")
MOST_FIELDS = 100
FORM_BYTES = 65_536  # boundaries, headers and options
LONGEST_OPTION = 16_384
_LONGEST_FILENAME = 1024
_LIST_OPTIONS = ("features", "outputs", "rest_zone", "ignore_zone")


@dataclass(frozen=True)
class Bounds:
    images: int
    image_bytes: int
    total_bytes: int

    @staticmethod
    def as_text(size: int) -> int:
        """Base64 takes a third more, and line breaks and escapes a little on top."""
        return size * 3 // 2 + 1024


@dataclass(frozen=True)
class Part:
    """One image as it was sent: a file's bytes, base64, an address, or already a refusal."""

    content: bytes | str | GatewayError
    filename: str | None = None
    is_text: bool = False

    @classmethod
    def at(cls, url: Any) -> Self:
        if not isinstance(url, str | bytes) or len(url) > LONGEST_OPTION:
            return cls(InvalidBody("'url' must be a string that holds an address."))
        return cls(_as_text(url))

    def named(self, filename: bytes) -> Self:
        """The name is echoed in the answer, so a huge one is cut."""
        name = filename[:_LONGEST_FILENAME].decode(errors="ignore")
        return replace(self, filename=name + "…" * (len(filename) > _LONGEST_FILENAME))


@dataclass
class Upload:
    bounds: Bounds
    parts: list[Part] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)

    def add_part(self, part: Part) -> None:
        if len(self.parts) == self.bounds.images:
            if self.bounds.images == 1:
                raise InvalidBody("This route takes one image; send several to /v1/analyze/batch.")
            raise TooLarge(f"A batch holds at most {self.bounds.images} images; split it.")
        self.parts.append(part)

    def add_field(self, name: str, value: Any) -> None:
        """An image's address, or else an option."""
        if name != "url" or not self.bounds.images:
            self.add_option(name, value)
        elif value not in (None, "", b""):
            self.add_part(Part.at(value))

    def add_option(self, name: str, value: Any) -> None:
        value = list(map(_as_option, value)) if isinstance(value, list) else _as_option(value)
        if self.options.get(name) in (None, ""):
            if len(self.options) >= MOST_FIELDS:
                raise InvalidOption(
                    f"There are over {MOST_FIELDS} options; /docs lists the real ones."
                )
            self.options[name] = value
        elif name in _LIST_OPTIONS:
            self.options[name] = _as_list(self.options[name]) + _as_list(value)
        elif value not in (None, "") and _spelling(value) != _spelling(self.options[name]):
            raise InvalidOption(f"Option {quoted(name)} is given twice, with different values.")


def _as_text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode("utf-8-sig", "replace").strip()


def _as_option(value: Any) -> Any:
    if isinstance(value, str | bytes):
        return _as_text(value) if len(value) <= LONGEST_OPTION else _TooLong()
    return value


class _TooLong:
    """Stands for an overlong value, so that the refusal can name an image in a wrong field."""

    def __repr__(self) -> str:
        return "that long"


def _spelling(value: Any) -> str:
    return (value if isinstance(value, str) else quoted(value)).lower()


def _as_list(value: Any) -> list[Any]:
    items = split_commas(value)
    return items if isinstance(items, list) else [] if items is None else [items]
