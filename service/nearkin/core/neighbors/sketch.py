"""The few coordinates by which rows are put in a tree. They affect speed and never an answer.

With many columns, a split on any one of them cuts through most clusters, and leaves that mix
clusters have boxes too wide to rule anything out. So each row is first drawn almost all the way to
its nearest pivot: a tree over such sketches parts the pivots before it parts any pivot's rows.
"""

from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Ints, Singles
from nearkin.core.jit import kernel

# Up to this width a plain k-d tree prunes as well. All four were chosen on `make bench`.
_PLAIN_WIDTH = 16
_SKETCH_WIDTH = 32
_MAX_PIVOTS, _ROWS_PER_PIVOT = 256, 128
_PULL = np.float32(2**-10)


class Pivots(NamedTuple):
    """`points` is (len(columns), n_pivots), and `halves` is half of their squared lengths."""

    columns: Ints
    points: Singles
    halves: Singles


def choose_pivots(sample: Singles, n_rows: int) -> Pivots | None:
    """Pick rows of `sample` that lie far from each other, in the columns that vary most."""
    count = min(_MAX_PIVOTS, n_rows // _ROWS_PER_PIVOT, len(sample) // 4)
    if sample.shape[1] <= _PLAIN_WIDTH or count < 8:
        return None
    columns = np.sort(np.argsort(-np.abs(sample).mean(axis=0))[:_SKETCH_WIDTH])
    rows = sample.take(columns, axis=1).astype(np.float64)
    halves, gaps, chosen = (rows**2).sum(axis=1) / 2, np.full(len(rows), np.inf), [0]
    for _ in range(count - 1):
        gaps = np.minimum(gaps, halves + halves[chosen[-1]] - rows @ rows[chosen[-1]])
        chosen.append(int(gaps.argmax()))
    points = np.ascontiguousarray(rows[chosen].T, np.float32)
    return Pivots(columns, points, halves[chosen].astype(np.float32))


def sketch(pivots: Pivots | None, placed: Singles) -> Singles:
    if pivots is None:
        return placed
    sketches = placed.take(pivots.columns, axis=1)
    for start in range(0, len(sketches), 256):
        part = sketches[start : start + 256]
        merits = part @ pivots.points
        merits -= pivots.halves
        _pull(part, pivots.points, merits.argmax(axis=1))
    return sketches


@kernel
def _pull(rows: Singles, points: Singles, nearest: Ints) -> None:
    for i in range(len(rows)):
        for j in range(rows.shape[1]):
            rows[i, j] = points[j, nearest[i]] + _PULL * rows[i, j]
