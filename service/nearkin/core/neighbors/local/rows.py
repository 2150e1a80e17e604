"""What every index of rows in this process has, whichever way it scans them."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.cache import Cache
from nearkin.core.features.encoding import Encoding
from nearkin.core.features.metric import Metric
from nearkin.core.neighbors.cost import search_seconds
from nearkin.core.neighbors.exact import overflow
from nearkin.core.neighbors.result import Neighbors, Visit, keep_neighbors
from nearkin.core.table.filters import RowFilter
from nearkin.core.table.segment import Segment
from nearkin.core.table.weights import RowWeights
from nearkin.core.work import Work


@dataclass(frozen=True, eq=False)
class IndexedRows:
    """A small object: the large arrays live in the cache, owned by the segments.

    If `is_shard`, an overflowing distance is returned as infinity and is not an error, because
    other shards may have nearer rows. `row_weights` is empty unless the index is `weighted`.
    """

    cache: Cache
    encoding: Encoding
    metric: Metric
    segments: tuple[Segment, ...]
    starts: list[int]
    targets: Floats
    n_classes: int
    is_shard: bool = field(default=False, kw_only=True)
    row_weights: Floats = field(default_factory=lambda: np.zeros(0), kw_only=True)

    @property
    def n_rows(self) -> int:
        return self.starts[-1]

    @property
    def nbytes(self) -> int:
        arrays = self.targets, self.row_weights, self.metric.matrix
        return sum(array.nbytes for array in arrays) + 256 * self.encoding.width

    def weighted(self, column: RowWeights) -> Self:
        weights = [column.of(segment, self.cache) for segment in self.segments]
        return replace(self, row_weights=np.concatenate(weights))

    def seconds(self, n_queries: int, k: int) -> float:
        return search_seconds(n_queries, self.n_rows, self.metric, k)

    def search_few(self, queries: Floats, k: int) -> Neighbors | None:
        raise NotImplementedError

    def search(
        self, queries: Floats, k: int, work: Work, visit: Visit, where: RowFilter | None = None
    ) -> None:
        raise NotImplementedError

    def neighbors(
        self,
        offsets: Ints,
        distances: Floats,
        positions: Ints,
        bounds: Floats,
        wanted: Bools,
        k: int,
    ) -> Neighbors:
        """Return the neighbors of the `wanted` queries, from candidates that `rank` has sorted."""
        rows = self.targets, self.row_weights, self.n_classes
        kept, *entries = keep_neighbors(offsets, distances, positions, bounds, wanted, *rows, k)
        if not self.is_shard and distances[: kept[-1]].max(initial=0) == np.inf:
            raise overflow()
        return Neighbors._make(
            [kept[:-1][wanted], kept[1:][wanted], distances, positions, *entries]
        )
