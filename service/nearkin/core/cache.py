"""A cache that uses the part of the memory budget that datasets and requests leave free."""

import sys
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from nearkin.core.budget import REMEDY, Budget

# Each entry counts at least this many bytes, so that tiny entries cannot pile up.
_ENTRY_OVERHEAD = 4096
_MAX_ENTRIES = 4096

T = TypeVar("T")


class _Entry(NamedTuple):
    value: Any
    size: int
    fingerprint: object
    owner_refs: list[object]


Slot = tuple[Hashable, Hashable]


def _slot(owner: object, key: Hashable) -> Slot:
    return (tuple(map(id, owner)) if isinstance(owner, tuple) else id(owner)), key


def size_of(value: object) -> int:
    """Estimate a value's size in bytes: its `nbytes`, or else the sum over its fields or items."""
    if hasattr(value, "nbytes"):
        return int(value.nbytes)
    parts = getattr(value, "__dict__", value)
    parts = list(parts.values()) if isinstance(parts, dict) else parts
    return sys.getsizeof(value) + sum(
        map(size_of, parts if isinstance(parts, list | tuple) else ())
    )


class NotCachedError(Exception):
    """A value would have to be built, and the caller cannot wait for that."""


class Cache(Budget):
    """A least-recently-used cache of values that were computed from an immutable `owner`.

    A value is dropped when its memory is needed or when its owner is garbage-collected, so it must
    not refer to its owner. If the owner is a tuple, losing any member drops the value.
    A value that was stored with a different `fingerprint` is stale, and is built again.
    """

    def __init__(self, budget: int, remedy: str = REMEDY) -> None:
        super().__init__(budget, remedy)
        self._entries: OrderedDict[Slot, _Entry] = OrderedDict()
        self._building: dict[Slot, threading.Lock] = {}

    def peek(self, owner: object, key: Hashable, fingerprint: object = None) -> Any:
        """Return the cached value, or None."""
        slot = _slot(owner, key)
        with self._lock:
            entry = self._entries.get(slot)
            if entry is None or entry.fingerprint != fingerprint:
                return None
            self._entries.move_to_end(slot)
            return entry.value

    def get(
        self, owner: object, key: Hashable, build: Callable[[], T], fingerprint: object = None
    ) -> T:
        """Return the cached value, or build it. Concurrent callers share one build."""
        value: T | None = self.peek(owner, key, fingerprint)
        if value is not None:
            return value
        slot = _slot(owner, key)
        with self._lock:
            building = self._building.setdefault(slot, threading.Lock())
        try:
            with building:
                value = self.peek(owner, key, fingerprint)
                if value is None:
                    with self.scope():
                        value = build()
                    self.put(owner, key, value, fingerprint)
                return value
        finally:
            self._building.pop(slot, None)

    def get_ready(
        self, owner: object, key: Hashable, build: Callable[[], T], fingerprint: object = None
    ) -> T:
        """Stands in for `get` where nothing may be built."""
        value: T | None = self.peek(owner, key, fingerprint)
        if value is None:
            raise NotCachedError
        return value

    def put(self, owner: object, key: Hashable, value: object, fingerprint: object = None) -> None:
        """Store `value`, unless it is too large for the budget."""
        slot, size = _slot(owner, key), size_of(value) + _ENTRY_OVERHEAD
        owners = owner if isinstance(owner, tuple) else (owner,)
        with self._lock:
            self._drop(slot)
            if size <= self.room:
                refs: list[object] = [weakref.ref(o, lambda _: self._drop(slot)) for o in owners]
                self._entries[slot] = _Entry(value, size, fingerprint, refs)
                self.cached_bytes += size
                self.shrink()

    def discard(self, owner: object, key: Hashable) -> None:
        self._drop(_slot(owner, key))

    def shrink(self) -> None:
        """Drop the least recently used values until the rest fit the budget."""
        with self._lock:
            while self._entries and (
                self.cached_bytes > self.room or len(self._entries) > _MAX_ENTRIES
            ):
                oldest = self._entries.popitem(last=False)[1]
                self.cached_bytes -= oldest.size
                self.released_bytes += oldest.size

    def _drop(self, slot: Slot) -> None:
        with self._lock:
            entry = self._entries.pop(slot, None)
            if entry is not None:
                self.cached_bytes -= entry.size
                self.released_bytes += entry.size
