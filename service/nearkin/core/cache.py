"""The memory budget, and the cache that lives in what datasets leave of it."""

import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

from nearkin.errors import TooLargeError

# Bounds the number of entries however small they are.
_ENTRY_OVERHEAD = 4096
_MAX_ENTRIES = 4096


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


T = TypeVar("T", bound=Sized)


class Cache:
    """Values derived from an immutable owner. One goes with its owner, or when room is needed.

    A value must not refer to its owner, or the owner would never go.
    """

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.dataset_bytes = 0
        self.cached_bytes = 0
        self._reserved = 0
        self._entries: OrderedDict[tuple[int, Hashable], tuple[Any, int, object]] = OrderedDict()
        self._building: dict[tuple[int, Hashable], threading.Lock] = {}
        # Reentrant, because the garbage collector can drop an owner while the lock is held.
        self._lock = threading.RLock()

    @property
    def room(self) -> int:
        """The bytes that could be had by emptying the cache."""
        return max(0, self.budget - self.dataset_bytes - self._reserved)

    def peek(self, owner: object, key: Hashable) -> Any:
        """Return the value kept under `key` for `owner`, or None."""
        slot = (id(owner), key)
        with self._lock:
            entry = self._entries.get(slot)
            if entry is None:
                return None
            self._entries.move_to_end(slot)
            return entry[0]

    def get(self, owner: object, key: Hashable, build: Callable[[], T]) -> T:
        """Return the kept value, or build it once however many threads ask."""
        value: T | None = self.peek(owner, key)
        if value is not None:
            return value
        slot = (id(owner), key)
        with self._lock:
            turn = self._building.setdefault(slot, threading.Lock())
        try:
            with turn:
                value = self.peek(owner, key)
                if value is None:
                    value = build()
                    self.put(owner, key, value)
                return value
        finally:
            self._building.pop(slot, None)

    def put(self, owner: object, key: Hashable, value: Sized) -> None:
        """Keep `value` if it can fit."""
        slot = (id(owner), key)
        size = value.nbytes + _ENTRY_OVERHEAD
        with self._lock:
            self._drop(slot)
            if size <= self.room:
                reference = weakref.ref(owner, lambda _: self._drop(slot))
                self._entries[slot] = (value, size, reference)
                self.cached_bytes += size
                self.shrink()

    def require(self, n_bytes: int, purpose: str) -> None:
        """Make room for `n_bytes`, or raise `TooLargeError`."""
        with self.reserve(n_bytes, purpose):
            pass

    @contextmanager
    def reserve(self, n_bytes: int, purpose: str) -> Iterator[None]:
        """Hold `n_bytes` of the budget for a while, or raise `TooLargeError`."""
        with self._lock:
            if n_bytes > self.room:
                raise TooLargeError(
                    f"{purpose} needs about {n_bytes / 1e6:,.1f} MB, but only "
                    f"{self.room / 1e6:,.1f} MB of the memory budget is free; use less data, "
                    "delete a dataset or raise NEARKIN_MEMORY_BUDGET."
                )
            self._reserved += n_bytes
            self.shrink()
        try:
            yield
        finally:
            with self._lock:
                self._reserved -= n_bytes

    def shrink(self) -> None:
        """Drop the least recently used values until the budget holds."""
        with self._lock:
            while self._entries and (
                self.cached_bytes > self.room or len(self._entries) > _MAX_ENTRIES
            ):
                self.cached_bytes -= self._entries.popitem(last=False)[1][1]

    def _drop(self, slot: tuple[int, Hashable]) -> None:
        with self._lock:
            entry = self._entries.pop(slot, None)
            if entry is not None:
                self.cached_bytes -= entry[1]
