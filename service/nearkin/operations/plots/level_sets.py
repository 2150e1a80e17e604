"""The plot of the points that lie at one distance from a center."""

from dataclasses import dataclass

import numpy as np

from nearkin.charts import plane as charts
from nearkin.core.arrays import Floats
from nearkin.core.metrics import METRICS
from nearkin.errors import InvalidInputError
from nearkin.operations.context import Context
from nearkin.operations.plots.plot import Plot, metric_name, padded
from nearkin.operations.prediction.distances import distances
from nearkin.schemas.distances import DistancesRequest
from nearkin.schemas.metrics import Mahalanobis, MetricObject, NamedMinkowski, show_metric
from nearkin.schemas.plots import LevelSetsRequest

_ANGLES = np.radians(np.arange(361))
# Rounding makes the directions along the axes exact. A small p has its spikes there.
_CIRCLE = np.round(np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]), 14)
_UNIT_SQUARE = [[0.0, 0.0], [1.0, 1.0]]
_EUCLIDEAN = NamedMinkowski(type="euclidean", weights=None)
# Both are multiples of the distance at which a contour crosses the axes. A contour that reaches
# beyond _OPEN counts as unbounded, and it is cut off at _CUT.
_OPEN, _CUT = 20, 1000


@dataclass(frozen=True)
class _Measure:
    """Measures offsets under one metric, as `/distances` does when it is fitted on `rows`."""

    context: Context
    request: LevelSetsRequest
    metric: MetricObject
    rows: list[list[float]]

    def __call__(self, steps: Floats) -> Floats:
        asked = DistancesRequest.model_construct(
            metric=self.metric,
            scaling=self.request.scaling,
            X=(steps + self.rows[0]).tolist(),
            Z=self.rows,
        )
        measured: Floats = distances(self.context, asked)["distances"][:, 0]
        return measured

    @property
    def unit(self) -> Floats:
        """An offset for each axis, large enough not to be rounded away when added to a row."""
        spread = np.ptp(self.rows, axis=0)
        return np.where(spread > 0, spread, np.maximum(np.abs(self.rows[0]), 1))

    @property
    def shape(self) -> str:
        return _shape(self.metric)


def _shape(metric: MetricObject) -> str:
    return METRICS[metric.type].level_sets(dict(metric))


def plot_level_sets(context: Context, request: LevelSetsRequest) -> Plot:
    """Draw the points at given distances from a center, under one metric or several.

    `cosine` gives rays from the origin. `hamming` ignores `levels`, and gives the two lines on
    which exactly one column differs.
    """
    metrics, fitted = request.metrics or [request.metric or _EUCLIDEAN], request.Z or request.X
    _check(request, metrics, has_rows=fitted is not None)
    measures = [_Measure(context, request, metric, fitted or _UNIT_SQUARE) for metric in metrics]
    rows = np.array([*(request.X or ()), *(request.Z or ())]).reshape(-1, 2)
    has_rays = any(_shape(metric) == "rays" for metric in metrics)
    usual = np.mean(fitted, axis=0) if fitted else np.full(2, float(has_rays))
    center = np.array(request.center or usual)
    levels = request.levels or _default_levels(measures, has_rows=fitted is not None)
    contours, half = [], np.abs(rows - center).max(axis=0, initial=0)
    for series, measure in enumerate(measures):
        if measure.shape == "ball":
            ball, extent = _unit_ball(measure)
            contours += [charts.Contour(series, level, center + level * ball) for level in levels]
            half = np.maximum(half, max(levels) * extent)
    half = np.maximum(half, 1.5 * np.abs(center) * has_rays)
    half = np.where(half > 0, half, 1) if fitted else np.full(2, half.max() or 1)
    x, y = (padded([c - 1.05 * h, c + 1.05 * h]) for c, h in zip(center, half, strict=True))
    notes = [f"Distance from ({center[0]:.4g}, {center[1]:.4g})"]
    if contours or has_rays:
        notes[0] += f": {', '.join(f'{level:.3g}' for level in levels)}"
    for series, measure in enumerate(measures):
        if measure.shape == "rays":
            contours += _rays(series, center, levels, 3 * float(np.hypot(*half)))
        elif measure.shape == "cross":
            contours += _cross(series, center, 2 * half, measure)
            notes.append("Under p = 0, one column differs on the lines, and both elsewhere")
    names = [metric_name(show_metric(metric, in_full=False)) for metric in metrics]
    plane = charts.Plane(("x0", "x1"), x, y)
    return Plot(charts.level_sets(plane, contours, names, center, rows, notes), {}, [])


def _check(request: LevelSetsRequest, metrics: list[MetricObject], *, has_rows: bool) -> None:
    if request.scaling != "none" and any(_shape(metric) == "rays" for metric in metrics):
        raise InvalidInputError("Level sets of cosine are drawn unscaled; leave out `scaling`.")
    if request.scaling != "none" and not has_rows:
        raise InvalidInputError("`scaling` is fitted on rows, but none came; send `X`.")
    if not has_rows and any(isinstance(m, Mahalanobis) and m.A is None for m in metrics):
        raise InvalidInputError(
            "Mahalanobis needs a matrix; send `A`, or rows to fit it on in `X`."
        )


def _default_levels(measures: list[_Measure], *, has_rows: bool) -> list[float]:
    first = measures[0]
    if len(measures) == 1 and first.shape == "rays":
        return [0.02, 0.1, 0.5, 1]
    top = 1.0
    if has_rows and first.shape == "ball":
        top = float(f"{first(np.diag(first.unit)).max() / 2:.1g}") or 1
    return [top] if len(measures) > 1 else [top * share for share in (0.25, 0.5, 0.75, 1)]


def _unit_ball(measure: _Measure) -> tuple[Floats, Floats]:
    """Return the points at distance 1 from the origin, and the range to show on each axis.

    These distances grow linearly along any ray, so one measurement per direction is enough. A zero
    weight or a singular matrix makes the contour unbounded, and it is cut off far out of view.
    """
    unit = measure.unit
    along = measure(np.diag(unit))
    if not along.any():
        raise InvalidInputError(
            f"Every distance is 0 under this {measure.metric.type} metric, so it has no level "
            "sets; use rows that differ, or a matrix that is not all 0."
        )
    along = np.maximum(np.where(along > 0, along, along.max()), 1e-150)
    # Stretch the directions, so that a long and thin contour is still sampled evenly. The lower
    # limit keeps an offset from being rounded away when it is added to a row other than the origin.
    shape = np.maximum(along.min() / along, 1e-6 if any(measure.rows[0]) else 0)
    directions = _CIRCLE * unit * shape
    ball = directions / np.maximum(measure(directions), along.min() / _CUT)[:, None]
    extent, crossing = np.abs(ball).max(axis=0), unit / along
    return ball, np.where(extent > _OPEN * crossing, 2 * crossing, extent)


def _rays(series: int, center: Floats, levels: list[float], length: float) -> list[charts.Contour]:
    """Return cosine's level sets: two rays from the origin, either side of the center."""
    if not center.any() or max(levels) > 2:
        raise InvalidInputError(
            "Cosine measures angles; use a `center` other than (0, 0), and `levels` of at most 2."
        )
    heading, contours = np.arctan2(center[1], center[0]), []
    radii = np.linspace(0, length, 100)[:, None]
    for level in levels:
        left, right = heading + np.arccos(1 - level) * np.array([1, -1])
        arms = (radii * (np.cos(left), np.sin(left)))[::-1], radii * (np.cos(right), np.sin(right))
        contours.append(charts.Contour(series, level, np.concatenate(arms)))
    return contours


def _cross(series: int, center: Floats, half: Floats, measure: _Measure) -> list[charts.Contour]:
    """Return the two lines on which only one column differs from the center."""
    shares = np.linspace(-1, 1, 41)[:, None]
    levels = measure(np.diag(measure.unit)).tolist()
    return [
        charts.Contour(series, level, center + shares * arm)
        for level, arm in zip(levels, np.diag(half), strict=True)
    ]
