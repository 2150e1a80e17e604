"""Sketches: the few coordinates that the tree splits on. They affect only speed.

With many columns, a split on any one column cuts through most clusters. Leaves then mix clusters,
and their boxes are too wide to prune. So some rows are picked as pivots, and a row's sketch is its
nearest pivot plus a tiny multiple of the row. The tree then separates the clusters first.
"""

from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Ints, Ints32, Singles
from nearkin.core.jit import helper, kernel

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
    return coords if pivots is None else _sketch(*pivots, coords)


@kernel
def _sketch(columns: Ints, points: Singles, halves: Singles, coords: Singles) -> Singles:
    sketches, closeness = np.empty((len(coords), len(columns)), np.float32), np.empty_like(halves)
    for i in range(len(coords)):
        row = sketches[i]
        for j in range(len(row)):
            row[j] = coords[i, np.uint64(columns[j])]
        nearest = _nearest(points, halves, row, closeness, closeness.view(np.int32))
        for j in range(len(row)):
            row[j] = points[j, nearest] + _ROW_WEIGHT * row[j]
    return sketches


@helper
def _nearest(points: Singles, halves: Singles, row: Singles, sums: Singles, bits: Ints32) -> int:
    """`bits` is a view of `sums`. The last bits of a sum make way for its pivot's number."""
    for p in range(len(sums)):
        sums[p] = -halves[p]
    for j in range(0, len(row) - 3, 4):
        a, b, c, d = points[j], points[j + 1], points[j + 2], points[j + 3]
        w, x, y, z = row[j], row[j + 1], row[j + 2], row[j + 3]
        for p in range(len(sums)):
            sums[p] += (w * a[p] + x * b[p]) + (y * c[p] + z * d[p])
    for j in range(len(row) // 4 * 4, len(row)):
        for p in range(len(sums)):
            sums[p] += row[j] * points[j, p]
    best = -(2**31)
    for p in range(len(sums)):  # A maximum of integers is vectorized, unlike one of floats.
        best = max(best, (bits[p] ^ (bits[p] >> 31 & 2**31 - 1)) & -_MAX_PIVOTS | p)
    return best & _MAX_PIVOTS - 1
