"""The memory budget, and the cache that lives in what datasets leave of it."""

import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol, TypeVar

from nearkin.errors import TooLargeError

# Bounds the number of entries however small they are.
_ENTRY_OVERHEAD = 4096
_MAX_ENTRIES = 4096

REMEDY = "use less data, delete a dataset or raise NEARKIN_MEMORY_BUDGET"


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


T = TypeVar("T", bound=Sized)


class _Entry(NamedTuple):
    value: Any
    size: int
    stamp: object
    watchers: list[object]


Slot = tuple[Hashable, Hashable]


def _slot(owner: object, key: Hashable) -> Slot:
    return (tuple(map(id, owner)) if isinstance(owner, tuple) else id(owner)), key


class Cache:
    """Values derived from an immutable owner. One goes with its owner, or when room is needed.

    An owner may be a tuple of objects, and then the value goes with the first of them to go. A
    value must not refer to its owner, or neither would ever go. A value with another `stamp` than
    the one asked for is out of date, and gets replaced.
    """

    def __init__(self, budget: int, remedy: str = REMEDY) -> None:
        self.budget, self._remedy = budget, remedy
        self.dataset_bytes = 0
        self.cached_bytes = 0
        self._reserved = 0
        self._entries: OrderedDict[Slot, _Entry] = OrderedDict()
        self._building: dict[Slot, threading.Lock] = {}
        # Reentrant, because the garbage collector can drop an owner while the lock is held.
        self._lock = threading.RLock()

    @property
    def room(self) -> int:
        """The bytes that could be had by emptying the cache."""
        return max(0, self.budget - self.dataset_bytes - self._reserved)

    def peek(self, owner: object, key: Hashable, stamp: object = None) -> Any:
        """Return the value kept under `key` for `owner`, or None."""
        slot = _slot(owner, key)
        with self._lock:
            entry = self._entries.get(slot)
            if entry is None or entry.stamp != stamp:
                return None
            self._entries.move_to_end(slot)
            return entry.value

    def get(self, owner: object, key: Hashable, build: Callable[[], T], stamp: object = None) -> T:
        """Return the kept value, or build it once however many threads ask."""
        value: T | None = self.peek(owner, key, stamp)
        if value is not None:
            return value
        slot = _slot(owner, key)
        with self._lock:
            turn = self._building.setdefault(slot, threading.Lock())
        try:
            with turn:
                value = self.peek(owner, key, stamp)
                if value is None:
                    value = build()
                    self.put(owner, key, value, stamp)
                return value
        finally:
            self._building.pop(slot, None)

    def put(self, owner: object, key: Hashable, value: Sized, stamp: object = None) -> None:
        """Keep `value` if it can fit."""
        slot, size = _slot(owner, key), value.nbytes + _ENTRY_OVERHEAD
        owners = owner if isinstance(owner, tuple) else (owner,)
        with self._lock:
            self._drop(slot)
            if size <= self.room:
                watchers: list[object] = [
                    weakref.ref(o, lambda _: self._drop(slot)) for o in owners
                ]
                self._entries[slot] = _Entry(value, size, stamp, watchers)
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
                    f"{self.room / 1e6:,.1f} MB of the memory budget is free; {self._remedy}."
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
                oldest = self._entries.popitem(last=False)[1]
                self.cached_bytes -= oldest.size

    def _drop(self, slot: Slot) -> None:
        with self._lock:
            entry = self._entries.pop(slot, None)
            if entry is not None:
                self.cached_bytes -= entry.size
