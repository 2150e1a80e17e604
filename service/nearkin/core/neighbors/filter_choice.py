"""Which filter a search starts with. This changes how long it takes, and never an answer."""

from typing import TYPE_CHECKING

from nearkin.core.neighbors.bounds import Prefilter
from nearkin.core.neighbors.cpu import BYTE_PRODUCT, LANES
from nearkin.core.neighbors.steps import BYTES

if TYPE_CHECKING:
    from nearkin.core.neighbors.local import LocalIndex

# A batch reuses each panel and is bound by arithmetic. Fewer queries than this wait on memory.
BATCH = 4
# What a tier that has been given up earns for each query, until it is tried again.
_PARDON = 2e-5


def choose_prefilter(index: "LocalIndex", n_queries: int) -> Prefilter:
    merit = index.frame.merit
    for prefilter in index.prefilters[:-1]:
        key = (prefilter.step, n_queries >= BATCH)
        if merit.get(key, 0) >= 0:
            return prefilter
        merit[key] += _PARDON * n_queries
    return index.prefilters[-1]


def is_untried(index: "LocalIndex", prefilter: Prefilter) -> bool:
    return prefilter is not index.prefilters[-1] and (prefilter.step, True) not in index.frame.merit


def record_search(
    index: "LocalIndex",
    prefilter: Prefilter,
    n_queries: int,
    n_pairs: int,
    n_extra: int,
    n_failed: int,
) -> None:
    """Note the share of the next tier's time that `prefilter` has just saved, or lost.

    It summed `n_pairs` pairs, passed `n_extra` rows beyond k, and left `n_failed` queries unproven.
    """
    index.habits.scanned_share += (
        n_pairs / (n_queries * index.n_rows) - index.habits.scanned_share
    ) / 4
    if prefilter is index.prefilters[-1]:
        return
    is_batch, width = n_queries >= BATCH, index.frame.width
    # Rough cycles for one pair in float32, and for settling one row.
    scan, settle = width / (2 * LANES if is_batch else 2), 200 + 2 * index.encoding.width
    if prefilter.step == BYTES:
        saving = 0.7 if BYTE_PRODUCT == "vnni" or not is_batch else 0.35
    else:
        saving = 0.5 if is_batch else 0.2
    outcome = saving - n_extra * settle / max(n_pairs * scan, 1) - 2 * n_failed / n_queries
    key, trust = (prefilter.step, is_batch), min(1.0, n_queries / 12)
    previous = index.frame.merit.get(key, saving)
    index.frame.merit[key] = previous + trust * (max(outcome, -1) - previous)
