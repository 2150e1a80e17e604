"""Each row's class scores, without the zeros. A vote of k neighbors leaves at most k, bar ties."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nearkin.core.arrays import Bools, Floats, Ints, Ints32
from nearkin.core.jit import kernel

_VALUES_PER_CHUNK = 2**18


@dataclass(frozen=True, eq=False)
class ClassScores:
    """Row i owns the entries from `starts[i]` up to `stops[i]`, in the order of their `labels`.

    A label is a class index, and a class without an entry scores 0. `nearest` is the distance to
    the class's nearest voting neighbor if that breaks tied votes, and is otherwise empty.
    """

    starts: Ints
    stops: Ints
    labels: Ints32
    values: Floats
    nearest: Floats
    n_classes: int

    @classmethod
    def from_table(cls, table: Floats, nearest: Floats | None = None) -> "ClassScores":
        """Give every cell of an (n_rows, n_classes) table an entry. Its scores may be negative."""
        n_rows, n_classes = table.shape
        starts = np.arange(n_rows) * n_classes
        labels = np.tile(np.arange(n_classes, dtype=np.int32), n_rows)
        # numba would compile again for a read-only array.
        values = np.require(table, np.float64, ["C", "W"]).ravel()
        distances = np.zeros(0) if nearest is None else nearest.ravel()
        return cls(starts, starts + n_classes, labels, values, distances, n_classes)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice | Ints | Bools) -> "ClassScores":
        """Return some rows, which share their entries with these."""
        entries = self.labels, self.values, self.nearest
        return ClassScores(self.starts[rows], self.stops[rows], *entries, self.n_classes)

    def of(self, labels: Ints | int) -> Floats:
        """Return each row's score for one class, or for a class of its own."""
        wanted = np.full(len(self), labels, np.int64)
        return _look_up(self.starts, self.stops, self.labels, self.values, wanted)

    def largest(self) -> Floats:
        """Return each row's highest probability."""
        return _reduce(self.starts, self.stops, self.values)[0]

    def sum_of_squares(self) -> Floats:
        return _reduce(self.starts, self.stops, self.values)[1]

    def table(self) -> Floats:
        """Return the scores as (n_rows, n_classes)."""
        return _spread(self.starts, self.stops, self.labels, self.values, self.n_classes, 0.0)

    def nearest_table(self) -> Floats | None:
        if not len(self.nearest):
            return None
        return _spread(self.starts, self.stops, self.labels, self.nearest, self.n_classes, np.inf)

    def chunks(self) -> Iterator["ClassScores"]:
        """Yield runs of rows whose `table` is small."""
        step = max(1, _VALUES_PER_CHUNK // self.n_classes)
        return (self[start : start + step] for start in range(0, len(self), step))


@kernel
def _look_up(starts: Ints, stops: Ints, labels: Ints32, values: Floats, wanted: Ints) -> Floats:
    found = np.zeros(len(starts))
    for i in range(len(starts)):
        low, high = starts[i], stops[i]
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if labels[middle] < wanted[i] else (low, middle)
        if low < stops[i] and labels[low] == wanted[i]:
            found[i] = values[low]
    return found


@kernel
def _reduce(starts: Ints, stops: Ints, values: Floats) -> tuple[Floats, Floats]:
    largest, squares = np.zeros(len(starts)), np.zeros(len(starts))
    for i in range(len(starts)):
        for e in range(starts[i], stops[i]):
            largest[i] = max(largest[i], values[e])
            squares[i] += values[e] * values[e]
    return largest, squares


@kernel
def _spread(
    starts: Ints, stops: Ints, labels: Ints32, values: Floats, n_classes: int, absent: float
) -> Floats:
    table = np.full((len(starts), n_classes), absent)
    for i in range(len(starts)):
        for e in range(starts[i], stops[i]):
            table[i, labels[e]] = values[e]
    return table
