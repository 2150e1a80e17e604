"""Which filter a search starts with. This changes how long it takes, and never an answer."""

from nearkin.core.neighbors.bounds import Tier
from nearkin.core.neighbors.index import Index
from nearkin.core.neighbors.steps import BYTES
from nearkin.core.neighbors.target import BYTE_PRODUCT, LANES

# A batch reuses each panel and is bound by arithmetic. Fewer queries than this wait on memory.
BATCH = 4
# What a tier that has been given up earns for each query, until it is tried again.
_PARDON = 2e-5


def choose_tier(index: Index, n_queries: int) -> Tier:
    merit = index.frame.merit
    for tier in index.tiers[:-1]:
        key = (tier.step, n_queries >= BATCH)
        if merit.get(key, 0) >= 0:
            return tier
        merit[key] += _PARDON * n_queries
    return index.tiers[-1]


def is_untried(index: Index, tier: Tier) -> bool:
    return tier is not index.tiers[-1] and (tier.step, True) not in index.frame.merit


def judge_tier(
    index: Index, tier: Tier, n_queries: int, n_pairs: int, n_extra: int, n_failed: int
) -> None:
    """Note the share of the next tier's time that `tier` has just saved, or lost.

    It summed `n_pairs` pairs, passed `n_extra` rows beyond k, and left `n_failed` queries unproven.
    """
    index.habits.scanned_share += (
        n_pairs / (n_queries * index.n_rows) - index.habits.scanned_share
    ) / 4
    if tier is index.tiers[-1]:
        return
    is_batch, width = n_queries >= BATCH, index.frame.width
    # Rough cycles for one pair in float32, and for settling one row.
    scan, settle = width / (2 * LANES if is_batch else 2), 200 + 2 * index.encoding.width
    if tier.step == BYTES:
        saving = 0.7 if BYTE_PRODUCT == "vnni" or not is_batch else 0.35
    else:
        saving = 0.5 if is_batch else 0.2
    outcome = saving - n_extra * settle / max(n_pairs * scan, 1) - 2 * n_failed / n_queries
    key, trust = (tier.step, is_batch), min(1.0, n_queries / 12)
    previous = index.frame.merit.get(key, saving)
    index.frame.merit[key] = previous + trust * (max(outcome, -1) - previous)
