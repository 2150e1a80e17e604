"""Searching one shard, where it lives, under a metric that was fitted to the whole table."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.cache import Cache
from nearkin.core.features.encoding import Encoding, digest
from nearkin.core.features.metric import Metric, MetricSpec
from nearkin.core.neighbors.index import Index, build_index, check_room
from nearkin.core.neighbors.merge import compact, join_queries
from nearkin.core.neighbors.result import Neighbors
from nearkin.core.neighbors.search import search
from nearkin.core.table.schema import Label
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.core.work import Work


class Fit(NamedTuple):
    encoding: Encoding
    metric: Metric
    classes: tuple[Label, ...] | None


class Tag(NamedTuple):
    """Stands for a fit that a shard has had. Equal for equal fits, whichever server made them."""

    key: Hashable
    fingerprint: bytes


def tag_of(fit: Fit, metric_spec: MetricSpec) -> Tag:
    encoding = fit.encoding
    figures = (*fit.metric, *vars(encoding.summary).values(), *encoding.idf.values())
    fingerprint = digest(encoding.layout, ascii(fit.classes).encode(), *map(np.asarray, figures))
    return Tag(("index", encoding.names, metric_spec.key), fingerprint)


@dataclass(frozen=True, eq=False)
class _Kept:
    """An index without its segment, which it would otherwise keep in the cache for good."""

    index: Index

    @property
    def nbytes(self) -> int:
        index = self.index
        return index.targets.nbytes + index.metric.matrix.nbytes + 256 * index.encoding.width


def _prepare(segment: Segment, fit: Fit, cache: Cache) -> _Kept:
    table = Table(segment.schema, (segment,), segment.last + 1, lineage=segment)
    check_room(table, fit.encoding, cache)
    index = build_index(table, fit.encoding, fit.metric, cache)
    targets, n_classes = segment.targets(fit.classes), len(fit.classes or ())
    return _Kept(replace(index, segments=(), targets=targets, n_classes=n_classes, is_shard=True))


def search_shard(
    segment: Segment, tag: Tag, fit: Fit | None, queries: Floats, k: int, cache: Cache
) -> Neighbors | None:
    """Return the neighbors within the shard, or None if it needs the `fit` to be sent."""
    kept: _Kept | None = cache.peek(segment, tag.key, tag.fingerprint)
    if kept is None:
        if fit is None:
            return None
        kept = cache.get(segment, tag.key, lambda: _prepare(segment, fit, cache), tag.fingerprint)
    index, queries = replace(kept.index, segments=(segment,)), np.require(queries, None, ["C", "W"])
    parts: list[tuple[Ints, Neighbors]] = []

    def visit(rows: Ints, neighbors: Neighbors) -> None:
        parts.append((rows, compact(neighbors)))

    search(index, queries, min(k, len(segment)), Work(), visit)
    return join_queries(parts, len(queries))
