"""The interface of a nearest-neighbor index, whether its rows are in this process or in shards."""

from typing import Protocol

from nearkin.core.arrays import Floats
from nearkin.core.cache import Cache
from nearkin.core.features.encoding import Encoding
from nearkin.core.features.metric import Metric, MetricSpec, fit_metric
from nearkin.core.neighbors.local import build_local_index
from nearkin.core.neighbors.result import Visit
from nearkin.core.neighbors.sharded import ShardedIndex
from nearkin.core.table.filters import RowFilter
from nearkin.core.table.table import Table
from nearkin.core.table.weights import WeightColumn
from nearkin.core.work import Work


class Index(Protocol):
    @property
    def metric(self) -> Metric: ...

    @property
    def nbytes(self) -> int:
        """The index's own memory. Its rows, points and packs are counted separately."""

    def weighted(self, column: WeightColumn) -> "Index":
        """Return an index of the same rows, whose neighbors have the weights in `column`."""

    def search(
        self, queries: Floats, k: int, work: Work, visit: Visit, where: RowFilter | None = None
    ) -> None:
        """Call `visit(indices of some queries, their neighbors)` until all queries are covered.

        The calls come from several threads, in no fixed order. `k` is at most the number of rows.
        Under the filter `where`, a query can have fewer than k neighbors, or none.
        """


def build_index(table: Table, encoding: Encoding, metric_spec: MetricSpec, cache: Cache) -> Index:
    """Fit the metric to `table`, and prepare the table for searching where its rows are."""
    if table.executor:
        return ShardedIndex(table, encoding, metric_spec, cache)
    metric = fit_metric(metric_spec, encoding, table, cache)
    return build_local_index(table, encoding, metric, table.task, cache)
