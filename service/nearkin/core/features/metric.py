"""A metric, fitted to the coordinates of an encoding."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Literal, NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.cache import Cache
from nearkin.core.features.encoding import Encoding, digest
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table

MINKOWSKI, COSINE, QUADRATIC = range(3)
EPSILON = float(np.finfo(np.float64).eps)

Scaling = Literal["none", "standard", "minmax"]

# Below this share of the largest, an eigenvalue of a correlation matrix is rounding noise.
_COLLINEAR = 1e-12


@dataclass(frozen=True, eq=False)
class MetricSpec:
    """A metric over `features`, before it is fitted. `weights` has one entry for each feature.

    A learned metric is a weighted Euclidean one, on the points of the embedding `embedding_key`.
    """

    features: tuple[str, ...]
    family: Literal["minkowski", "gower", "cosine", "mahalanobis"]
    scaling: Scaling = "none"
    p: float = 2.0
    weights: Floats | None = None
    matrix: Floats | None = None
    embedding_key: bytes = b""

    @cached_property
    def key(self) -> bytes:
        """The cache key of this metric once it is fitted to a table, here or on a worker."""
        arrays = [array for array in (self.weights, self.matrix) if array is not None]
        return digest(
            ascii((self.features, self.family, self.scaling, self.p, self.embedding_key)).encode(),
            *arrays,
        )


class Metric(NamedTuple):
    """A fitted metric, in the form that kernels take. With t = (x − z) / spread × factor:

    MINKOWSKI  (Σ weights·|t|ᵖ)^(1/p). For p = 1, 2 and infinity the weights are in `factor`.
    QUADRATIC  ‖matrix · t‖, or 0 if that is at most noise·‖t‖.
    COSINE     1 − cos between (x − center) / spread and the same for z.

    An ignored coordinate has an infinite `spread`. A coordinate in `coded` holds a category's code,
    and counts as its one-hot vector would: two unequal codes differ by 1 in two coordinates.
    """

    kind: int
    p: float
    center: Floats
    spread: Floats
    factor: Floats
    weights: Floats
    matrix: Floats
    noise: float
    coded: Ints


def fit_metric(metric_spec: MetricSpec, encoding: Encoding, table: Table, cache: Cache) -> Metric:
    """Fit `metric_spec` to the summaries. Only a covariance matrix needs the rows themselves."""
    center, spread = _fit_scaling(encoding, metric_spec.scaling)
    ones = np.ones(encoding.width)
    plain = Metric(
        MINKOWSKI, 2.0, center, spread, ones, ones, np.zeros((1, 1)), 0.0, encoding.coded
    )
    weights = np.ones(len(encoding.columns)) if metric_spec.weights is None else metric_spec.weights
    if metric_spec.family == "cosine":
        return plain._replace(kind=COSINE)
    if metric_spec.family == "gower":
        return _gower(plain, encoding, weights)
    if metric_spec.family == "minkowski":
        return _minkowski(plain, encoding, weights, metric_spec.p)
    plain = plain._replace(kind=QUADRATIC, center=encoding.from_numbers(encoding.summary.mean, 0))
    n_matrices = 4 + (len(table.segments) - 1) * (metric_spec.matrix is None)
    purpose = f"A matrix of {encoding.width:,} coordinates"
    cache.require(8 * n_matrices * encoding.width**2, purpose, encoding.remedy)
    if metric_spec.matrix is None:
        return _inverse_covariance(plain, encoding, table, cache)
    return _given_matrix(plain, metric_spec.matrix)


def _deviation(encoding: Encoding) -> Floats:
    """Return each number's population standard deviation after mean imputation."""
    return encoding.summary.deviation * np.sqrt(encoding.summary.count / encoding.n_rows)


def _fit_scaling(encoding: Encoding, scaling: Scaling) -> tuple[Floats, Floats]:
    summary = encoding.summary
    center, spread = np.zeros(encoding.width), np.ones(encoding.width)
    if scaling != "none":
        standard = scaling == "standard"
        scaled = (
            encoding.per_coordinate([c.type in ("number", "date") for c in encoding.columns]) > 0
        )
        center[scaled] = encoding.from_numbers(summary.mean if standard else summary.low, 0)[scaled]
        spreads = _deviation(encoding) if standard else summary.high - summary.low
        spread[scaled] = encoding.from_numbers(spreads, 1)[scaled]
    spread[(spread == 0) | (encoding.from_numbers(summary.count, 1) == 0)] = np.inf
    return center, spread


def _one_hot_weights(encoding: Encoding) -> Floats:
    """Two different levels count as two coordinates, so each coordinate weighs 0.5."""
    return encoding.per_coordinate([0.5 if c.type == "category" else 1 for c in encoding.columns])


def _minkowski(plain: Metric, encoding: Encoding, column_weights: Floats, p: float) -> Metric:
    weights = encoding.per_coordinate(column_weights)
    spread = np.where(weights > 0, plain.spread, np.inf)
    metric = plain._replace(p=float(p), spread=spread)
    if p == 0:
        return metric._replace(weights=weights * _one_hot_weights(encoding) * (spread < np.inf))
    if p in (1, 2, np.inf):
        return metric._replace(factor=np.where(weights > 0, weights, 1) ** (1 / p))
    return metric._replace(weights=weights)


def _gower(plain: Metric, encoding: Encoding, column_weights: Floats) -> Metric:
    ranges = encoding.from_numbers(encoding.summary.high - encoding.summary.low, 1)
    categories = encoding.categories
    varies = [
        len(categories[name].counts) > 1 if name in categories else ranges[span.start] > 0
        for name, span in encoding.spans.items()
    ]
    column_weights = column_weights * varies
    shares = encoding.per_coordinate(column_weights / (column_weights.sum() or 1))
    return plain._replace(
        p=1.0,
        spread=np.where(shares > 0, ranges, np.inf),
        factor=np.where(shares > 0, shares * _one_hot_weights(encoding), 1),
    )


def _given_matrix(plain: Metric, matrix: Floats) -> Metric:
    root = np.sqrt(matrix.diagonal())
    factor = np.where(root > 0, root, 1)
    unit = matrix / factor[:, None] / factor
    values, vectors = np.linalg.eigh((unit + unit.T) / 2)
    # Rounding the matrix's entries can move an eigenvalue this far, so smaller ones count as 0.
    floor = 2 * len(values) * EPSILON * max(values[-1], 1)
    kept = values > floor
    return plain._replace(
        spread=np.where(root > 0, plain.spread, np.inf),
        factor=factor,
        matrix=_rows(vectors[:, kept] * np.sqrt(values[kept])),
        noise=0.0 if kept.sum() == np.count_nonzero(root) else float(np.sqrt(floor)),
    )


def _moments(
    segment: Segment, encoding: Encoding, center: Floats, spread: Floats, cache: Cache
) -> tuple[Floats, Floats]:
    """Return ZᵀZ and the column sums of Z, where Z holds the segment's standardized points."""
    points = encoding.points_of(segment, cache)
    products, sums = np.zeros((encoding.width, encoding.width)), np.zeros(encoding.width)
    for start in range(0, len(points), 4096):
        standard = (points[start : start + 4096] - center) / spread
        products += standard.T @ standard
        sums += standard.sum(axis=0)
    return products, sums


def _inverse_covariance(plain: Metric, encoding: Encoding, table: Table, cache: Cache) -> Metric:
    deviation = encoding.from_numbers(_deviation(encoding), 0)
    spread = np.where(deviation > 0, deviation, np.inf)
    parts = table.map(_moments, encoding, plain.center, spread, cache)
    products, sums = (reduce(np.add, own) for own in zip(*parts, strict=True))
    n_rows = encoding.n_rows
    values, vectors = np.linalg.eigh(
        (products - np.outer(sums, sums) / n_rows) / max(n_rows - 1, 1)
    )
    kept = values > _COLLINEAR * max(values[-1], 0)
    metric = plain._replace(spread=spread, matrix=_rows(vectors[:, kept] / np.sqrt(values[kept])))
    return metric._replace(noise=product_error(metric))


def _rows(columns: Floats) -> Floats:
    return np.ascontiguousarray(columns.T) if columns.size else np.zeros((1, len(columns)))


def product_error(metric: Metric) -> float:
    """Return a bound on the rounding error of ‖matrix · t‖, relative to ‖t‖."""
    return float((metric.matrix.shape[1] + 4) * EPSILON * np.linalg.norm(metric.matrix))
