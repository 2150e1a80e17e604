"""The index of a sharded table. Each batch of queries goes to every shard, and results are merged.

The server fits the metric to the whole table. Workers run `search_shards` with that metric.
"""

from copy import copy
from dataclasses import replace
from functools import partial, reduce
from typing import cast

import numpy as np

from nearkin.core.arrays import Floats
from nearkin.core.cache import Cache
from nearkin.core.features.encoding import Encoding
from nearkin.core.features.metric import Metric
from nearkin.core.neighbors.cost import search_seconds
from nearkin.core.neighbors.exact import overflow
from nearkin.core.neighbors.result import LISTED_TIES, Neighbors, Visit
from nearkin.core.neighbors.shards.merge import merge
from nearkin.core.neighbors.shards.shard_search import (
    Fit,
    ShardSearch,
    WorkerExecutor,
    search_shards,
)
from nearkin.core.neighbors.shards.sharing import SharedRounds
from nearkin.core.table.filters import RowFilter
from nearkin.core.table.table import Table
from nearkin.core.table.weights import RowWeights
from nearkin.core.work import Work

# Batches are small, because every worker gets a copy and a running call cannot be cancelled.
_BATCH_QUERY_BYTES, _CALL_SECONDS = 2**22, 4
_BATCH_RESULT_BYTES, _ENTRY_BYTES = 2**28, 48
# The next batch keeps the workers busy while this one is gathered and merged.
_BATCHES_AT_ONCE = 2
# A larger search gains little from sharing a round, and would hold up the small ones.
_MAX_SHARING_QUERIES = 32


class ShardedIndex:
    """An `Index` of rows that workers hold."""

    def __init__(
        self, table: Table, encoding: Encoding, metric: Metric, key: bytes, cache: Cache
    ) -> None:
        self.metric, self._key = metric, key
        self._shards, self._starts, self._cache = table.shards, table.starts, cache
        self._fit = Fit(encoding, self.metric, table.task)
        self._fingerprint = self._fit.fingerprint()
        self._executor = cast(WorkerExecutor, table.executor)
        self._is_sent, self._rounds = False, SharedRounds()
        self._weights: RowWeights | None = None

    @property
    def nbytes(self) -> int:
        return self.metric.matrix.nbytes + 256 * self._fit.encoding.width

    def weighted(self, column: RowWeights) -> "ShardedIndex":
        index = copy(self)
        index._weights = column
        return index

    def seconds(self, n_queries: int, k: int) -> float:
        return search_seconds(n_queries, self._starts[-1], self.metric, k)

    def search_few(self, queries: Floats, k: int) -> None:
        """Workers can keep any search waiting."""

    def search(
        self, queries: Floats, k: int, work: Work, visit: Visit, where: RowFilter | None = None
    ) -> None:
        """Queries are visited only once every shard has answered for them."""
        n_classes = len(self._fit.task.classes)
        # Where many rows tie, a query also has a tally for each class.
        per_query = _ENTRY_BYTES * (max(k, LISTED_TIES) + n_classes) * (len(self._shards) + 2)
        size = self._batch_size(k, per_query)

        def run_batch(start: int) -> None:
            own, own_where = (
                queries[start : start + size],
                where and where.take(slice(start, start + size)),
            )
            run_round = partial(self._search_shards, k=k, where=own_where, work=work)
            with self._cache.reserve(per_query * len(own), "Merging the shards' neighbors"):
                if len(queries) <= min(size, _MAX_SHARING_QUERIES) and not (
                    where and where.varying
                ):
                    key = k, self._weights, where and where.key
                    found = self._rounds.search(key, own, size, run_round, work)
                else:
                    found = run_round(own)
            if found.distances.max(initial=0) == np.inf:
                raise overflow()
            visit(np.arange(start, start + len(own)), found)

        replace(work, threads=_BATCHES_AT_ONCE).map(run_batch, range(0, len(queries), size))

    def _search_shards(
        self, queries: Floats, k: int, where: RowFilter | None, work: Work
    ) -> Neighbors:
        """Search every shard. A fit can take megabytes, so it is resent only where it is needed."""
        n_classes, found = len(self._fit.task.classes), list[Neighbors]()
        waiting = dict(zip(self._starts, self._shards, strict=False))
        fitted = self._key, self._fingerprint, self._fit.encoding.width, n_classes
        fit = None if self._is_sent else self._fit
        while waiting:
            search = ShardSearch(*fitted, fit, queries, k, where, self._weights, self._cache)
            calls = [(shard, (start, len(shard))) for start, shard in waiting.items()]
            replies = self._executor.run_by_worker(partial(search_shards, search), calls, work)
            for part, searched in filter(None, replies):
                found.append(part)
                for start in searched:
                    del waiting[start]
            fit = self._fit
        self._is_sent = True
        return reduce(partial(merge, n_classes=n_classes, k=k), found)

    def _batch_size(self, k: int, bytes_per_query: int) -> int:
        width, largest = self._fit.encoding.width, max(map(len, self._shards))
        rows_per_thread = max(largest, self._starts[-1] // max(self._executor.threads, 1))
        seconds = search_seconds(1000, rows_per_thread, self.metric, k) / 1000
        room = min(_BATCH_RESULT_BYTES, self._cache.budget // 16)
        sizes = (
            _BATCH_QUERY_BYTES // (8 * width),
            room // bytes_per_query,
            _CALL_SECONDS // seconds,
        )
        return max(1, int(min(sizes)))
