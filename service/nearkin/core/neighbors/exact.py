"""The distances that are reported. They are computed in float64 from coordinate differences."""

import math

import numpy as np

from nearkin.core.arrays import Floats, Ints, Singles
from nearkin.core.features.metric import COSINE, EPSILON, QUADRATIC, Metric
from nearkin.core.jit import helper, inline, kernel, reduction
from nearkin.core.neighbors.simd.tile import prefetch
from nearkin.errors import InvalidInputError

# How many candidates ahead to prefetch a row, and how many of its cache lines.
_AHEAD, _PREFETCHED = 6, 16


def overflow() -> InvalidInputError:
    return InvalidInputError(
        "A distance is beyond the range of float64 (1.8e308); use larger units, smaller weights "
        "or `scaling`."
    )


@inline
def chord_error(width: int) -> float:
    """Bound the rounding error of the chord, which is the distance between two unit vectors."""
    return (width / 2 + 4) * EPSILON


@reduction
def dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@reduction
def _sum_of_sizes(t: Floats) -> float:
    total = 0.0
    for j in range(len(t)):
        total += abs(t[j])
    return total


@reduction
def _weight_of_differing(x: Floats, q: Floats, weights: Floats) -> float:
    total = 0.0
    for j in range(len(x)):
        total += weights[j] if x[j] != q[j] else 0.0
    return total


@inline
def _largest(t: Floats) -> float:
    largest = 0.0
    for j in range(len(t)):
        largest = max(largest, abs(t[j]))
    return largest


@helper
def _length(t: Floats) -> float:
    squares = dot(t, t)
    if 1e-280 < squares < 1e280 or squares != squares:
        return math.sqrt(squares)
    largest, squares = _largest(t), 0.0
    if largest == 0:
        return 0.0
    for j in range(len(t)):
        squares += (t[j] / largest) ** 2
    return largest * math.sqrt(squares)


@helper
def _minkowski(t: Floats, weights: Floats, coded: Ints, p: float) -> float:
    largest, total, width = _largest(t), 0.0, len(weights)
    if largest == 0:
        return 0.0
    for j in range(len(t)):
        total += weights[j if j < width else coded[j - width]] * (abs(t[j]) / largest) ** p
    # For a small p the root alone can overflow or underflow. Then it is applied in two halves.
    half: float = total ** (0.5 / p)
    root: float = total ** (1 / p) if 1e-100 < half < 1e100 else 0.0
    return largest * root if root else largest * half * half


@inline
def _n_divisors(spread: Floats) -> int:
    """Return 0 if all of `spread` is 1, and otherwise its length. Dividing is slow."""
    count = 0
    for j in range(len(spread)):
        count += spread[j] != 1
    return len(spread) if count else 0


@inline
def _divide(values: Floats, divisors: Floats) -> None:
    for j in range(len(divisors)):
        values[j] /= divisors[j]


@helper
def _direction(x: Floats, center: Floats, spread: Floats, coded: Ints, out: Floats) -> bool:
    """Scale `x` and write its unit vector to `out`. Return False for a zero vector.

    An empty `spread` divides by 1. A code becomes the one nonzero element of its one-hot vector.
    """
    for j in range(len(x)):
        out[j] = x[j] - center[j]
    _divide(out, spread)
    for c in range(len(coded)):
        out[coded[c]] = 1.0
    length = _length(out)
    if length == 0:
        return False
    if not 1e-280 < length < 1e280:
        largest = _largest(out)
        for j in range(len(x)):
            out[j] /= largest
        length = _length(out)
    shrink = 1 / length
    for j in range(len(x)):
        out[j] *= shrink
    return True


@inline
def _cosine(
    metric: Metric, spread: Floats, x: Floats, q: Floats, unit: Floats, has_unit: bool, t: Floats
) -> float:
    """Compute 1 − cos as half the squared chord, which stays accurate at small angles."""
    width, coded = len(x), metric.coded
    if _direction(x, metric.center, spread, coded, t[:width]) != has_unit:
        return 1.0
    size = t[coded[0]] if len(coded) else 0.0
    for j in range(width):
        t[j] -= unit[j]
    for c in range(len(coded)):
        j = coded[c]
        t[j], t[width + c] = (t[j], 0.0) if x[j] == q[j] else (size, unit[j])
    squares = dot(t, t)
    if squares <= chord_error(len(t)) ** 2:
        return 0.0
    # Orthogonal vectors get exactly 1, so that they tie with zero vectors.
    return 1.0 if abs(squares - 2) <= 8 * EPSILON else 2.0 if squares > 4 else squares / 2


@inline
def _difference(
    metric: Metric, spread: Floats, x: Floats, q: Floats, t: Floats, image: Floats
) -> float:
    width, coded = len(x), metric.coded
    if metric.p == 0:
        total = _weight_of_differing(x, q, metric.weights)
        for c in range(len(coded)):
            total += metric.weights[coded[c]] if x[coded[c]] != q[coded[c]] else 0.0
        return total
    if len(spread):
        for j in range(width):
            t[j] = (x[j] - q[j]) / spread[j] * metric.factor[j]
    else:
        for j in range(width):
            t[j] = (x[j] - q[j]) * metric.factor[j]
    for c in range(len(coded)):
        j = coded[c]
        t[j] = t[width + c] = (x[j] != q[j]) / metric.spread[j] * metric.factor[j]
    if metric.kind == QUADRATIC:
        for r in range(len(image)):
            image[r] = dot(metric.matrix[r], t)
        length = _length(image)
        return 0.0 if length <= metric.noise * _length(t) < np.inf else length
    if metric.p == 2:
        return _length(t)
    if metric.p == 1:
        return _sum_of_sizes(t)
    return _largest(t) if metric.p == np.inf else _minkowski(t, metric.weights, coded, metric.p)


@inline
def _as_floats(row: Floats | Singles, out: Floats) -> Floats:
    """Copy a row, so that the same machine code measures rows of either type."""
    for j in range(len(row)):
        out[j] = row[j]
    return out


@helper
def _rerank(
    metric: Metric,
    points: Floats | Singles,
    start: int,
    queries: Floats,
    offsets: Ints,
    positions: Ints,
    distances: Floats,
    scratch: Floats,
) -> None:
    (n_rows, width), spread = points.shape, metric.spread[: _n_divisors(metric.spread)]
    per_line = 64 // points.itemsize
    t, unit, image = scratch[0], scratch[1, :width], scratch[1, : len(metric.matrix)]
    for i in range(len(queries)):
        has_unit = metric.kind == COSINE and _direction(
            queries[i], metric.center, spread, metric.coded, unit
        )
        for c in range(offsets[i], offsets[i + 1]):
            coming = positions[min(c + _AHEAD, len(positions) - 1)] - start
            if 0 <= coming < n_rows:
                for j in range(0, min(width + per_line - 1, _PREFETCHED * per_line), per_line):
                    prefetch(points, coming * width + min(j, width - 1))
            row = positions[c] - start
            if 0 <= row < n_rows:
                x = _as_floats(points[row], scratch[2, :width])
                if metric.kind == COSINE:
                    distance = _cosine(metric, spread, x, queries[i], unit, has_unit, t)
                else:
                    distance = _difference(metric, spread, x, queries[i], t, image)
                distances[c] = distance if distance == distance else np.inf


@kernel
def rerank(
    metric: Metric,
    points: Floats | Singles,
    start: int,
    queries: Floats,
    offsets: Ints,
    positions: Ints,
    distances: Floats,
) -> None:
    """Write the distance from query i to each of `positions[offsets[i]:offsets[i + 1]]`.

    `points` holds the rows from position `start` on. Positions outside it are skipped. A distance
    that overflows float64 is written as infinity.
    """
    scratch = np.empty((3, points.shape[1] + len(metric.coded)))  # A code takes two coordinates.
    _rerank(metric, points, start, queries, offsets, positions, distances, scratch)


@kernel
def directions(points: Floats, center: Floats, spread: Floats, coded: Ints) -> Floats:
    """Return exactly the unit vectors that the cosine distance uses. Zero vectors stay zero."""
    out, spread = np.empty_like(points), spread[: _n_divisors(spread)]
    for i in range(len(points)):
        _direction(points[i], center, spread, coded, out[i])
    return out
