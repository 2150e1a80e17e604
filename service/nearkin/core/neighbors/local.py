"""The index of a table whose rows are in this process."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from nearkin.core.arrays import Floats, Singles
from nearkin.core.cache import Cache
from nearkin.core.features.encoding import Encoding, digest
from nearkin.core.features.metric import (
    COSINE,
    EPSILON,
    MINKOWSKI,
    QUADRATIC,
    Metric,
    product_error,
)
from nearkin.core.neighbors.axes import may_have_axes
from nearkin.core.neighbors.bounds import Prefilter, make_prefilter
from nearkin.core.neighbors.cpu import BYTE_PRODUCT
from nearkin.core.neighbors.every_row import is_quicker_than_waiting, search_every_row
from nearkin.core.neighbors.frame import Frame, centered, fit_frame, log_scale_range, sample_of
from nearkin.core.neighbors.pack import Pack, layout_of, pack_rows
from nearkin.core.neighbors.result import Visit
from nearkin.core.neighbors.rows import IndexedRows
from nearkin.core.neighbors.search import search
from nearkin.core.neighbors.steps import ABS, AXES, BYTES, DIFFER, DOT, MAX, POWER, SQUARE
from nearkin.core.neighbors.text import TextIndex, dense_width, suits_text_index
from nearkin.core.table.filters import RowFilter
from nearkin.core.table.ordering import Ordering, ranks_of
from nearkin.core.table.schema import Task
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.core.work import Work

# Rows are repacked once appends have changed the columns' relative scaling by this much, in log₂.
_MAX_DRIFT = 0.01
_FRAMES_KEPT = 4
# The BYTES prefilter is used only at these sizes. On smaller tables, its extra candidates cost more
# than it saves. On wider ones, its sums could overflow 32 bits.
_BYTE_WIDTHS, _LEAST_BYTE_CELLS = range(12, 16_385), 2**17


@dataclass
class FilterStats:
    """A moving average of the share of rows that searches had to scan. It affects only speed."""

    scanned_share: float = 1.0


@dataclass(frozen=True, eq=False)
class LocalIndex(IndexedRows):
    """`prefilters` runs from the cheapest to the most precise. AXES may later come before them."""

    frame: Frame
    prefilters: tuple[Prefilter, ...]
    filter_stats: FilterStats = field(default_factory=FilterStats)

    def search(
        self, queries: Floats, k: int, work: Work, visit: Visit, where: RowFilter | None = None
    ) -> None:
        if where is None and is_quicker_than_waiting(self, len(queries)):
            search_every_row(self, self.points(), queries, k, work, visit)
        else:
            search(self, queries, k, work, visit, where)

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


def _check_room(table: Table, encoding: Encoding, width: int, per_cell: int, cache: Cache) -> None:
    """Refuse a table whose points and packs would not fit the memory budget."""
    copied = filter(encoding.copies, table.local)
    encoded = sum(len(segment) * encoding.coordinate_bytes(segment) for segment in copied)
    needed = width * (per_cell * table.n_rows + encoded)
    purpose = f"Preparing {table.n_rows:,} rows of {encoding.width:,} coordinates"
    cache.check(needed, purpose, encoding.remedy)


def build_local_index(
    table: Table, encoding: Encoding, metric: Metric, task: Task, cache: Cache
) -> IndexedRows:
    """`encoding`, `metric` and `task` belong to `table`, or to a larger one that includes it."""
    is_sparse = suits_text_index(encoding, metric)
    width = dense_width(encoding) if is_sparse else encoding.width
    as_bytes = not is_sparse and BYTES in _steps(metric, width, table.n_rows)
    _check_room(table, encoding, width, 2 if as_bytes else 5, cache)
    targets = np.concatenate(table.map(Segment.targets, task))
    rows = (cache, encoding, metric, table.local, table.starts, targets, len(task.classes))
    if is_sparse:
        return TextIndex(*rows)
    frame = _find_frame(table, encoding, metric, cache)
    steps = _steps(metric, frame.width, table.n_rows)
    prefilters = tuple(
        make_prefilter(step, metric, frame, *log_scale_range(frame, metric)) for step in steps
    )
    return LocalIndex(*rows, frame, prefilters)


def _find_frame(table: Table, encoding: Encoding, metric: Metric, cache: Cache) -> Frame:
    """Reuse a recent frame that still fits the metric, and so its packs, or else fit a new one."""
    projection = (metric.center, metric.spread, metric.factor, metric.matrix)
    key = (encoding.key, metric.kind)
    fingerprint = digest(encoding.layout, *(() if metric.kind == MINKOWSKI else projection))
    kept = [cache.peek(table.lineage, (key, i), fingerprint) for i in range(_FRAMES_KEPT)]
    recent: list[Frame] = [frame for frame in kept if frame]
    for frame in recent:
        least, greatest = log_scale_range(frame, metric)
        if greatest - least <= _MAX_DRIFT and table.n_rows <= 4 * frame.n_rows:
            return frame
    points = [encoding.points_of(segment, cache) for segment in table.local]
    frame = fit_frame(metric, sample_of(points), table.n_rows)
    frame.axes_use.is_pending = may_have_axes(frame.width, table.n_rows)
    for i, newer in enumerate([frame, *recent][:_FRAMES_KEPT]):
        cache.put(table.lineage, (key, i), newer, fingerprint)
    return frame


def _steps(metric: Metric, width: int, n_rows: int) -> list[int]:
    if metric.p != 2:
        # High powers of small differences underflow in float32, and MAX is then close to the norm.
        by_largest = metric.p > (24 if width > 4 else 4)
        return [{0.0: DIFFER, 1.0: ABS}.get(metric.p, MAX if by_largest else POWER)]
    pays = BYTE_PRODUCT != "plain" and width in _BYTE_WIDTHS and width * n_rows >= _LEAST_BYTE_CELLS
    return [BYTES] * pays + [DOT] * (width > 4) + [SQUARE]
