"""Fair waiting. Whoever holds least goes next, so a flood delays only itself."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Hashable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from gateway.scheduling.callers import Job

T = TypeVar("T")


def _levels(job: Job) -> tuple[Hashable, ...]:
    """Keys share equally, then a key's subjects, their single and bulk work, and their requests."""
    return job.caller.key, job.caller.subject, job.is_bulk, job.request_id


@dataclass
class _Branch(Generic[T]):
    held: int = 0
    waiting: int = 0
    branches: "dict[Hashable, _Branch[T]]" = field(default_factory=dict)  # last served is last
    items: deque[tuple[Job, T, asyncio.Future[Any]]] = field(default_factory=deque)

    def leaves(self) -> "Iterator[_Branch[T]]":
        """Those with something waiting, in the order in which they are to be served."""
        if self.items:
            yield self
        waiting = (branch for branch in self.branches.values() if branch.waiting)
        for branch in sorted(waiting, key=lambda branch: branch.held):
            yield from branch.leaves()


class FairQueue(Generic[T]):
    """Knows what each job holds and waits for. Admission bounds its length."""

    def __init__(self) -> None:
        self._root = _Branch[T]()

    def __len__(self) -> int:
        return self._root.waiting

    def held(self, *levels: Hashable) -> int:
        """By everyone, by a key, by a key's subject, and so on."""
        branch = self._root
        for level in levels:
            if level not in branch.branches:
                return 0
            branch = branch.branches[level]
        return branch.held

    def add(
        self, job: Job, item: T, wanted_until: asyncio.Future[Any], *, ahead: bool = False
    ) -> None:
        """`ahead` of the job's own other items."""
        items = self._change(job, waiting=1).items
        (items.appendleft if ahead else items.append)((job, item, wanted_until))

    def first(self, may_go: Callable[[T], bool] = lambda _: True) -> T | None:
        """The next item that may go. A job's own items keep their order."""
        for leaf in self._root.leaves():
            while leaf.items and leaf.items[0][2].done():
                self.grant(leaf.items[0][0], 0)
            if leaf.items and may_go(item := leaf.items[0][1]):
                return item
        return None

    def grant(self, job: Job, amount: int) -> None:
        """Take the job's first item out of the queue."""
        self._change(job, waiting=-1, held=amount).items.popleft()

    def release(self, job: Job, amount: int) -> None:
        self._change(job, held=-amount)

    def _change(self, job: Job, *, waiting: int = 0, held: int = 0) -> _Branch[T]:
        branch = self._root
        branch.waiting += waiting
        branch.held += held
        for level in _levels(job):
            siblings = branch.branches
            branch = siblings.get(level) or _Branch()
            branch.waiting += waiting
            branch.held += held
            if held > 0 or not (branch.waiting or branch.held):
                siblings.pop(level, None)
            if branch.waiting or branch.held:
                siblings[level] = branch
        return branch


class FairSemaphore:
    """A quantity, such as threads or bytes, that jobs wait for.

    The `spare` part is for newcomers: a caller's kind of work that holds nothing yet. An amount
    that could never fit goes alone.
    """

    def __init__(self, total: int, spare: int = 0) -> None:
        self.total, self._spare = total, spare
        self._queue = FairQueue[tuple[Job, int, asyncio.Future[None]]]()

    @asynccontextmanager
    async def hold(self, job: Job, amount: int = 1) -> AsyncIterator[None]:
        give_back = await self.take(job, amount)
        try:
            yield
        finally:
            give_back()

    async def take(self, job: Job, amount: int = 1) -> Callable[[], None]:
        """For work that can outlive its request. Call the result once, when it ends."""
        granted = asyncio.get_running_loop().create_future()

        def give_back() -> None:
            self._queue.release(job, amount)
            self._grant()

        self._queue.add(job, (job, amount, granted), granted)
        self._grant()
        try:
            await granted
        except asyncio.CancelledError:
            (self._grant if granted.cancelled() else give_back)()
            raise
        return give_back

    def _grant(self) -> None:
        queue = self._queue
        while first := queue.first():
            job, amount, granted = first
            spare = self._spare if queue.held(*_levels(job)[:-1]) else 0
            if queue.held() and queue.held() + amount > self.total - spare:
                return
            queue.grant(job, amount)
            granted.set_result(None)
