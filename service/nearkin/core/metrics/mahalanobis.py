"""The Mahalanobis distance √(δᵀAδ)."""

from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from nearkin.core.arrays import Floats
from nearkin.core.cache import Cache
from nearkin.core.features.encoding import Encoding
from nearkin.core.features.metric import EPSILON, QUADRATIC, Metric, product_error
from nearkin.core.metrics.base import (
    MetricSpec,
    Parameters,
    Scaling,
    allow_only,
    constant_numbers,
    deviations,
    scaled_steps,
)
from nearkin.core.table.block import Block
from nearkin.core.table.schema import NUMERIC_TYPES, Schema
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.errors import InvalidInputError

# Below this share of the largest, an eigenvalue of a correlation matrix is rounding noise.
_COLLINEAR = 1e-12


@dataclass(frozen=True, eq=False)
class Mahalanobis(MetricSpec):
    """Without a `matrix`, A is the pseudo-inverse of the training rows' covariance."""

    matrix: Floats | None = None

    @classmethod
    def resolve(
        cls, sent: Parameters, scaling: Scaling, schema: Schema, features: tuple[str, ...]
    ) -> Self:
        allow_only((*NUMERIC_TYPES, "date"), "mahalanobis", schema, features)
        rows, width = sent.get("A"), sum(schema.by_name[name].width for name in features)
        if rows is not None and len(rows) != width:
            raise InvalidInputError(
                f"`A` is {len(rows)} by {len(rows)} but the features have {width} "
                f"coordinates; send a {width} by {width} matrix."
            )
        return cls(features, scaling, None if rows is None else np.array(rows, np.float64))

    def fit(self, encoding: Encoding, table: Table, cache: Cache) -> Metric:
        center = encoding.from_numbers(encoding.summary.mean, 0)
        plain = super().fit(encoding, table, cache)._replace(kind=QUADRATIC, center=center)
        n_matrices = 4 + (len(table.segments) - 1) * (self.matrix is None)
        purpose = f"A matrix of {encoding.width:,} coordinates"
        cache.require(8 * n_matrices * encoding.width**2, purpose, encoding.remedy)
        if self.matrix is None:
            return _inverse_covariance(plain, encoding, table, cache)
        return _given_matrix(plain, self.matrix)

    def fit_seconds(self, n_rows: int, width: int) -> float:
        return super().fit_seconds(n_rows, width) + 1e-10 * width**2 * (n_rows + 10 * width)

    def constant_columns(self, table: Table, queries: Block) -> list[str]:
        if self.matrix is None:
            return constant_numbers(table, queries)
        return super().constant_columns(table, queries)

    def terms(self, metric: Metric, query: Floats, rows: Floats) -> Floats:
        """A term can be negative."""
        steps = scaled_steps(metric, query, rows)
        return np.asarray(steps * (steps @ metric.matrix.T @ metric.matrix))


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
    deviation = encoding.from_numbers(deviations(encoding), 0)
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
