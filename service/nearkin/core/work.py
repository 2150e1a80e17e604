"""Running one request's tasks on several threads, with progress and cancelling."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field, replace
from typing import TypeVar

from nearkin.errors import CancelledError

T = TypeVar("T")
R = TypeVar("R")


@dataclass
class CancelToken:
    """Lets another thread cancel a request and read its progress, which runs from 0 to 1."""

    cancelled: bool = False
    progress: float = 0.0


_current: ContextVar["Work"] = ContextVar("work")


@contextmanager
def working_as(work: "Work") -> Iterator[None]:
    """Lend the threads and the cancel token of `work` to `current_work`, in a `with` block."""
    previous = _current.set(work.without_progress())
    try:
        yield
    finally:
        _current.reset(previous)


def current_work() -> "Work":
    """Return a stage of the running request, for code that is passed no `Work`."""
    return _current.get(None) or Work(stop=0.0)


@dataclass(frozen=True)
class Work:
    """The threads and cancel token for one stage of a request. The default runs on one thread.

    As the stage runs, the request's progress moves from `start` to `stop`.
    """

    pool: Executor | None = None
    threads: int = 1
    token: CancelToken = field(default_factory=CancelToken)
    start: float = 0.0
    stop: float = 1.0

    def check(self) -> None:
        if self.token.cancelled:
            raise CancelledError("The request was cancelled.")

    def part(self, index: int, count: int, length: int = 1) -> "Work":
        """Split this stage into `count` equal parts, and return `length` of them from `index`."""
        step = (self.stop - self.start) / count
        start = self.start + index * step
        return replace(self, start=start, stop=start + length * step)

    def without_progress(self) -> "Work":
        return replace(self, stop=self.start)

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Return `function` of each item, in order, computed on up to `threads` threads.

        The calling thread takes items too, so a request advances even while the pool is busy.
        """
        results: dict[int, R] = {}
        waiting = iter(range(len(items)))
        failed = threading.Event() if len(items) > 1 else None

        def drain() -> None:
            try:
                for index in waiting:
                    if failed and failed.is_set():
                        return
                    self.check()
                    results[index] = function(items[index])
                    reached = self.start + (self.stop - self.start) * len(results) / len(items)
                    self.token.progress = max(self.token.progress, reached)
            except BaseException:
                if failed:
                    failed.set()
                raise

        spare = min(self.threads, len(items)) - 1
        # The copied context gives each helper the request's cancel token and memory ledger.
        pool = self.pool
        helpers = [pool.submit(copy_context().run, drain) for _ in range(spare)] if pool else []
        try:
            drain()
        finally:
            errors = [helper.exception() for helper in helpers if not helper.cancel()]
        for error in filter(None, errors):
            raise error
        return [results[index] for index in range(len(items))]
