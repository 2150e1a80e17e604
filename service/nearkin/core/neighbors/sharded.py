"""The index of a sharded table. Each batch of queries goes to every shard, and results are merged.

The server fits the metric to the whole table. Workers run `search_shard` with that metric.
"""

from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.cache import Cache
from nearkin.core.features.encoding import Encoding, digest
from nearkin.core.features.metric import Metric, MetricSpec, fit_metric
from nearkin.core.neighbors.cost import search_seconds
from nearkin.core.neighbors.exact import overflow
from nearkin.core.neighbors.local import build_local_index
from nearkin.core.neighbors.merge import compact, join_queries, merge
from nearkin.core.neighbors.result import LISTED_TIES, Neighbors, Visit
from nearkin.core.neighbors.rows import IndexedRows
from nearkin.core.table.filters import RowFilter
from nearkin.core.table.schema import Task
from nearkin.core.table.segment import Segment
from nearkin.core.table.shard import Shard
from nearkin.core.table.table import Table
from nearkin.core.table.weights import WeightColumn
from nearkin.core.work import Work

# Batches are small, because every shard gets a copy and a running call cannot be cancelled.
_BATCH_QUERY_BYTES, _CALL_SECONDS = 2**22, 4
_BATCH_RESULT_BYTES, _ENTRY_BYTES = 2**28, 48
# The next batch keeps the workers busy while this one is gathered and merged.
_BATCHES_AT_ONCE = 2


class Fit(NamedTuple):
    """What the server fitted to the whole table. A worker receives it once for each shard."""

    encoding: Encoding
    metric: Metric
    task: Task

    def fingerprint(self) -> bytes:
        """Return a hash of the fitted values, which is the same on every server."""
        encoding = self.encoding
        arrays = map(np.asarray, (*self.metric, *vars(encoding.summary).values()))
        fitted = encoding.fingerprint(np.ones(encoding.schema.width, np.bool_))
        return digest(fitted, ascii(self.task).encode(), *arrays)


class ShardedIndex:
    """An `Index` of rows that workers hold."""

    def __init__(self, table: Table, encoding: Encoding, spec: MetricSpec, cache: Cache) -> None:
        self.metric, self._metric_spec = fit_metric(spec, encoding, table, cache), spec
        self._shards, self._starts, self._cache = table.shards, table.starts, cache
        self._fit = Fit(encoding, self.metric, table.task)
        self._fingerprint = self._fit.fingerprint()
        self._is_sent = False
        self._weights: WeightColumn | None = None

    @property
    def nbytes(self) -> int:
        return self.metric.matrix.nbytes + 256 * self._fit.encoding.width

    def weighted(self, column: WeightColumn) -> "ShardedIndex":
        index = copy(self)
        index._weights = column
        return index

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
            with self._cache.reserve(per_query * len(own), "Merging the shards' neighbors"):
                found, *later = self._search_shards(own, k, own_where, work)
                for part, part_start in zip(later, self._starts[1:-1], strict=True):
                    found = merge(found, part, part_start, n_classes, k)
            if found.distances.max(initial=0) == np.inf:
                raise overflow()
            visit(np.arange(start, start + len(own)), found)

        replace(work, threads=_BATCHES_AT_ONCE).map(run_batch, range(0, len(queries), size))

    def _search_shards(
        self, queries: Floats, k: int, where: RowFilter | None, work: Work
    ) -> list[Neighbors]:
        """Search every shard. A fit can take megabytes, so it is resent only where it is needed."""
        found: dict[Shard, Neighbors] = {}
        waiting, fit = self._shards, None if self._is_sent else self._fit
        while waiting:
            arguments = (
                self._metric_spec.key,
                self._fingerprint,
                fit,
                queries,
                k,
                where,
                self._weights,
                self._cache,
            )
            parts = waiting[0].executor.run(search_shard, [(s, arguments) for s in waiting], work)
            found |= {shard: part for shard, part in zip(waiting, parts, strict=True) if part}
            waiting, fit = [shard for shard in waiting if shard not in found], self._fit
        self._is_sent = True
        return [found[shard] for shard in self._shards]

    def _batch_size(self, k: int, bytes_per_query: int) -> int:
        width, largest = self._fit.encoding.width, max(map(len, self._shards))
        seconds = search_seconds(1000, largest, width, self._metric_spec, k) / 1000
        room = min(_BATCH_RESULT_BYTES, self._cache.budget // 16)
        sizes = (
            _BATCH_QUERY_BYTES // (8 * width),
            room // bytes_per_query,
            _CALL_SECONDS // seconds,
        )
        return max(1, int(min(sizes)))


def search_shard(
    segment: Segment,
    key: bytes,
    fingerprint: bytes,
    fit: Fit | None,
    queries: Floats,
    k: int,
    where: RowFilter | None,
    weights: WeightColumn | None,
    cache: Cache,
) -> Neighbors | None:
    """Return the neighbors within the shard, or None if the caller must send the `fit`."""
    index: IndexedRows | None = cache.peek(segment, key, fingerprint)
    if index is None:
        if fit is None:
            return None
        index = cache.get(segment, key, lambda: _index_shard(segment, fit, cache), fingerprint)
    index, queries = replace(index, segments=(segment,)), np.require(queries, None, ["C", "W"])
    index = index.weighted(weights) if weights else index
    parts: list[tuple[Ints, Neighbors]] = []

    def visit(rows: Ints, neighbors: Neighbors) -> None:
        parts.append((rows, compact(neighbors)))

    index.search(queries, min(k, len(segment)), Work(), visit, where)
    return join_queries(parts, len(queries))


def _index_shard(segment: Segment, fit: Fit, cache: Cache) -> IndexedRows:
    table = Table(segment.schema, (segment,), segment.last + 1, lineage=segment)
    # The segment owns this value in the cache, so the value must not refer to the segment.
    return replace(build_local_index(table, *fit, cache), segments=(), is_shard=True)
