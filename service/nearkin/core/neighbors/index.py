"""The interface of a nearest-neighbor index, whether its rows are in this process or in shards."""

from typing import Protocol

from nearkin.core.arrays import Floats
from nearkin.core.cache import Cache
from nearkin.core.features.encoding import Encoding
from nearkin.core.features.metric import Metric
from nearkin.core.neighbors.local.dense import build_local_index
from nearkin.core.neighbors.result import Neighbors, Visit
from nearkin.core.neighbors.shards.sharded import ShardedIndex
from nearkin.core.table.filters import RowFilter
from nearkin.core.table.table import Table
from nearkin.core.table.weights import RowWeights
from nearkin.core.work import Work


class Index(Protocol):
    @property
    def metric(self) -> Metric: ...

    @property
    def nbytes(self) -> int:
        """The index's own memory. Its rows, points and packs are counted separately."""

    def weighted(self, column: RowWeights) -> "Index":
        """Return an index of the same rows, whose neighbors have the weights in `column`."""

    def seconds(self, n_queries: int, k: int) -> float:
        """Estimate the time of a search on one core."""

    def search_few(self, queries: Floats, k: int) -> Neighbors | None:
        """Return the neighbors of a few queries, if that is sure to take about `seconds`."""

    def search(
        self, queries: Floats, k: int, work: Work, visit: Visit, where: RowFilter | None = None
    ) -> None:
        """Call `visit(indices of some queries, their neighbors)` until all queries are covered.

        The calls come from several threads, in no fixed order. `k` is at most the number of rows.
        Under the filter `where`, a query can have fewer than k neighbors, or none.
        """


class Fittable(Protocol):
    """A metric before it is fitted, as `core/metrics` has them."""

    @property
    def key(self) -> bytes: ...

    def fit(self, encoding: Encoding, table: Table, cache: Cache) -> Metric: ...


def build_index(table: Table, encoding: Encoding, metric_spec: Fittable, cache: Cache) -> Index:
    """Fit the metric to `table`, and prepare the table for searching where its rows are."""
    metric = metric_spec.fit(encoding, table, cache)
    if table.executor:
        return ShardedIndex(table, encoding, metric, metric_spec.key, cache)
    return build_local_index(table, encoding, metric, table.task, cache)
