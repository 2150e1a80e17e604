"""The frame: the float32 coordinate system in which prefilters work.

In the frame, the metric is a plain Minkowski distance. A point is first projected: to a unit vector
for cosine, or through the matrix for Mahalanobis. It is then centered, scaled and clamped.
Clamping only brings points closer, so even an extreme outlier cannot make a prefilter drop a row.

In these coordinates all levels of a category look alike. The codes are kept beside them, and a
prefilter adds a penalty for each code that differs.
"""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Singles
from nearkin.core.features.metric import COSINE, MINKOWSKI, QUADRATIC, Metric
from nearkin.core.jit import kernel
from nearkin.core.neighbors.cpu import BOX_LANES, MAX_CODE
from nearkin.core.neighbors.exact import directions
from nearkin.core.neighbors.sketch import Pivots, choose_pivots, sketch
from nearkin.core.neighbors.steps import TINY

# Typical coordinates are near 1. Clamping at this size keeps sums of squares within float32.
CLAMP = 2.0**40
_PROJECTED_AT_ONCE = 2**18
_NO_CODES = np.zeros((0, 0), np.float32)


@dataclass(frozen=True, eq=False)
class Frame:
    """A projected point y has the coordinates z = (y − origin)·scale.

    Its 8-bit codes are round((z − grid_origin) / grid_step). `code_gaps` has the typical length of
    a difference in each category, for building the tree. The last two fields affect only speed, and
    are maintained by `filter_choice` and `filtered`.
    """

    metric: Metric
    origin: Floats
    scale: Floats
    grid_origin: Singles
    grid_step: float
    pivots: Pivots | None
    code_gaps: Singles
    n_rows: int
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
    def nbytes(self) -> int:
        return 8 * self.origin.nbytes + self.metric.matrix.nbytes


def fit_frame(metric: Metric, sample: Floats, n_rows: int) -> Frame:
    """Return a frame centered on the median of `sample`, drawn from `n_rows` training points."""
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
    return Frame(metric, origin, scale, *_fit_grid(coords), *for_tree, n_rows)


def _without_codes(metric: Metric, scale: Floats) -> Floats:
    scale = scale.copy()
    if metric.kind == MINKOWSKI:
        scale[metric.coded] = 0
    return scale


def _fit_grid(coords: Singles) -> tuple[Singles, float]:
    """Return the origin and step of a byte grid that covers every column, except for outliers."""
    ordered, tail = np.sort(coords, axis=0), len(coords) // 100
    margin = (ordered[-1 - tail] - ordered[tail]).max() / 2
    low = np.maximum(ordered[0], ordered[tail] - margin)
    high = np.minimum(ordered[-1], ordered[-1 - tail] + margin)
    return (low + high) / 2, float((high - low).max() or 1) / (2 * MAX_CODE)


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
    """

    coords: Singles
    sketches: Singles
    codes: Singles


def to_frame(frame: Frame, points: Floats, width: int) -> Placed:
    """Return `points` in the frame, padded with zeros to `width` coordinates."""
    coords, coded = np.empty((len(points), width), np.float32), frame.metric.coded
    codes = np.ones((len(points), len(coded) + 1), np.float32) if len(coded) else _NO_CODES
    if frame.metric.kind == MINKOWSKI:
        _to_frame(points, frame.origin, frame.coordinate_scale, coords)
    else:
        size = max(16, _PROJECTED_AT_ONCE // points.shape[1])
        for start in range(0, len(points), size):
            part = slice(start, start + size)
            projected = _project(frame.metric, points[part])
            _to_frame(projected, frame.origin, frame.scale, coords[part])
            if len(coded):
                sizes = np.nan_to_num(projected[:, coded[0]] * frame.scale[coded[0]])
                codes[part, -1] = np.where(sizes >= TINY, sizes.clip(max=CLAMP), 0)
    sketches = sketch(frame.pivots, coords)
    if len(coded):
        codes[:, :-1] = points.take(coded, axis=1)
        sketches = np.concatenate([codes[:, :-1], sketches], axis=1)
    return Placed(coords, sketches, codes)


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
def _to_frame(points: Floats, origin: Floats, scale: Floats, out: Singles) -> None:
    width = points.shape[1]
    for i in range(len(points)):
        for j in range(width):
            z = (points[i, j] - origin[j]) * scale[j]
            out[i, j] = min(max(z, -CLAMP), CLAMP) if abs(z) >= TINY else 0.0
        for j in range(width, out.shape[1]):
            out[i, j] = 0.0
