"""Counting what each stored model is asked and answers, so that a change in its queries shows.

This runs in every prediction, so small replies are queued and counted in batches.
`api/monitoring/drift.py` publishes the counts.
"""

import threading
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from math import inf
from typing import Any

import numpy as np

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.features.checks import FAR, UNSEEN
from nearkin.core.table.block import Block
from nearkin.core.table.schema import Label
from nearkin.schemas.base import Reply

# The upper ends of the buckets. Distances have the features' units, so these span a wide range.
DISTANCE_LIMITS = (0.0, *(4.0**power for power in range(-4, 9)), inf)
# One absurd query must not overflow the sum of distances, or round all later terms away.
_LARGEST_TERM = 1e12
_BATCH_ROWS = 256
# About this many of the latest queries wait to be compared with the training rows, if not too wide.
_SAMPLE_ROWS, _SAMPLE_BYTES_PER_ROW = 500, 2**14


@dataclass(eq=False)
class Tally:
    """The counts of one revision of a model. `buckets` counts the distances to nearest neighbors.

    `labels` counts the predicted classes, and under None the rows without one. `queries` has a
    sample of the latest.
    """

    rows: int = 0
    abstentions: int = 0
    unseen_category: int = 0
    out_of_range: int = 0
    distance_sum: float = 0.0
    buckets: list[int] = field(default_factory=lambda: [0] * len(DISTANCE_LIMITS))
    labels: Counter[Label | None] = field(default_factory=Counter)
    lock: threading.Lock = field(default_factory=threading.Lock)
    queries: deque[Block] = field(default_factory=lambda: deque(maxlen=_SAMPLE_ROWS))
    _waiting: list[tuple[Any, ...]] = field(default_factory=list)

    def add(self, reply: Reply, distances: Floats, flags: Ints | None) -> None:
        """Queue a reply. `flags` is `QueryProblems.by_row`, if the queries have any problem."""
        self._waiting.append((reply["predictions"], distances, reply.get("abstained"), flags))
        if len(self._waiting) * len(distances) >= _BATCH_ROWS:
            self.count()

    def sample(self, queries: Block) -> None:
        if queries.nbytes > _SAMPLE_BYTES_PER_ROW * len(queries):
            return
        if len(queries) > _SAMPLE_ROWS:
            kept = np.sort(np.random.default_rng(0).choice(len(queries), _SAMPLE_ROWS, False))
            queries = queries.take(kept)
        if len(queries) > 1:
            with self.lock:
                excess = sum(map(len, self.queries.copy())) + len(queries) - 2 * _SAMPLE_ROWS
                while excess > 0 and self.queries:
                    excess -= len(self.queries.popleft())
        self.queries.append(queries)

    def take_queries(self) -> list[Block]:
        with self.lock:
            return [self.queries.popleft() for _ in range(len(self.queries))]

    def count(self) -> None:
        """Count the queued replies. numpy's calls take as long for a batch as for one row."""
        if not (batch := self._take_waiting()):
            return
        predictions, distances, refused, flags = zip(*batch, strict=True)
        # Predicted numbers come as arrays. A forced write can change the task within a batch.
        labels = Counter(chain.from_iterable([own for own in predictions if type(own) is list]))
        finite = (every := np.concatenate(distances))[np.isfinite(every)]
        counts = np.bincount(np.searchsorted(DISTANCE_LIMITS, finite), None, len(DISTANCE_LIMITS))
        problems = _joined(flags)
        with self.lock:
            self.rows += len(every)
            self.abstentions += int(np.count_nonzero(_joined(refused)))
            self.unseen_category += int(np.count_nonzero(problems & UNSEEN))
            self.out_of_range += int(np.count_nonzero(problems & FAR))
            self.labels.update(labels)
            self.distance_sum += float(finite.clip(0, _LARGEST_TERM).sum())
            self.buckets = np.add(self.buckets, counts).tolist()

    def _take_waiting(self) -> list[tuple[Any, ...]]:
        """`add` takes no lock, and may append meanwhile."""
        with self.lock:
            batch = self._waiting[:]
            del self._waiting[: len(batch)]
        return batch

    def keep_only(self, classes: tuple[Label, ...]) -> None:
        with self.lock:
            for label in self.labels.keys() - classes:
                del self.labels[label]


def _joined(parts: Iterable[Ints | Bools | None]) -> Ints:
    return np.concatenate([np.zeros(0, np.int64), *[part for part in parts if part is not None]])


# By a model's name and version.
Tallies = dict[tuple[str, int], Tally]
