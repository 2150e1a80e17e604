"""Searching a table of shards: rounds of queries go to all, and their neighbors are merged."""

from dataclasses import replace

import numpy as np

from nearkin.core.arrays import Floats
from nearkin.core.cache import Cache
from nearkin.core.features.encoding import Encoding
from nearkin.core.features.metric import MetricSpec, fit_metric
from nearkin.core.neighbors.cost import search_seconds
from nearkin.core.neighbors.exact import overflow
from nearkin.core.neighbors.merge import merge
from nearkin.core.neighbors.result import LISTED_TIES, Neighbors
from nearkin.core.neighbors.search import Visit
from nearkin.core.neighbors.shard_search import Fit, search_shard
from nearkin.core.table.shard import Shard
from nearkin.core.table.table import Table
from nearkin.core.work import Work

# A round sends its queries once for each shard, and a call under way cannot be cancelled.
_ROUND_QUERY_BYTES, _CALL_SECONDS = 2**22, 4
_ROUND_RESULT_BYTES, _ENTRY_BYTES = 2**28, 32
# The next round keeps the host busy while this one is gathered and merged.
_ROUNDS_AT_ONCE = 2


class ShardedIndex:
    """An `Index` of rows that workers hold."""

    def __init__(self, table: Table, encoding: Encoding, spec: MetricSpec, cache: Cache) -> None:
        self.metric, self._metric_spec = fit_metric(spec, encoding, table, cache), spec
        self._shards, self._starts, self._cache = table.shards, table.starts, cache
        self._fit = Fit(encoding, self.metric, table.task)
        self._fingerprint = self._fit.fingerprint()
        self._is_sent = False

    @property
    def nbytes(self) -> int:
        return self.metric.matrix.nbytes + 256 * self._fit.encoding.width

    def search(self, queries: Floats, k: int, work: Work, visit: Visit) -> None:
        """Queries are visited only once every shard has answered for them."""
        n_classes = len(self._fit.task.classes)
        per_query = _ENTRY_BYTES * max(k, LISTED_TIES) * (len(self._shards) + 2)
        size = self._round_size(k, per_query)

        def run_round(start: int) -> None:
            own = queries[start : start + size]
            with self._cache.reserve(per_query * len(own), "Merging the shards' neighbors"):
                found, *later = self._ask(own, k, work)
                for part, part_start in zip(later, self._starts[1:-1], strict=True):
                    found = merge(found, part, part_start, n_classes, k)
            if found.distances.max() == np.inf:
                raise overflow()
            visit(np.arange(start, start + len(own)), found)

        replace(work, threads=_ROUNDS_AT_ONCE).map(run_round, range(0, len(queries), size))

    def _ask(self, queries: Floats, k: int, work: Work) -> list[Neighbors]:
        """A fit can take megabytes, so after the first round only a shard that lacks it gets it."""
        found: dict[Shard, Neighbors] = {}
        waiting, fit = self._shards, None if self._is_sent else self._fit
        while waiting:
            arguments = (self._metric_spec.key, self._fingerprint, fit, queries, k, self._cache)
            parts = waiting[0].executor.run(search_shard, [(s, arguments) for s in waiting], work)
            found |= {shard: part for shard, part in zip(waiting, parts, strict=True) if part}
            waiting, fit = [shard for shard in waiting if shard not in found], self._fit
        self._is_sent = True
        return [found[shard] for shard in self._shards]

    def _round_size(self, k: int, bytes_a_query: int) -> int:
        width, largest = self._fit.encoding.width, max(map(len, self._shards))
        seconds = search_seconds(1000, largest, width, self._metric_spec, k) / 1000
        room = min(_ROUND_RESULT_BYTES, self._cache.budget // 16)
        sizes = (_ROUND_QUERY_BYTES // (8 * width), room // bytes_a_query, _CALL_SECONDS // seconds)
        return max(1, int(min(sizes)))
