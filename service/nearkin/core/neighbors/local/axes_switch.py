"""Switching an index to its principal axes, once enough queries have come to repay the work.

Projecting the rows takes longer than building the rest of the index, so a first query does without.
"""

import threading

from nearkin.core.neighbors.local.filter_choice import as_single_queries
from nearkin.core.neighbors.local.packed import PackedRows
from nearkin.core.neighbors.prefilter.axes import fit_axes
from nearkin.core.neighbors.prefilter.frame import sample_of, to_frame
from nearkin.core.neighbors.simd.steps import AXES
from nearkin.core.work import Work

# Projecting the rows costs about as much as scanning them for so many single queries.
QUERIES_BEFORE_AXES = 60
_lock = threading.Lock()


def is_time_for_axes(index: PackedRows, n_queries: int) -> bool:
    use = index.frame.axes_use
    is_pending = use.is_pending and index.metric.p == 2
    return is_pending and use.n_queries + as_single_queries(n_queries) >= QUERIES_BEFORE_AXES


def switch_to_axes(index: PackedRows, work: Work) -> None:
    """Fit the axes, and pack the rows if they pay. Other searches go on as before meanwhile."""
    frame, use = index.frame, index.frame.axes_use
    with _lock:
        if not use.is_pending:
            return
        use.is_pending = False
    points = index.points()
    use.axes = fit_axes(to_frame(frame, sample_of(points), frame.width)[0], index.n_rows)
    if use.axes is None:
        return
    try:
        index.packs(AXES, points, work)
    finally:  # If this request was cancelled, the next one packs the rest.
        use.is_ready = True
    index.drop_packs(index.prefilters[0].step)
