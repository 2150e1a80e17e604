"""What a search under a filter scans: packs that leave out, or mark, the rows that do not match."""

import numpy as np

from nearkin.core.arrays import Floats, Ints, Singles
from nearkin.core.neighbors.local.packed import PackedRows
from nearkin.core.neighbors.prefilter.pack import Pack, arrange
from nearkin.core.neighbors.prefilter.subset import gather_rows, panel_masks
from nearkin.core.table.filters import RowFilter
from nearkin.core.work import Work

# Copying the matching rows costs about one full scan, so it is done for a batch of this many
# queries if at most half of the rows match. For fewer queries, at most an eighth may match.
_BATCH = 32
# Once this many queries have asked for rows equal to their own cell in one column, the rows get a
# tree that separates that column's values. Scanning for so many costs about as much as building it.
QUERIES_BEFORE_GROUPING = 2000


class FilteredRows:
    """`ranges` has `RowFilter.ranges` for each segment."""

    def __init__(self, index: PackedRows, where: RowFilter, n_queries: int) -> None:
        self._index, self._where, self._is_batch = index, where, n_queries >= _BATCH
        self.ranges = [where.ranges(segment, index.cache) for segment in index.segments]
        self._grouped = next((c for c, v in enumerate(where.varying) if v.operator == "eq"), None)
        if self._grouped is not None:
            asked, name = (
                index.frame.queries_by_column,
                where.varying[self._grouped].ordering.column,
            )
            asked[name] += n_queries
            self._grouped = self._grouped if asked[name] >= QUERIES_BEFORE_GROUPING else None

    def with_groups(self, sketches: Singles, i: int, queries: Ints | slice) -> Singles:
        """Return the `sketches` of some `queries` as the tree of segment i needs them."""
        if self._grouped is None:
            return sketches
        return np.column_stack([self.ranges[i][queries, self._grouped, 0], sketches])

    def pack(self, layout: int, i: int, points: Floats | Singles, work: Work) -> Pack:
        index, where = self._index, self._where
        segment, cache = index.segments[i], index.cache
        groups = None if self._grouped is None else where.varying[self._grouped].ordering
        pack = index.pack(layout, i, points, work, groups)
        # All that is cached here depends on the order of the rows, so their tree owns it.
        order, columns = pack.tree.order, tuple(condition.ordering for condition in where.varying)
        if columns:
            ranks = cache.get(
                order, columns, lambda: arrange(where.ranks(segment, cache), pack.tree)
            )
            pack = pack._replace(ranks=ranks)
        if not where.fixed:
            return pack
        masks = cache.get(
            order, where.key, lambda: panel_masks(order, where.matches(segment, cache))
        )
        pack, count = pack._replace(masks=masks), int(np.bitwise_count(masks.view(np.uint64)).sum())
        key = where.key, columns
        if count > len(segment) // (2 if self._is_batch else 8):
            return cache.peek(order, key) or pack

        def gather() -> Pack:
            with cache.reserve(pack.panels.nbytes * count // len(segment), "Filtering the rows"):
                return gather_rows(pack)

        return cache.get(order, key, gather)
