"""The index of a table whose rows are in this process."""

import numpy as np

from nearkin.core.arrays import Floats
from nearkin.core.cache import Cache
from nearkin.core.features.encoding import Encoding, digest
from nearkin.core.features.metric import (
    MINKOWSKI,
    Metric,
)
from nearkin.core.neighbors.cost import search_seconds
from nearkin.core.neighbors.local.every_row import is_quicker_than_waiting, search_every_row
from nearkin.core.neighbors.local.packed import PackedRows
from nearkin.core.neighbors.local.rows import IndexedRows
from nearkin.core.neighbors.local.search import search, search_few
from nearkin.core.neighbors.local.text import TextIndex, dense_width, suits_text_index
from nearkin.core.neighbors.prefilter.axes import may_have_axes
from nearkin.core.neighbors.prefilter.bounds import make_prefilter
from nearkin.core.neighbors.prefilter.frame import Frame, fit_frame, log_scale_range, sample_of
from nearkin.core.neighbors.result import Neighbors, Visit
from nearkin.core.neighbors.simd.cpu import BYTE_PRODUCT
from nearkin.core.neighbors.simd.steps import ABS, BYTES, DIFFER, DOT, MAX, POWER, SQUARE
from nearkin.core.table.filters import RowFilter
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


class LocalIndex(PackedRows):
    def seconds(self, n_queries: int, k: int) -> float:
        axes = self.frame.axes if self.frame.axes_use.is_ready else None
        return search_seconds(n_queries, self.n_rows, self.metric, k, axes and axes.matrix.shape[1])

    def search_few(self, queries: Floats, k: int) -> Neighbors | None:
        return search_few(self, queries, k)

    def search(
        self, queries: Floats, k: int, work: Work, visit: Visit, where: RowFilter | None = None
    ) -> None:
        if where is None and is_quicker_than_waiting(self, len(queries)):
            search_every_row(self, self.points(), queries, k, work, visit)
        else:
            search(self, queries, k, work, visit, where)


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
