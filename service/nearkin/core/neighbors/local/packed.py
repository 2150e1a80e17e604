"""Rows as the prefilters scan them: their frame, and the packs that are built on first use."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from nearkin.core.arrays import Floats, Singles
from nearkin.core.features.metric import (
    COSINE,
    EPSILON,
    QUADRATIC,
    product_error,
)
from nearkin.core.neighbors.local.rows import IndexedRows
from nearkin.core.neighbors.prefilter.bounds import Prefilter, make_prefilter
from nearkin.core.neighbors.prefilter.frame import (
    Frame,
    centered,
    log_scale_range,
)
from nearkin.core.neighbors.prefilter.pack import Pack, layout_of, pack_rows
from nearkin.core.neighbors.simd.steps import AXES, DOT
from nearkin.core.table.ordering import Ordering, ranks_of
from nearkin.core.work import Work


@dataclass
class FilterStats:
    """A moving average of the share of rows that searches had to scan. It affects only speed."""

    scanned_share: float = 1.0


@dataclass(frozen=True, eq=False)
class PackedRows(IndexedRows):
    """`prefilters` runs from the cheapest to the most precise. AXES may later come before them."""

    frame: Frame
    prefilters: tuple[Prefilter, ...]
    filter_stats: FilterStats = field(default_factory=FilterStats)

    @cached_property
    def _fingerprints(self) -> list[bytes]:
        return [self.encoding.fingerprint(segment.has_missing) for segment in self.segments]

    def usable_prefilters(self) -> tuple[Prefilter, ...]:
        has_axes = self.frame.axes_use.is_ready and self.metric.p == 2
        return (self._along_axes, *self.prefilters) if has_axes else self.prefilters

    @cached_property
    def _along_axes(self) -> Prefilter:
        scales = log_scale_range(self.frame, self.metric)
        return make_prefilter(AXES, self.metric, self.frame, *scales)

    def points(self) -> list[Floats | Singles]:
        own = zip(self.segments, self._fingerprints, strict=False)
        return [self.encoding.points_of(segment, self.cache, known) for segment, known in own]

    def packs(self, step: int, points: list[Floats | Singles], work: Work) -> list[Pack]:
        """Return each segment's pack for the prefilter `step`, building any that are not cached."""
        packs = self.cached_packs(step)
        if all(packs):
            return packs
        work, layout = work.without_progress(), layout_of(step)
        return work.map(lambda i: self.pack(layout, i, points[i], work), range(len(packs)))

    def cached_packs(self, step: int) -> list[Pack]:
        """Like `packs`, with None for each that would have to be built."""
        return [
            self.cache.peek((segment, self.frame), (layout_of(step), None), fingerprint)
            for segment, fingerprint in zip(self.segments, self._fingerprints, strict=True)
        ]

    def drop_packs(self, step: int) -> None:
        for segment in self.segments:
            self.cache.discard((segment, self.frame), (layout_of(step), None))

    def pack(
        self,
        layout: int,
        i: int,
        points: Floats | Singles,
        work: Work,
        groups: Ordering | None = None,
    ) -> Pack:
        """Return a pack of segment i. Its tree first separates the values of a `groups` column."""
        segment = self.segments[i]

        def build() -> Pack:
            # Sorting holds the packed rows twice, and a few numbers for each row.
            n_bytes = len(points) * ((8 if layout == DOT else 3) * self.frame.width + 40)
            self.cache.require(n_bytes, f"Indexing {len(points):,} rows")
            ranks = ranks_of(segment, groups, self.cache).ranks if groups else None
            return pack_rows(self.frame, layout, points, ranks, work)

        return self.cache.get((segment, self.frame), (layout, groups), build, self._fingerprints[i])

    def projection_error(self, queries: Floats) -> Floats:
        """Bound, for each query, how much rounding in the projection can lengthen a distance."""
        if self.metric.kind == COSINE:
            return np.full(len(queries), (self.encoding.width + 8) * EPSILON)
        if self.metric.kind != QUADRATIC:
            return np.zeros(len(queries))
        # The frame multiplies each point by the matrix, but the metric multiplies their difference.
        with np.errstate(all="ignore"):
            sizes = np.abs(centered(self.metric, queries)).sum(axis=1) + self._extent
            projection_error = sizes * self._quadratic_error
        return np.where(sizes * np.abs(self.metric.matrix).max() < 1e300, projection_error, np.inf)

    @cached_property
    def _extent(self) -> float:
        summary = self.encoding.summary
        corners = np.array([self.encoding.from_numbers(c, 0) for c in (summary.low, summary.high)])
        return float(np.abs(centered(self.metric, corners)).max(axis=0).sum())

    @cached_property
    def _quadratic_error(self) -> float:
        return self.metric.noise + 3 * product_error(self.metric)
