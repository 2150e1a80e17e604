"""The memory and threads that a computation may use."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

from nearkin.core.cache import Cache
from nearkin.core.table.table import Table
from nearkin.core.work import Work

T = TypeVar("T")

# A search this short takes less time than passing it to a thread and back.
TINY_SECONDS = 5e-4
_DEFAULT_BUDGET = 2**32


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """By default, one thread and 4 GB, with no limit on time.

    A computation announces each slow step before it starts. Here that does nothing. A server's
    subclass moves the request to another thread then, or refuses it.
    """

    cache: Cache = field(default_factory=lambda: Cache(_DEFAULT_BUDGET))
    work: Work = field(default_factory=Work)

    @property
    def tiny_seconds(self) -> float:
        """A step this short may run anywhere."""
        return TINY_SECONDS

    @property
    def max_width(self) -> float:
        """The most coordinates that a row may take."""
        return math.inf

    @property
    def piece_bytes(self) -> int:
        """The number of bytes of a table to hold at a time while reading through it."""
        return min(2**25, self.cache.budget // 16)

    def part(self, index: int, count: int, length: int = 1) -> Self:
        """Return the runtime for a step of the work. See `Work.part`."""
        return replace(self, work=self.work.part(index, count, length))

    def without_progress(self) -> Self:
        return replace(self, work=self.work.without_progress())

    def expect(self, seconds: float) -> None:
        """Announce a step of about `seconds` on one core."""

    def move_for(self, seconds: float) -> None:
        """Like `expect`, for a step that is never refused."""

    def check_duration(self, seconds: float) -> None:
        """Like `expect`, for a step that can run where it is."""

    def leave_event_loop(self) -> None:
        """Announce a step whose time is not known."""

    def at(self, table: Table) -> Self:
        """Return the runtime for work on `table`, which may have to wait for its shards."""
        return self

    def cached(self, owner: object, key: Hashable, build: Callable[[], T]) -> T:
        """Like `Cache.get`, but leaves the event loop before it builds a value or waits for one."""
        value: T | None = self.cache.peek(owner, key)
        if value is not None:
            return value
        self.leave_event_loop()
        return self.cache.get(owner, key, build)

    def require_for_each_row(self, table: Table, n_bytes: int, purpose: str) -> None:
        """Make room for per-row arrays of a sharded table. A local table already counts them."""
        if table.executor:
            self.cache.require(n_bytes * table.n_rows, f"{purpose} {table.n_rows:,} rows")
