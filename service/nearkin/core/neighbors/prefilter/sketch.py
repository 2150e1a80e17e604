"""Sketches: the few coordinates that the tree splits on. They affect only speed.

With many columns, a split on any one column cuts through most clusters. Leaves then mix clusters,
and their boxes are too wide to prune. So some rows are picked as pivots, and a row's sketch is its
nearest pivot plus a tiny multiple of the row. The tree then separates the clusters first.
"""

from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Ints, Singles
from nearkin.core.jit import kernel

# Up to _PLAIN_WIDTH columns a plain k-d tree prunes equally well. `make bench` chose these four.
_PLAIN_WIDTH = 16
_SKETCH_WIDTH = 32
_MAX_PIVOTS, _ROWS_PER_PIVOT = 256, 128
_ROW_WEIGHT = np.float32(2**-10)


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


def sketch(pivots: Pivots | None, coords: Singles) -> Singles:
    if pivots is None:
        return coords
    sketches = coords.take(pivots.columns, axis=1)
    for start in range(0, len(sketches), 256):
        part = sketches[start : start + 256]
        closeness = part @ pivots.points
        closeness -= pivots.halves
        _move_to_pivots(part, pivots.points, closeness.argmax(axis=1))
    return sketches


@kernel
def _move_to_pivots(rows: Singles, points: Singles, nearest: Ints) -> None:
    for i in range(len(rows)):
        for j in range(rows.shape[1]):
            rows[i, j] = points[j, nearest[i]] + _ROW_WEIGHT * rows[i, j]
