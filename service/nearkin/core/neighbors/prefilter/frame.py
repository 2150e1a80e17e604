"""The frame: the float32 coordinate system in which prefilters work.

In the frame, the metric is a plain Minkowski distance. A point is first projected: to a unit vector
for cosine, or through the matrix for Mahalanobis. It is then centered, scaled and clamped.
Clamping only brings points closer, so even an extreme outlier cannot make a prefilter drop a row.

In these coordinates all levels of a category look alike. The codes are kept beside them, and a
prefilter adds a penalty for each code that differs.
"""

from collections import Counter
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple, cast

import numpy as np

from nearkin.core.arrays import Floats, Singles
from nearkin.core.features.metric import COSINE, MINKOWSKI, QUADRATIC, Metric
from nearkin.core.jit import kernel
from nearkin.core.neighbors.exact import directions, dot
from nearkin.core.neighbors.prefilter.quantized import NO_QUERIES, Quantized, quantize_queries
from nearkin.core.neighbors.prefilter.sketch import Pivots, choose_pivots, sketch
from nearkin.core.neighbors.simd.cpu import BOX_LANES, MAX_CODE
from nearkin.core.neighbors.simd.steps import AXES, TINY
from nearkin.core.table.precision import widened

# Typical coordinates are near 1. Clamping at this size keeps sums of squares within float32.
CLAMP = 2.0**40
_PROJECTED_AT_ONCE = 2**18
MOST_AXES, _MOST_LEADING = 128, 32
_NO_CODES = np.zeros((0, 0), np.float32)


class Grid(NamedTuple):
    """The 8-bit codes of a point z are round((z − origin) / step)."""

    origin: Singles
    step: float


class Axes(NamedTuple):
    """`matrix` has the axes as orthonormal columns. The tree uses only the `leading` ones.

    `grid` rounds the points from `along_axes`. `plain_cycles` is a row's cost without the axes.
    """

    matrix: Floats
    leading: Singles
    grid: Grid
    plain_cycles: float


@dataclass
class AxesUse:
    """How far `axes_switch` has come. `n_queries` counts those so far, as single queries."""

    is_pending: bool = False
    n_queries: float = 0
    axes: Axes | None = None
    is_ready: bool = False


@dataclass(frozen=True, eq=False)
class Frame:
    """A projected point y has the coordinates z = (y − origin)·scale.

    `code_gaps` has the typical length of a difference in each category, for building the tree. The
    last three fields affect only speed, and change as queries are answered.
    """

    metric: Metric
    origin: Floats
    scale: Floats
    grid: Grid
    pivots: Pivots | None
    code_gaps: Singles
    n_rows: int
    axes_use: AxesUse = field(default_factory=AxesUse)
    filter_scores: dict[tuple[int, bool, bool], float] = field(default_factory=dict)
    queries_by_column: Counter[str] = field(default_factory=Counter)

    @cached_property
    def width(self) -> int:
        return len(self.origin)

    @cached_property
    def padded_width(self) -> int:
        return -(-self.width // BOX_LANES) * BOX_LANES

    @cached_property
    def coordinate_scale(self) -> Floats:
        """`scale`, but 0 for the codes that a projection has left in the point."""
        return _without_codes(self.metric, self.scale)

    @property
    def axes(self) -> Axes | None:
        return self.axes_use.axes

    def grid_for(self, step: int) -> Grid:
        return self.axes.grid if self.axes and step == AXES else self.grid

    @property
    def nbytes(self) -> int:
        axes = 10 * MOST_AXES * self.width if self.axes_use.is_pending or self.axes else 0
        return 8 * self.origin.nbytes + self.metric.matrix.nbytes + axes


def sample_of(points: list[Floats | Singles]) -> Floats:
    """Return evenly spaced rows from the points of each segment."""
    n_rows, width = sum(map(len, points)), points[0].shape[1]
    stride = -(-n_rows // min(max(2**20 // width, 16), 2048))
    return np.concatenate([own[::stride] for own in points], dtype=np.float64)


def fit_frame(metric: Metric, sample: Floats, n_rows: int) -> Frame:
    """Return a frame centered on a `sample` of `n_rows` training points."""
    with np.errstate(all="ignore"):
        projected = np.nan_to_num(_project(metric, sample), posinf=0, neginf=0)
        few = projected[:: -(-len(sample) // 255)]
        origin, gains = np.sort(few, axis=0)[len(few) // 2].copy(), _log_gains(metric)
        offsets = np.abs(few - origin)
        offsets[:, metric.coded] = offsets[:, metric.coded].clip(max=1)
        sizes = (np.log2(offsets) + gains).max(axis=1)
        sizes = sizes[np.isfinite(sizes)]
        typical = np.median(sizes) if len(sizes) else np.nan_to_num(gains.max(), neginf=0)
        scale = np.where(gains - typical < -1000, 0, np.exp2(np.minimum(gains - typical, 1000)))
    coords = np.empty(projected.shape, np.float32)
    _to_frame(projected, origin, _without_codes(metric, scale), coords)
    gaps = scale[metric.coded] * (origin[metric.coded] if metric.kind == COSINE else 1)
    for_tree = choose_pivots(coords, n_rows), gaps.clip(max=CLAMP).astype(np.float32)
    return Frame(metric, origin, scale, fit_grid(coords), *for_tree, n_rows)


def _without_codes(metric: Metric, scale: Floats) -> Floats:
    scale = scale.copy()
    if metric.kind == MINKOWSKI:
        scale[metric.coded] = 0
    return scale


def fit_grid(coords: Singles) -> Grid:
    """Return a byte grid that covers every column, except for outliers."""
    ordered, tail = np.sort(coords, axis=0), len(coords) // 100
    margin = (ordered[-1 - tail] - ordered[tail]).max() / 2
    low = np.maximum(ordered[0], ordered[tail] - margin)
    high = np.minimum(ordered[-1], ordered[-1 - tail] + margin)
    # With a step just above 1, pixels from 0 to 255 would all round toward the middle. Distances
    # would then look shorter than they are, and many queries would have to be searched twice.
    return Grid((low + high) / 2, 1.02 * float((high - low).max() or 1) / (2 * MAX_CODE))


def log_scale_range(frame: Frame, metric: Metric) -> tuple[float, float]:
    """Return log₂ of the smallest and largest ratio of a frame length to a length under `metric`.

    The two differ if appended rows have changed the scaling since the frame was fitted.
    """
    gains = _log_gains(metric)
    counts = np.isfinite(gains) | (frame.scale > 0)
    with np.errstate(divide="ignore"):
        ratios = np.log2(frame.scale[counts]) - gains[counts]
    return (float(ratios.min()), float(ratios.max())) if counts.any() else (0.0, 0.0)


class Placed(NamedTuple):
    """Points in the frame. `sketches` has what the tree splits on, starting with any codes.

    `codes` is empty without categories. Otherwise it has each category's code, and then a size by
    which a penalty is multiplied. That is 1, or under cosine the length of a one-hot vector.

    Boxes are compared with `coords` and rows with `scanned`. They differ only for AXES, which takes
    them from `along_axes` and has the whole points in `quantized`.
    """

    coords: Singles
    scanned: Singles
    sketches: Singles
    codes: Singles
    quantized: Quantized


def place_queries(frame: Frame, step: int, queries: Floats) -> Placed:
    """Return `queries` as the prefilter `step` takes them."""
    if step != AXES:
        coords, codes = to_frame(frame, queries, frame.padded_width)
        sketches = with_codes(sketch(frame.pivots, coords), codes)
        return Placed(coords, coords, sketches, codes, NO_QUERIES)
    assert frame.axes is not None
    coords, codes = to_frame(frame, queries, frame.width)
    leading, mixed = along_axes(frame.axes.matrix, coords)
    return Placed(leading, mixed, with_codes(leading, codes), codes, quantize_queries(coords))


def sketch_queries(frame: Frame, step: int, queries: Floats) -> Singles:
    """Return `Placed.sketches` alone, which is quicker."""
    coords, codes = to_frame(frame, queries, frame.width)
    if frame.axes and step == AXES:
        return with_codes(coords @ frame.axes.leading, codes)
    return with_codes(sketch(frame.pivots, coords), codes)


def with_codes(sketches: Singles, codes: Singles) -> Singles:
    return np.concatenate([codes[:, :-1], sketches], axis=1) if codes.size else sketches


def n_leading(matrix: Floats) -> int:
    return min(matrix.shape[1] // BOX_LANES * BOX_LANES, _MOST_LEADING)


def along_axes(matrix: Floats, coords: Singles) -> tuple[Singles, Singles]:
    """Return the coordinates along the leading axes, and the mixed reduced points.

    A reduced point has the coordinates along all the axes, and then the length of what is left.
    That never lengthens a distance. What is left of two points differs by at least the difference
    of its two lengths, and is at right angles to the axes.

    Mixing is a rotation that gives all coordinates a similar range, so that one grid suits them.
    """
    points = coords.astype(np.float64)
    reduced = _with_rest(points, points @ matrix)
    mixed = reduced @ _hartley_matrix(reduced.shape[1])
    return reduced[:, : n_leading(matrix)].astype(np.float32), mixed.astype(np.float32)


@cache
def _hartley_matrix(size: int) -> Floats:
    """Return an orthogonal matrix whose entries are all small."""
    angles = np.outer(range(size), range(size)) % size * (2 * np.pi / size)
    return np.asarray((np.cos(angles) + np.sin(angles)) / np.sqrt(size))


def to_frame(frame: Frame, points: Floats | Singles, width: int) -> tuple[Singles, Singles]:
    """Return `points` in the frame, padded with zeros to `width`, and their `Placed.codes`."""
    coords, coded = np.empty((len(points), width), np.float32), frame.metric.coded
    codes = np.ones((len(points), len(coded) + 1), np.float32) if len(coded) else _NO_CODES
    if frame.metric.kind == MINKOWSKI and points.dtype == np.float64:
        _to_frame(cast(Floats, points), frame.origin, frame.coordinate_scale, coords)
    else:
        size = max(16, _PROJECTED_AT_ONCE // points.shape[1])
        for start in range(0, len(points), size):
            part = slice(start, start + size)
            projected = _project(frame.metric, widened(points[part]))
            _to_frame(projected, frame.origin, frame.coordinate_scale, coords[part])
            if len(coded) and frame.metric.kind != MINKOWSKI:
                sizes = np.nan_to_num(projected[:, coded[0]] * frame.scale[coded[0]])
                codes[part, -1] = np.where(sizes >= TINY, sizes.clip(max=CLAMP), 0)
    if len(coded):
        codes[:, :-1] = points.take(coded, axis=1)
    return coords, codes


def centered(metric: Metric, points: Floats) -> Floats:
    """Return `points` centered and scaled, ready to multiply by a quadratic metric's matrix."""
    with np.errstate(all="ignore"):
        return (points - metric.center) / metric.spread * metric.factor


def _project(metric: Metric, points: Floats) -> Floats:
    if metric.kind == COSINE:
        # A zero vector stays at the origin. That understates its distances, which is safe.
        return directions(points, metric.center, metric.spread, metric.coded)
    if metric.kind == QUADRATIC:
        with np.errstate(all="ignore"):
            return centered(metric, points) @ metric.matrix.T
    return points


def _log_gains(metric: Metric) -> Floats:
    """Return log₂ of what the metric multiplies each projected coordinate by."""
    if metric.kind != MINKOWSKI:
        return np.zeros(len(metric.matrix if metric.kind == QUADRATIC else metric.spread))
    with np.errstate(divide="ignore"):
        weights = np.log2(metric.weights) / metric.p if metric.p else 0
        return np.asarray(np.log2(metric.factor) - np.log2(metric.spread) + weights)


@kernel
def _with_rest(points: Floats, along: Floats) -> Floats:
    reduced = np.empty((len(along), along.shape[1] + 1))
    for i in range(len(along)):
        for j in range(along.shape[1]):
            reduced[i, j] = along[i, j] if abs(along[i, j]) >= TINY else 0.0
        rest = dot(points[i], points[i]) - dot(along[i], along[i])
        reduced[i, -1] = np.sqrt(rest) if rest >= TINY * TINY else 0.0
    return reduced


@kernel
def _to_frame(points: Floats, origin: Floats, scale: Floats, out: Singles) -> None:
    width = points.shape[1]
    for i in range(len(points)):
        for j in range(width):
            z = (points[i, j] - origin[j]) * scale[j]
            out[i, j] = min(max(z, -CLAMP), CLAMP) if abs(z) >= TINY else 0.0
        for j in range(width, out.shape[1]):
            out[i, j] = 0.0
