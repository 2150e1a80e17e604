"""Searching a table of shards: each where it lives, under a metric fitted to them all."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.cache import Cache
from nearkin.core.features.encoding import Encoding, digest
from nearkin.core.features.metric import Metric, Recipe
from nearkin.core.neighbors.effort import search_seconds
from nearkin.core.neighbors.exact import overflow
from nearkin.core.neighbors.index import Index, build_index, check_room
from nearkin.core.neighbors.merge import compact, join_queries, merge
from nearkin.core.neighbors.result import LISTED_TIES, Neighbors
from nearkin.core.neighbors.search import Visit, search
from nearkin.core.table.schema import Label
from nearkin.core.table.segment import Segment
from nearkin.core.table.shard import Shard
from nearkin.core.table.table import Table
from nearkin.core.work import Work

# A round sends its queries once for each shard, and a call under way cannot be cancelled.
_ROUND_QUERY_BYTES, _CALL_SECONDS = 2**22, 4
_ROUND_RESULT_BYTES, _ENTRY_BYTES = 2**28, 32
# The next round keeps the host busy while this one is gathered and merged.
_ROUNDS_AT_ONCE = 2


@dataclass(frozen=True, eq=False)
class _Fit:
    """What was fitted to the whole table."""

    encoding: Encoding
    recipe: Recipe
    metric: Metric
    classes: tuple[Label, ...] | None

    @cached_property
    def stamp(self) -> bytes:
        """Equal for equal fits, whichever server made them."""
        encoding = self.encoding
        figures = (*self.metric, *vars(encoding.summary).values(), *encoding.idf.values())
        return digest(encoding.layout, *map(np.asarray, figures))


@dataclass(frozen=True, eq=False)
class Spread:
    """The counterpart of an `Index`. It holds no rows."""

    cache: Cache
    fit: _Fit
    shards: list[Shard]
    starts: list[int]

    def search(self, queries: Floats, k: int, work: Work, visit: Visit) -> None:
        """Like `search`. If a shard cannot be searched, its queries are never visited."""
        host, n_classes = self.shards[0].host, len(self.fit.classes or ())
        per_query = _ENTRY_BYTES * max(k, LISTED_TIES) * (len(self.shards) + 2)
        size = self._round_size(queries.shape[1], k, per_query)

        def run_round(start: int) -> None:
            own = queries[start : start + size]
            arguments = (self.fit, own, k, self.cache)
            with self.cache.reserve(per_query * len(own), "Merging the shards' neighbors"):
                found, *later = host.run(_search, [(s, arguments) for s in self.shards], work)
                for part, part_start in zip(later, self.starts[1:], strict=False):
                    found = merge(found, part, part_start, n_classes, k)
            if found.distances.max() == np.inf:
                raise overflow()
            visit(np.arange(start, start + len(own)), found)

        replace(work, threads=_ROUNDS_AT_ONCE).map(run_round, range(0, len(queries), size))

    def _round_size(self, width: int, k: int, bytes_a_query: int) -> int:
        seconds = search_seconds(1000, max(map(len, self.shards)), width, self.fit.recipe, k) / 1000
        room = min(_ROUND_RESULT_BYTES, self.cache.budget // 8)
        sizes = (_ROUND_QUERY_BYTES // (8 * width), room // bytes_a_query, _CALL_SECONDS // seconds)
        return max(1, int(min(sizes)))


def spread(
    table: Table, encoding: Encoding, recipe: Recipe, metric: Metric, cache: Cache
) -> Spread:
    return Spread(cache, _Fit(encoding, recipe, metric, table.classes), table.shards, table.starts)


@dataclass(frozen=True, eq=False)
class _Kept:
    """An index without its segment, which it would keep in the cache for good."""

    index: Index
    classes: tuple[Label, ...]

    @property
    def nbytes(self) -> int:
        index = self.index
        return index.targets.nbytes + index.metric.matrix.nbytes + 256 * index.encoding.width


def _search(segment: Segment, fit: _Fit, queries: Floats, k: int, cache: Cache) -> Neighbors:
    """Return the neighbors within one shard, with classes numbered as in the whole table."""

    def build() -> _Kept:
        table = Table(segment.schema, (segment,), segment.last + 1, lineage=segment)
        check_room(table, fit.encoding, cache)
        index = build_index(table, fit.encoding, fit.metric, cache)
        return _Kept(replace(index, segments=(), is_shard=True), table.classes or ())

    def visit(rows: Ints, neighbors: Neighbors) -> None:
        parts.append((rows, compact(neighbors)))

    kept = cache.get(segment, ("index", fit.encoding.names, fit.recipe.key), build, fit.stamp)
    parts: list[tuple[Ints, Neighbors]] = []
    queries = np.require(queries, np.float64, ["C", "W"])
    search(replace(kept.index, segments=(segment,)), queries, min(k, len(segment)), Work(), visit)
    found = join_queries(parts, len(queries))
    if fit.classes is None or kept.classes == fit.classes:
        return found
    place = {label: i for i, label in enumerate(fit.classes)}
    columns = np.array([place[label] for label in kept.classes], np.float64)
    return found._replace(values=columns[found.values.astype(np.int64)])
