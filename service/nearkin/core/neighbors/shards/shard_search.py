"""A worker's part of a sharded search: it searches the shards that it holds, and merges them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.cache import Cache
from nearkin.core.features.encoding import Encoding, digest
from nearkin.core.features.metric import Metric
from nearkin.core.neighbors.local.dense import build_local_index
from nearkin.core.neighbors.local.rows import IndexedRows
from nearkin.core.neighbors.result import TALLY, Neighbors
from nearkin.core.neighbors.shards.merge import compact, join_queries, merge
from nearkin.core.table.filters import RowFilter
from nearkin.core.table.schema import Task
from nearkin.core.table.segment import Segment
from nearkin.core.table.shard import Arguments, Shard, ShardExecutor
from nearkin.core.table.table import Table
from nearkin.core.table.weights import RowWeights
from nearkin.core.work import Work

R = TypeVar("R")

# Starting a search costs as much as scanning a small shard, so small shards share an index of up
# to this many coordinates. One index of all shards would need them all in memory at once.
GROUP_CELLS = 2**23


class HeldShard(Protocol):
    @property
    def arguments(self) -> Arguments: ...

    def segment(self) -> Segment:
        """Return its rows. The worker may have to read them back from its disk."""


class WorkerExecutor(ShardExecutor, Protocol):
    def run_by_worker(
        self,
        function: Callable[[Sequence[HeldShard], Work], R],
        calls: Sequence[tuple[Shard, Arguments]],
        work: Work,
    ) -> list[R]:
        """Return each worker's `function(its share of the calls, in order; its threads)`."""


class Fit(NamedTuple):
    """What the server fitted to the whole table. It is sent only until the workers have it."""

    encoding: Encoding
    metric: Metric
    task: Task

    def fingerprint(self) -> bytes:
        """Return a hash of the fitted values, which is the same on every server."""
        encoding = self.encoding
        arrays = map(np.asarray, (*self.metric, *vars(encoding.summary).values()))
        fitted = encoding.fingerprint(np.ones(encoding.schema.width, np.bool_))
        return digest(fitted, ascii(self.task).encode(), *arrays)


class ShardSearch(NamedTuple):
    """What every worker gets. `key` and `fingerprint` name the `fit` in a worker's cache."""

    key: bytes
    fingerprint: bytes
    width: int
    n_classes: int
    fit: Fit | None
    queries: Floats
    k: int
    where: RowFilter | None
    weights: RowWeights | None
    cache: Cache


def search_shards(
    search: ShardSearch, shards: Sequence[HeldShard], work: Work
) -> tuple[Neighbors, list[int]] | None:
    """Return the neighbors among the shards, and the first positions of those that were searched.

    A shard's arguments are its first position in the table and its length. Without `search.fit`,
    shards that have no index are left out. If that is all of them, return None.
    """
    groups = _groups(shards, GROUP_CELLS // search.width)
    threads = work if len(groups) == 1 else Work()
    parts = work.map(partial(_search_group, search, threads), groups)
    searched = [shard for part, group in zip(parts, groups, strict=True) if part for shard in group]
    if not searched:
        return None
    found = reduce(partial(merge, n_classes=search.n_classes, k=search.k), filter(None, parts))
    return found, [shard.arguments[0] for shard in searched]


def _groups(shards: Sequence[HeldShard], max_rows: int) -> list[list[HeldShard]]:
    groups: list[list[HeldShard]] = []
    room = 0
    for shard in shards:
        if (n_rows := shard.arguments[1]) > room:
            groups.append([])
            room = max_rows
        groups[-1].append(shard)
        room -= n_rows
    return groups


def _search_group(search: ShardSearch, work: Work, group: list[HeldShard]) -> Neighbors | None:
    segments, cache, fit = tuple(shard.segment() for shard in group), search.cache, search.fit
    index: IndexedRows | None = cache.peek(segments, search.key, search.fingerprint)
    if index is None:
        if fit is None:
            return None
        build = partial(_build_index, segments, fit, cache)
        index = cache.get(segments, search.key, build, search.fingerprint)
    index, queries = replace(index, segments=segments), np.require(search.queries, None, ["C", "W"])
    index = index.weighted(search.weights) if search.weights else index
    parts: list[tuple[Ints, Neighbors]] = []

    def visit(rows: Ints, neighbors: Neighbors) -> None:
        parts.append((rows, compact(neighbors)))

    index.search(queries, min(search.k, index.n_rows), work, visit, search.where)
    found, starts = join_queries(parts, len(queries)), np.array(index.starts[:-1])
    # From positions in the group to positions in the table.
    shifts = np.array([shard.arguments[0] for shard in group]) - starts
    positions = found.positions + shifts[starts.searchsorted(found.positions, "right") - 1]
    return found._replace(positions=np.minimum(positions, TALLY))


def _build_index(segments: tuple[Segment, ...], fit: Fit, cache: Cache) -> IndexedRows:
    table = Table(segments[0].schema, segments, segments[-1].last + 1, lineage=segments[0])
    # The segments own this value in the cache, so the value must not refer to them.
    return replace(build_local_index(table, *fit, cache), segments=(), is_shard=True)
