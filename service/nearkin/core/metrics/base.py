"""What every metric provides, with the behavior that most of them share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np

from nearkin.core.arrays import Floats
from nearkin.core.cache import Cache
from nearkin.core.features.checks import mixed_text_warnings
from nearkin.core.features.encoding import Encoding, digest, fit_encoding
from nearkin.core.features.metric import MINKOWSKI, Metric
from nearkin.core.neighbors.exact import rerank
from nearkin.core.runtime import Runtime
from nearkin.core.table.block import Block
from nearkin.core.table.schema import Schema
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, listing, quote

Scaling = Literal["none", "standard", "minmax"]
# A metric's `type` and parameters, as a request sends them.
Parameters = Mapping[str, Any]

_WEIGHT_RANGE = 1e-100, 1e100
_CHUNK_PRODUCTS = 2**22


@dataclass(frozen=True, eq=False)
class MetricSpec:
    """A metric over `features`, before it is fitted to any rows.

    A subclass adds its parameters as fields, checks them in `resolve`, and overrides `fit`.
    """

    features: tuple[str, ...]
    scaling: Scaling = "none"

    is_learned: ClassVar[bool] = False
    takes_scaling: ClassVar[bool] = True

    @classmethod
    def resolve(
        cls, sent: Parameters, scaling: Scaling, schema: Schema, features: tuple[str, ...]
    ) -> Self:
        """Check the parameters against the features."""
        return cls(features, scaling)

    @classmethod
    def level_sets(cls, sent: Parameters) -> Literal["ball", "rays", "cross"]:
        """Return the shape of the points that lie at one distance from a center."""
        return "ball"

    @cached_property
    def key(self) -> bytes:
        """The cache key of this metric once it is fitted to a table, here or on a worker."""
        values = (getattr(self, field.name) for field in fields(self))
        parts = (v if isinstance(v, np.ndarray) else ascii(getattr(v, "key", v)) for v in values)
        named = (part.encode() if isinstance(part, str) else part for part in parts)
        return digest(type(self).__name__.encode(), *named)

    @property
    def imputes(self) -> bool:
        """Whether a missing number takes its column's mean. The search needs that."""
        return True

    def encoding(self, table: Table, cache: Cache) -> Encoding:
        return fit_encoding(table, self.features, cache)

    def fit(self, encoding: Encoding, table: Table, cache: Cache) -> Metric:
        """Return the metric in the kernels' form. This one is Euclidean, after `scaling`."""
        center, spread = _fit_scaling(encoding, self.scaling)
        ones, no_matrix = np.ones(encoding.width), np.zeros((1, 1))
        return Metric(MINKOWSKI, 2.0, center, spread, ones, ones, no_matrix, 0.0, encoding.coded)

    def fit_seconds(self, n_rows: int, width: int) -> float:
        """Estimate the time to copy, fit and pack the training rows."""
        return n_rows * (3e-7 + 3e-8 * width)

    def warnings(self, encoding: Encoding) -> list[ApiWarning]:
        """Say what makes this metric a poor choice for the features."""
        return mixed_text_warnings(encoding)

    def constant_columns(self, table: Table, queries: Block) -> list[str]:
        """Return the columns that count as 0 for lack of spread, although the queries differ."""
        return [] if self.scaling == "none" else constant_numbers(table, queries)

    def terms(self, metric: Metric, query: Floats, rows: Floats) -> Floats:
        """Return each coordinate's term in the sum that a row's distance is a function of."""
        weights = metric.weights.copy()
        weights[metric.coded] *= 2
        if metric.p == 0:
            return np.asarray(weights * (rows != query))
        # With p = ∞ this leaves 1 for the largest difference and 0 for the others.
        return np.asarray(weights * np.abs(scaled_steps(metric, query, rows)) ** metric.p)

    def pairwise(
        self, metric: Metric, encoding: Encoding, table: Table, queries: Block, run: Runtime
    ) -> Floats:
        """Return the (n_queries, n_rows) distances to the rows of a local table."""
        rows = np.concatenate([encoding.transform_stored(own, run.cache) for own in table.local])
        points, out = encoding.transform(queries, run.cache), np.empty((len(queries), len(rows)))
        size = max(1, _CHUNK_PRODUCTS // rows.size)

        def measure(start: int) -> None:
            own = points[start : start + size]
            offsets = np.arange(len(own) + 1) * len(rows)
            positions = np.tile(np.arange(len(rows)), len(own))
            rerank(metric, rows, 0, own, offsets, positions, out[start : start + size].reshape(-1))

        run.work.map(measure, range(0, len(points), size))
        return out


def scaled_steps(metric: Metric, query: Floats, rows: Floats) -> Floats:
    """Return each row's t, as in `Metric`, over its largest element so that no power overflows."""
    steps = rows - query
    steps[:, metric.coded] = steps[:, metric.coded] != 0
    steps = steps / metric.spread * metric.factor
    largest = np.abs(steps).max(axis=1, keepdims=True)
    return np.asarray(steps / np.where(largest > 0, largest, 1))


def constant_numbers(table: Table, queries: Block) -> list[str]:
    low, high = table.summary.low, table.summary.high
    differs = (np.abs(queries.numbers - low) > 0).any(axis=0) & (low == high)
    return [name for name, span in table.schema.spans.items() if differs[span.start]]


def deviations(encoding: Encoding) -> Floats:
    """Return each number's population standard deviation after mean imputation."""
    return encoding.summary.deviation * np.sqrt(encoding.summary.count / encoding.n_rows)


def _fit_scaling(encoding: Encoding, scaling: Scaling) -> tuple[Floats, Floats]:
    summary = encoding.summary
    center, spread = np.zeros(encoding.width), np.ones(encoding.width)
    if scaling != "none":
        standard = scaling == "standard"
        is_scaled = [column.type in ("number", "date") for column in encoding.columns]
        scaled = encoding.per_coordinate(is_scaled) > 0
        center[scaled] = encoding.from_numbers(summary.mean if standard else summary.low, 0)[scaled]
        spreads = deviations(encoding) if standard else summary.high - summary.low
        spread[scaled] = encoding.from_numbers(spreads, 1)[scaled]
    spread[(spread == 0) | (encoding.from_numbers(summary.count, 1) == 0)] = np.inf
    return center, spread


def one_hot_weights(encoding: Encoding) -> Floats:
    """Two different levels count as two coordinates, so each coordinate weighs 0.5."""
    return encoding.per_coordinate([0.5 if c.type == "category" else 1 for c in encoding.columns])


def allow_only(types: Sequence[str], metric: str, schema: Schema, features: Sequence[str]) -> None:
    others = [name for name in features if schema.by_name[name].type not in types]
    if others:
        raise InvalidInputError(
            f"The metric {metric} takes only {', '.join(types[:-1])} and {types[-1]} columns, "
            f"unlike {listing(others)}; leave those out of `features`, or use another metric."
        )


def feature_weights(sent: Parameters, features: Sequence[str]) -> Floats | None:
    """Return the parameter `weights`, with an entry for each feature."""
    if (given := sent.get("weights")) is None:
        return None
    if isinstance(given, dict):
        for name in given.keys() - set(features):
            raise InvalidInputError(
                f"`weights` has {quote(name)}, which is no feature; use {listing(features)}."
            )
        given = [given.get(name, 1.0) for name in features]
    if len(given) != len(features):
        raise InvalidInputError(
            f"`weights` has {len(given)} entries but there are {len(features)} features; give one "
            f"for each of {listing(features)}."
        )
    if not any(given):
        raise InvalidInputError("`weights` are all 0; at least one must be positive.")
    least, most = _WEIGHT_RANGE
    for weight in given:
        if weight and not least <= weight <= most:
            raise InvalidInputError(
                f"`weights` has {weight:g}; use 0, or a number from {least:g} to {most:g}."
            )
    return np.array(given, np.float64)
