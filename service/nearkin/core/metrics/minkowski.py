"""The Minkowski distance (Σ wᵢ|δᵢ|ᵖ)^(1/p), and its named cases."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from nearkin.core.arrays import Floats
from nearkin.core.cache import Cache
from nearkin.core.features.checks import scale_warnings
from nearkin.core.features.encoding import Encoding
from nearkin.core.features.metric import Metric
from nearkin.core.metrics.base import (
    MetricSpec,
    Parameters,
    Scaling,
    feature_weights,
    one_hot_weights,
)
from nearkin.core.table.schema import Schema
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning

_EXPONENTS = {"manhattan": 1.0, "chebyshev": math.inf, "hamming": 0.0}


def _exponent(sent: Parameters) -> float:
    return float(sent.get("p", _EXPONENTS.get(sent["type"], 2)))


@dataclass(frozen=True, eq=False)
class Minkowski(MetricSpec):
    """`weights` has one entry for each feature. With p = 0, the differences are counted."""

    p: float = 2.0
    weights: Floats | None = None

    @classmethod
    def resolve(
        cls, sent: Parameters, scaling: Scaling, schema: Schema, features: tuple[str, ...]
    ) -> Self:
        return cls(features, scaling, _exponent(sent), feature_weights(sent, features))

    @classmethod
    def level_sets(cls, sent: Parameters) -> Literal["ball", "cross"]:
        return "ball" if _exponent(sent) else "cross"

    def fit(self, encoding: Encoding, table: Table, cache: Cache) -> Metric:
        plain, p = super().fit(encoding, table, cache), self.p
        weights = plain.weights if self.weights is None else encoding.per_coordinate(self.weights)
        spread = np.where(weights > 0, plain.spread, np.inf)
        metric = plain._replace(p=float(p), spread=spread)
        if p == 0:
            return metric._replace(weights=weights * one_hot_weights(encoding) * (spread < np.inf))
        if p in (1, 2, np.inf):
            return metric._replace(factor=np.where(weights > 0, weights, 1) ** (1 / p))
        return metric._replace(weights=weights)

    def warnings(self, encoding: Encoding) -> list[ApiWarning]:
        warnings, factors = super().warnings(encoding), None
        if self.scaling != "none" or not self.p:
            return warnings
        if (weights := self.weights) is not None:
            factors = np.where(weights > 0, (weights / weights.max()) ** (1 / self.p), 0)
        return warnings + scale_warnings(encoding, factors)
