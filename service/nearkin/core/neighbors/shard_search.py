"""Searching one shard, on the worker that holds it, under a metric fitted to the whole table."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.cache import Cache
from nearkin.core.features.encoding import Encoding, digest
from nearkin.core.features.metric import Metric
from nearkin.core.neighbors.local import LocalIndex, build_local_index, check_room
from nearkin.core.neighbors.merge import compact, join_queries
from nearkin.core.neighbors.result import Neighbors
from nearkin.core.table.schema import Task
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.core.work import Work


class Fit(NamedTuple):
    """What the server fitted to the whole table. A worker receives it once for each shard."""

    encoding: Encoding
    metric: Metric
    task: Task

    def fingerprint(self) -> bytes:
        """Equal for equal fits, whichever server made them."""
        encoding = self.encoding
        arrays = map(np.asarray, (*self.metric, *vars(encoding.summary).values()))
        fitted = encoding.fingerprint(np.ones(encoding.schema.width, np.bool_))
        return digest(fitted, ascii(self.task).encode(), *arrays)


def _prepare(segment: Segment, fit: Fit, cache: Cache) -> LocalIndex:
    table = Table(segment.schema, (segment,), segment.last + 1, lineage=segment)
    check_room(table, fit.encoding, cache)
    # The segment owns this value in the cache, so the value must not refer to the segment.
    return replace(build_local_index(table, *fit, cache), segments=(), is_shard=True)


def search_shard(
    segment: Segment,
    key: bytes,
    fingerprint: bytes,
    fit: Fit | None,
    queries: Floats,
    k: int,
    cache: Cache,
) -> Neighbors | None:
    """Return the neighbors within the shard, or None if the caller must send the `fit`."""
    index: LocalIndex | None = cache.peek(segment, key, fingerprint)
    if index is None:
        if fit is None:
            return None
        index = cache.get(segment, key, lambda: _prepare(segment, fit, cache), fingerprint)
    index, queries = replace(index, segments=(segment,)), np.require(queries, None, ["C", "W"])
    parts: list[tuple[Ints, Neighbors]] = []

    def visit(rows: Ints, neighbors: Neighbors) -> None:
        parts.append((rows, compact(neighbors)))

    index.search(queries, min(k, len(segment)), Work(), visit)
    return join_queries(parts, len(queries))
