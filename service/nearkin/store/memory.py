"""Counting rows in the memory budget, and caching the old versions that requests have loaded.

A segment counts as dataset memory if a newest version has it, or else as cache if a cached old
version has it. Any other segment is *retired*, and counts as reserved until its last reader ends.
"""

import time
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from nearkin.core.budget import Ledger
from nearkin.core.cache import Cache
from nearkin.core.table.segment import Segment
from nearkin.store.records import Dataset, State

# Workers hold an old version's shards outside this budget, so eviction alone would not free them.
_IDLE_SECONDS = 300
# A few versions stay for a moment after they are replaced, with all that is cached for them.
_LINGER_SECONDS, _MOST_LINGERING = 3, 4


class Stamp:
    """An owner of cached values, which drops them by being replaced."""


class _Loaded:
    """An old version in the cache. `nbytes` counts the segments that no newest version has."""

    def __init__(self, dataset: Dataset, memory: "RowMemory") -> None:
        self.datasets, self.nbytes, self._memory = [dataset], 0, weakref.ref(memory)

    def __del__(self) -> None:
        segments = weakref.WeakSet(_segments(self.datasets))
        self.datasets.clear()
        if memory := self._memory():
            memory.stamp = Stamp()
            memory.retire(segments)


@dataclass(eq=False)
class _Slot:
    """The owner of a `_Loaded` in the cache."""

    loaded: Callable[[], _Loaded | None] = lambda: None
    used_at: float = field(default_factory=time.monotonic)


class RowMemory:
    """`stamp` owns the cached values that refer to datasets. It is replaced when one goes."""

    def __init__(self, cache: Cache) -> None:
        self.stamp, self.retired = Stamp(), Ledger(cache)
        self._cache, self._state = cache, State()
        # By name, version and the dataset's latest purge.
        self._slots: dict[tuple[str, int, int], _Slot] = {}
        self._releases: dict[int, weakref.finalize[Any, Segment]] = {}

    def follow(self, state: State) -> None:
        """Count the memory of a new state."""
        earlier = weakref.WeakSet(_segments(self._state.datasets.values()))
        self._state, self.stamp = state, Stamp()
        fits = sum(len(model.fit or b"") for model in state.models.values())
        tables = sum(dataset.table.held_bytes for dataset in state.datasets.values())
        self._cache.dataset_bytes = tables + fits
        self._review_slots()
        self.retire(earlier)
        self._cache.shrink()

    def peek(self, newest: Dataset, version: int) -> Dataset | None:
        slot = self._slots.get((newest.name, version, newest.purged))
        if slot is None or (loaded := self._cache.peek(slot, "rows")) is None:
            return None
        slot.used_at = time.monotonic()
        dataset: Dataset = loaded.datasets[0]
        return dataset

    def get(self, newest: Dataset, version: int, load: Callable[[], Dataset]) -> Dataset:
        """Return an old version of a dataset from the cache, or else `load` it."""
        slot = self._slots.setdefault((newest.name, version, newest.purged), _Slot())

        def build() -> _Loaded:
            loaded = _Loaded(load(), self)
            loaded.nbytes, slot.loaded = self._own_bytes(loaded), weakref.ref(loaded)
            return loaded

        dataset, slot.used_at = self._cache.get(slot, "rows", build).datasets[0], time.monotonic()
        self._review_slots()  # A purge may have come during the load.
        return dataset

    def linger(self, old: Dataset) -> None:
        """Keep a version that is about to be replaced, since models will be tested on it."""
        key, since = (old.name, old.version, old.purged), time.monotonic() - _IDLE_SECONDS
        brief = [
            own for own in self._slots.copy().values() if own.used_at < since + _LINGER_SECONDS
        ]
        if key not in self._slots and len(brief) < _MOST_LINGERING:
            self.get(old, old.version, lambda: old)
            self._slots.get(key, _Slot()).used_at = since + _LINGER_SECONDS

    def lingering(self, newest: Dataset, version: int) -> Dataset | None:
        """Like `peek`, but it does not keep the version any longer."""
        slot = self._slots.get((newest.name, version, newest.purged))
        return loaded.datasets[0] if slot and (loaded := slot.loaded()) else None

    def drop_idle(self) -> None:
        """Drop the old versions that have not been used for a while, unless a model pins them."""
        pinned = {model.pinned for model in self._state.models.values()}
        for key, slot in self._slots.copy().items():
            if key[1] not in pinned and time.monotonic() > slot.used_at + _IDLE_SECONDS:
                self._slots.pop(key, None)

    def _review_slots(self) -> None:
        for key, slot in self._slots.copy().items():
            newest = self._state.datasets.get(key[0])
            if newest is None or newest.purged > key[2]:
                self._slots.pop(key, None)
            elif (loaded := slot.loaded()) and loaded.nbytes != (own := self._own_bytes(loaded)):
                loaded.nbytes = own
                self._cache.put(slot, "rows", loaded)

    def _own_bytes(self, loaded: _Loaded) -> int:
        own = _segments(loaded.datasets) - _segments(self._state.datasets.values())
        return sum(segment.nbytes for segment in own)

    def retire(self, segments: "weakref.WeakSet[Segment]") -> None:
        """Count those of `segments` that only requests hold, and stop counting any others."""
        cached = [loaded for slot in self._slots.copy().values() if (loaded := slot.loaded())]
        held = _segments([*self._state.datasets.values(), *(d for o in cached for d in o.datasets)])
        for key in self._releases.keys() & set(map(id, held)):
            if release := self._releases.get(key):
                release()
        for segment in segments:
            if segment not in held and id(segment) not in self._releases:
                ledger = Ledger(self._cache, self.retired)
                arguments = self._releases, id(segment), ledger
                self._releases[id(segment)] = weakref.finalize(segment, _release, *arguments)
                ledger.count(segment.nbytes)


def _release(releases: dict[int, Any], key: int, ledger: Ledger) -> None:
    releases.pop(key, None)
    ledger.release()


def _segments(datasets: Iterable[Dataset]) -> set[Segment]:
    tables = (dataset.table for dataset in datasets)
    return {segment for table in tables if table.executor is None for segment in table.local}
