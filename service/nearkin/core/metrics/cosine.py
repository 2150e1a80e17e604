"""The cosine distance, 1 − cos."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from nearkin.core.arrays import Floats
from nearkin.core.cache import Cache
from nearkin.core.features.checks import scale_warnings
from nearkin.core.features.encoding import Encoding
from nearkin.core.features.metric import COSINE, Metric
from nearkin.core.metrics.base import MetricSpec, Parameters
from nearkin.core.neighbors.exact import directions
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning


@dataclass(frozen=True, eq=False)
class Cosine(MetricSpec):
    @classmethod
    def level_sets(cls, sent: Parameters) -> Literal["rays"]:
        return "rays"

    def fit(self, encoding: Encoding, table: Table, cache: Cache) -> Metric:
        return super().fit(encoding, table, cache)._replace(kind=COSINE)

    def warnings(self, encoding: Encoding) -> list[ApiWarning]:
        unlike = scale_warnings(encoding, None) if self.scaling == "none" else []
        return super().warnings(encoding) + unlike

    def terms(self, metric: Metric, query: Floats, rows: Floats) -> Floats:
        """1 − cos is half the squared distance between the unit vectors.

        The terms are NaN if just one of the two vectors is zero.
        """
        coded = metric.coded
        units = directions(np.vstack([query, rows]), metric.center, metric.spread, coded)
        is_defined = units[1:].any(axis=1, keepdims=True) == units[0].any()
        terms = (units[1:] - units[0]) ** 2
        terms[:, coded] += 2 * (rows[:, coded] != query[coded]) * units[1:, coded] * units[0, coded]
        return np.where(is_defined, terms, np.nan)
