"""What the votes of some queries come to, and joining the parts that a search delivers."""

import threading
from collections.abc import Container
from dataclasses import dataclass

import numpy as np

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.budget import Ledger
from nearkin.core.predict.scores import ClassScores

Output = ClassScores | Floats

_BYTES_PER_ROW = 32


@dataclass(frozen=True, eq=False)
class Predictions:
    """`output` has each query's class probabilities, or its predicted number.

    `distances` has the distance to its nearest neighbor. That is infinite for a query without
    neighbors. If it has none, or they all weigh 0, it has no probabilities, or the number NaN.
    """

    output: Output
    distances: Floats

    def has_votes(self) -> Bools:
        if isinstance(self.output, ClassScores):
            return self.output.stops > self.output.starts
        return ~np.isnan(self.output)

    def measures(self, limits: Container[str], novelty: Floats | None) -> dict[str, Floats]:
        """Return the `Measures` that `limits` need, and always the distances.

        A query without votes counts as infinitely far, so that it is refused.
        """
        found = {"max_distance": np.where(self.has_votes(), self.distances, np.inf)}
        if "min_probability" in limits and isinstance(self.output, ClassScores):
            found["min_probability"] = self.output.largest()
        return found if novelty is None else found | {"farthest": novelty}


class Collector:
    """Joins the predictions for `n_rows` queries, which come in parts from several threads.

    `n_classes` is 0 for regression. It starts with room for k probabilities a row, and grows if
    tied neighbors bring more. `ledger` holds that memory before it is allocated.
    """

    def __init__(
        self,
        n_rows: int,
        n_classes: int,
        k: int,
        tracks_nearest: bool,
        ledger: Ledger,
    ) -> None:
        self._n_classes, self._ledger, self._lock = n_classes, ledger, threading.Lock()
        self._entry_bytes, size = 20 if tracks_nearest else 12, n_rows * min(k, n_classes)
        purpose = f"Predicting {n_rows:,} rows with `k` = {k:,}"
        ledger.hold(_BYTES_PER_ROW * n_rows + self._entry_bytes * size, purpose)
        self._distances, self._numbers = np.empty(n_rows), np.empty(0 if n_classes else n_rows)
        self._starts, self._stops = (np.empty(n_rows * (n_classes > 0), np.int64) for _ in range(2))
        self._labels, self._values = np.empty(size, np.int32), np.empty(size)
        self._nearest, self._tracks_nearest = np.empty(size * tracks_nearest), tracks_nearest
        self._n_entries, self._first_size = 0, size

    def add(self, rows: Ints, part: Predictions) -> None:
        self._distances[rows], scores = part.distances, part.output
        if not isinstance(scores, ClassScores):
            self._numbers[rows] = scores
            return
        with self._lock:
            start, stop = self._n_entries, self._n_entries + len(scores.values)
            if stop > len(self._values):
                self._grow(stop + stop // 8)
            self._starts[rows], self._stops[rows] = start + scores.starts, start + scores.stops
            self._labels[start:stop], self._values[start:stop] = scores.labels, scores.values
            self._nearest[start:stop], self._n_entries = scores.nearest, stop

    def finish(self) -> Predictions:
        if not self._n_classes:
            return Predictions(self._numbers, self._distances)
        self._resize(self._n_entries)
        entries = self._labels, self._values, self._nearest
        scores = ClassScores(self._starts, self._stops, *entries, self._n_classes)
        return Predictions(scores, self._distances)

    def _grow(self, size: int) -> None:
        self._ledger.hold(
            self._entry_bytes * (size - self._first_size),
            f"Keeping the votes that tied neighbors spread over {self._n_classes:,} classes",
            'send `ties: "first"`',
        )
        self._resize(size)

    def _resize(self, size: int) -> None:
        """Resize in place, so that the entries are not held twice."""
        self._labels.resize(size, refcheck=False)
        self._values.resize(size, refcheck=False)
        self._nearest.resize(size * self._tracks_nearest, refcheck=False)
