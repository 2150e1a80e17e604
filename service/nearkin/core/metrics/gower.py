"""Gower's distance: the weighted mean of |δ|/range for numbers, and of 0 or 1 for categories."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Floats
from nearkin.core.cache import Cache
from nearkin.core.features.encoding import Encoding
from nearkin.core.features.metric import Metric
from nearkin.core.metrics.base import (
    MetricSpec,
    Parameters,
    Scaling,
    allow_only,
    constant_numbers,
    feature_weights,
    one_hot_weights,
)
from nearkin.core.runtime import Runtime
from nearkin.core.table.block import Block
from nearkin.core.table.precision import widened
from nearkin.core.table.schema import Column, Schema
from nearkin.core.table.table import Table
from nearkin.core.work import Work
from nearkin.errors import InvalidInputError

_CHUNK_PAIRS = 2**16


@dataclass(frozen=True, eq=False)
class Gower(MetricSpec):
    """A missing number takes its column's mean, unless the metric `skips` it."""

    weights: Floats | None = None
    skips: bool = False

    takes_scaling: ClassVar[bool] = False

    @classmethod
    def resolve(
        cls, sent: Parameters, scaling: Scaling, schema: Schema, features: tuple[str, ...]
    ) -> Self:
        weights = feature_weights(sent, features)
        allow_only(("number", "category", "date"), "gower", schema, features)
        return cls(features, "none", weights, sent.get("missing") == "skip")

    @property
    def imputes(self) -> bool:
        return not self.skips

    def fit(self, encoding: Encoding, table: Table, cache: Cache) -> Metric:
        ranges = encoding.from_numbers(encoding.summary.high - encoding.summary.low, 1)
        categories = encoding.categories
        varies = [
            len(categories[name].counts) > 1 if name in categories else ranges[span.start] > 0
            for name, span in encoding.spans.items()
        ]
        weights = (np.ones(len(varies)) if self.weights is None else self.weights) * varies
        shares = encoding.per_coordinate(weights / (weights.sum() or 1))
        plain = super().fit(encoding, table, cache)
        return plain._replace(
            p=1.0,
            spread=np.where(shares > 0, ranges, np.inf),
            factor=np.where(shares > 0, shares * one_hot_weights(encoding), 1),
        )

    def constant_columns(self, table: Table, queries: Block) -> list[str]:
        names = constant_numbers(table, queries)
        for name, cells in queries.others.items():
            levels = table.levels(name).keys()
            if len(levels) == 1 and levels != set(cells.unique().to_pylist()):
                names.append(name)
        return names

    def pairwise(
        self, metric: Metric, encoding: Encoding, table: Table, queries: Block, run: Runtime
    ) -> Floats:
        if not self.skips:
            return super().pairwise(metric, encoding, table, queries, run)
        rows = table.fetch(np.arange(table.n_rows)).block
        return _skipping(table.schema, queries, rows, self.weights, run.work)


def _skipping(
    schema: Schema, queries: Block, rows: Block, weights: Floats | None, work: Work
) -> Floats:
    """Compare two rows only in the columns that both have. Ranges come from `rows`.

    As with imputation, a column that has one value in `rows` carries no weight.
    """
    weights = np.ones(len(schema.features)) if weights is None else weights / weights.max()
    columns = [
        (*_coded(schema, c, queries, rows), w)
        for c, w in zip(schema.features, weights, strict=True)
        if w
    ]
    out, size = np.zeros((len(queries), len(rows))), max(1, _CHUNK_PAIRS // len(rows))

    def measure(start: int) -> None:
        sums = out[start : start + size]
        totals, is_defined = np.zeros_like(sums), np.zeros(sums.shape, bool)
        for x, z, spread, weight in columns:
            gaps = np.abs(x[start : start + size, None] - z)
            is_defined |= (shared := ~np.isnan(gaps))
            if spread != 0:
                with np.errstate(over="ignore"):
                    sums += weight * np.where(
                        shared, gaps > 0 if spread is None else gaps / spread, 0
                    )
                totals += weight * shared
        np.divide(sums, totals, out=sums, where=totals > 0)
        sums[~is_defined] = np.nan

    work.map(measure, range(0, len(queries), size))
    if np.isnan(out).any():
        i, j = np.argwhere(np.isnan(out))[0]
        raise InvalidInputError(
            f"Rows {i} and {j} have no column in which both have a value, so their distance is "
            'undefined; fill a cell, or leave out `"missing": "skip"`.'
        )
    return out


def _coded(
    schema: Schema, column: Column, queries: Block, rows: Block
) -> tuple[Floats, Floats, float | None]:
    """Return a column of both blocks as numbers, and its range, or None for a varying category."""
    if column.type == "number":
        at = schema.spans[column.name].start
        x, z = widened(queries.numbers[:, at]), widened(rows.numbers[:, at])
        return x, z, float(np.nan_to_num(np.fmax.reduce(z) - np.fmin.reduce(z)))
    own = rows.others[column.name]
    indices = pa.concat_arrays([queries.others[column.name], own]).dictionary_encode().indices
    codes = indices.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return (
        codes[: len(queries)],
        codes[len(queries) :],
        None if pc.count_distinct(own).as_py() > 1 else 0,
    )
