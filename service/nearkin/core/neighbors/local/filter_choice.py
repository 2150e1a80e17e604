"""Choosing a prefilter from how well each did in recent searches. This affects only speed."""

from nearkin.core.neighbors.local.packed import PackedRows
from nearkin.core.neighbors.prefilter.axes import scan_cycles
from nearkin.core.neighbors.prefilter.bounds import Prefilter
from nearkin.core.neighbors.simd.cpu import BYTE_CYCLES, BYTE_PRODUCT, LANES
from nearkin.core.neighbors.simd.steps import AXES, BYTES

# With this many queries, a scan is limited by arithmetic. With fewer, it is limited by memory.
BATCH = 4
# A disabled prefilter regains this much score per query, so that it is retried later.
_RECOVERY = 2e-5


def as_single_queries(n_queries: int) -> float:
    """Return how many single queries take as long as these. A batch shares its reading of rows."""
    return max(1, n_queries / 32)


def choose_prefilter(index: PackedRows, n_queries: int, has_where: bool = False) -> Prefilter:
    """Return the cheapest prefilter whose score is not negative, or else the most precise one.

    Batches are scored apart from single queries, and so are searches among some of the rows.
    """
    filter_scores = index.frame.filter_scores
    for prefilter in index.usable_prefilters()[:-1]:
        key = (prefilter.step, n_queries >= BATCH, has_where)
        if filter_scores.get(key, 0) >= 0:
            return prefilter
        filter_scores[key] += _RECOVERY * n_queries
    return index.prefilters[-1]


def is_untried(index: PackedRows, prefilter: Prefilter, has_where: bool) -> bool:
    return (
        prefilter is not index.prefilters[-1]
        and (prefilter.step, True, has_where) not in index.frame.filter_scores
    )


def record_search(
    index: PackedRows,
    prefilter: Prefilter,
    n_queries: int,
    n_pairs: int,
    n_measured: int,
    n_extra: int,
    n_failed: int,
    has_where: bool = False,
) -> None:
    """Update the prefilter's score: the share of time that it saves over the next prefilter.

    It compared `n_pairs` query-row pairs, measured `n_measured` of them again under AXES, kept
    `n_extra` candidates beyond k per query, and left `n_failed` queries unproven.
    """
    stats = index.filter_stats
    index.frame.axes_use.n_queries += as_single_queries(n_queries)
    if not has_where:
        stats.scanned_share += (n_pairs / (n_queries * index.n_rows) - stats.scanned_share) / 4
    if prefilter is index.prefilters[-1]:
        return
    is_batch, width = n_queries >= BATCH, index.frame.width
    # Rough CPU cycles to scan one pair in float32, and to rerank one row.
    scan, rerank = width / (2 * LANES if is_batch else 2), 200 + 2 * index.encoding.width
    cycles = max(n_pairs * scan, 1)
    if prefilter.step == AXES and (axes := index.frame.axes):
        # One query reads every row from memory, and so gains several times as much.
        as_bytes = max(axes.plain_cycles * n_queries * index.n_rows, n_pairs * width * BYTE_CYCLES)
        as_bytes *= 1 if is_batch else 8
        # The next prefilter would keep as many extra candidates, or else scan in float32.
        cycles = min(as_bytes + n_extra * rerank, as_bytes / (2 * LANES * BYTE_CYCLES)) or 1
        saving = 1 - scan_cycles(axes.matrix.shape[1], n_pairs, width, n_measured) / cycles
    elif prefilter.step == BYTES:
        saving = 0.7 if BYTE_PRODUCT == "vnni" or not is_batch else 0.35
    else:
        saving = 0.5 if is_batch else 0.2
    score = saving - n_extra * rerank / cycles - 2 * n_failed / n_queries
    key, weight = (prefilter.step, is_batch, has_where), min(1.0, n_queries / 12)
    previous = index.frame.filter_scores.get(key, max(saving, 0))
    index.frame.filter_scores[key] = previous + weight * (max(score, -1) - previous)
