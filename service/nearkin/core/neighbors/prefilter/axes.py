"""Finding the leading principal axes of a table, and whether a search gains from them.

The choice affects only speed: any orthonormal axes give a valid bound. See `frame.along_axes`.
"""

import numpy as np

from nearkin.core.arrays import Floats, Ints, Singles
from nearkin.core.neighbors.prefilter.frame import MOST_AXES, Axes, along_axes, fit_grid, n_leading
from nearkin.core.neighbors.simd.cpu import BYTE_CYCLES, LANES, MAX_CODE

# The sizes of a reduced point to choose from. It may have at most a third of the coordinates.
_SIZES, _LEAST_REDUCTION = range(32, MOST_AXES + 1, 32), 3
# Rounding is bounded for these widths. With fewer rows, fitting would cost more than it saves.
_WIDTHS, LEAST_ROWS = range(128, 16_385), 2048
_PROBES, _TYPICAL_K = 64, 10
# The tree's boxes rule out the rows that are about this many times as far as the k-th neighbor.
_BOX_REACH, _REDUCED_BOX_REACH = 2.5, 1.5
# The axes are used if a search should then take at most this share of the time.
WORTHWHILE = 0.7


def may_have_axes(width: int, n_rows: int) -> bool:
    return width in _WIDTHS and n_rows >= LEAST_ROWS


def scan_cycles(size: int, n_scanned: float, width: int, n_passed: float) -> float:
    """Estimate CPU cycles to scan rows along `size` axes, and to measure those that pass."""
    return n_scanned * size * BYTE_CYCLES + n_passed * (40 + width / LANES)


def fit_axes(sample: Singles, n_rows: int) -> Axes | None:
    """`sample` is in the frame. Some of its rows act as queries, to estimate the work saved."""
    sample, width = sample[:: -(-4 * len(sample) // n_rows)], sample.shape[1]
    sizes = [size for size in _SIZES if size * _LEAST_REDUCTION <= width and size < len(sample)]
    if not sizes:
        return None
    matrix, points = _leading_axes(sample, sizes[-1] - 1), sample.astype(np.float64)
    squares, along = np.einsum("ij,ij->i", points, points), points @ matrix
    probes = np.arange(0, len(points), -(-len(points) // _PROBES))
    distances = _squared_distances(points, squares, probes)
    rank = _TYPICAL_K * len(points) // n_rows
    kth = np.partition(distances, rank)[:, rank, None]
    # Rounding to the grid lets rows pass that are this much farther.
    blur = 2.5 / MAX_CODE * float(np.sqrt(np.median(squares)))

    def cycles(size: int) -> float:
        rest = np.sqrt(np.maximum(squares - (along[:, : size - 1] ** 2).sum(axis=1), 0))
        bounds = _squared_distances(np.column_stack([along[:, : size - 1], rest]), squares, probes)
        scanned = float(np.mean(bounds <= _REDUCED_BOX_REACH**2 * kth))
        passed = float(np.mean(bounds <= (np.sqrt(np.maximum(kth, 0)) + blur) ** 2))
        projecting: float = size * width / (LANES * n_rows)
        return scan_cycles(size, scanned, width, passed) + projecting

    plain_cycles = width * BYTE_CYCLES * float(np.mean(distances <= _BOX_REACH**2 * kth))
    least, size = min((cycles(size), size) for size in sizes)
    if least > WORTHWHILE * plain_cycles:
        return None
    return make_axes(matrix[:, : size - 1], sample, plain_cycles)


def make_axes(matrix: Floats, sample: Singles, plain_cycles: float) -> Axes:
    matrix = np.ascontiguousarray(matrix)
    leading = matrix[:, : n_leading(matrix)].astype(np.float32)
    return Axes(matrix, leading, fit_grid(along_axes(matrix, sample)[1]), plain_cycles)


def _leading_axes(sample: Singles, count: int) -> Floats:
    """Return orthonormal columns that are close to the leading axes, by subspace iteration."""
    lengths = np.linalg.norm(sample, axis=1, keepdims=True)
    # No row is left longer than 1, so that outliers neither take the axes nor overflow float32.
    rows = sample / np.maximum(lengths, 2 * np.median(lengths) or 1)
    basis = rows[:: len(rows) // count][:count].T
    for _ in range(2):
        basis = np.linalg.qr((rows.T @ (rows @ basis)).astype(np.float64))[0]
        exact, basis = basis, basis.astype(np.float32)
    along = (rows @ basis).astype(np.float64)
    return np.asarray(exact @ np.linalg.eigh(along.T @ along)[1][:, ::-1])


def _squared_distances(points: Floats, squares: Floats, probes: Ints) -> Floats:
    """Return those of the `probes` to all points. A probe counts as infinitely far from itself."""
    distances: Floats = squares[probes, None] + squares - 2 * points[probes] @ points.T
    distances[np.arange(len(distances)), probes] = np.inf
    return distances
