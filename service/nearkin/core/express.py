"""A few queries against one segment, from points to votes in a single compiled call.

It takes the steps of a search's first attempt, and so gives the same bits. It exists because
calling those steps one by one from Python costs several times as much as a small search does.
"""

import numpy as np

from nearkin.core.arrays import Floats, Singles
from nearkin.core.features.metric import Metric
from nearkin.core.jit import any_bool, any_int, kernel
from nearkin.core.neighbors.bounds import Tier, check_limits, start_terms
from nearkin.core.neighbors.exact import settle
from nearkin.core.neighbors.frame import place
from nearkin.core.neighbors.index import Index
from nearkin.core.neighbors.pack import Pack
from nearkin.core.neighbors.result import Neighbors, keep_neighbors, rank
from nearkin.core.neighbors.scan import Sieve, scan, survivors
from nearkin.core.neighbors.search import first_capacity
from nearkin.core.neighbors.sketch import sketch
from nearkin.core.neighbors.steps import BYTES
from nearkin.core.neighbors.tiering import choose_tier, judge_tier
from nearkin.core.votes import Franchise, Outcome, Weighting, count_votes, outcome_of

MAX_QUERIES = 8


def vote_at_once(
    index: Index, queries: Floats, k: int, franchise: Franchise, weighting: Weighting
) -> Outcome | None:
    """Return the outcome, or None if this takes a full search."""
    if len(index.segments) > 1 or len(queries) > MAX_QUERIES:
        return None
    tier = choose_tier(index, len(queries))
    (pack,) = index.kept_packs(tier.step)
    if pack is None:
        return None
    placed = place(index.frame, queries, index.frame.padded_width)
    votes, nearest, n_pairs, n_candidates = _vote(
        *(tier, pack, index.metric, index.points()[0], index.targets, index.n_classes),
        *(queries, placed, sketch(index.frame.pivots, placed), index.slack(queries)),
        *(k, first_capacity(tier, k), franchise, weighting == "distance"),
    )
    if not len(votes):
        return None
    judge_tier(index, tier, len(queries), n_pairs, n_candidates - k * len(queries), 0)
    return outcome_of(franchise, votes, nearest)


@kernel
def _vote(
    tier: Tier,
    pack: Pack,
    metric: Metric,
    points: Floats,
    targets: Floats,
    n_classes: int,
    queries: Floats,
    placed: Singles,
    sketches: Singles,
    slack: Floats,
    k: int,
    capacity: int,
    franchise: Franchise,
    by_distance: bool,
) -> tuple[Floats, Floats, int, int]:
    n, zero, one, no = len(queries), any_int(0), any_int(1), any_bool(False)
    terms, codes = start_terms(tier, placed, slack, np.full(n, np.inf), pack.error, one)
    found = np.empty((1, n, capacity)), np.empty((1, n, capacity), np.int32)
    sieve = Sieve(terms, np.full((1, n, k), np.inf), found[0], found[1], np.zeros((1, n), np.int64))
    operands = codes if tier.step == BYTES else placed
    n_pairs = scan(tier, pack, zero, placed, sketches, operands, sieve, zero)
    offsets, positions = survivors(sieve)
    distances = np.empty(len(positions))
    settle(metric, points, zero, queries, offsets, positions, distances)
    bounds = rank(offsets, distances, positions, k)
    proven = check_limits(tier, terms, bounds)
    for i in range(n):
        if not proven[i] or bounds[i] == np.inf:
            return np.empty((0, 0)), np.empty((0, 0)), n_pairs, len(positions)
    kept, values, counts = keep_neighbors(
        offsets, distances, positions, bounds, proven, targets, n_classes, k
    )
    neighbors = Neighbors(kept[:-1], kept[1:], distances, positions, values, counts)
    counted = count_votes(neighbors, franchise, counts[:0], values, k, by_distance, no)
    return counted[0], counted[1], n_pairs, len(positions)
