"""The fast path for a few queries against one segment: search and vote in one compiled call.

It runs the same steps as the first attempt in `neighbors.search`, so the results are identical.
Calling those steps one by one from Python costs several times as much as a small search does.
"""

import numpy as np

from nearkin.core.arrays import Floats
from nearkin.core.features.metric import Metric
from nearkin.core.jit import any_bool, any_int, kernel
from nearkin.core.neighbors.bounds import Prefilter, check_limits, start_terms
from nearkin.core.neighbors.candidates import CandidateBuffer, survivors
from nearkin.core.neighbors.exact import rerank
from nearkin.core.neighbors.filter_choice import choose_prefilter, record_search
from nearkin.core.neighbors.frame import Placed, to_frame
from nearkin.core.neighbors.index import Index
from nearkin.core.neighbors.local import LocalIndex
from nearkin.core.neighbors.pack import Pack
from nearkin.core.neighbors.result import Neighbors, keep_neighbors, rank
from nearkin.core.neighbors.scan import scan
from nearkin.core.neighbors.search import first_capacity
from nearkin.core.neighbors.steps import BYTES
from nearkin.core.predict.predictions import Predictions
from nearkin.core.predict.voting import (
    WEIGHTINGS,
    Counted,
    LeftOut,
    VoteConfig,
    Weighting,
    as_predictions,
    count_votes,
)

MAX_QUERIES = 8


def search_and_vote(
    index: Index, queries: Floats, k: int, vote_config: VoteConfig, weighting: Weighting
) -> Predictions | None:
    """Return the predictions, or None if the fast path does not apply or cannot prove them."""
    if not isinstance(index, LocalIndex) or len(index.segments) > 1 or len(queries) > MAX_QUERIES:
        return None
    prefilter = choose_prefilter(index, len(queries))
    (pack,) = index.cached_packs(prefilter.step)
    if pack is None:
        return None
    placed = to_frame(index.frame, queries, index.frame.padded_width)
    labels = index.targets, index.row_weights, index.n_classes
    rows = prefilter, pack, index.metric, index.points()[0], *labels
    asked = queries, placed, index.projection_error(queries), k, first_capacity(prefilter, k)
    counted, n_pairs, n_candidates = _vote(*rows, *asked, vote_config, WEIGHTINGS.index(weighting))
    if counted is None:
        return None
    record_search(index, prefilter, len(queries), n_pairs, n_candidates - k * len(queries), 0)
    return as_predictions(vote_config, counted)


@kernel
def _vote(
    prefilter: Prefilter,
    pack: Pack,
    metric: Metric,
    points: Floats,
    targets: Floats,
    row_weights: Floats,
    n_classes: int,
    queries: Floats,
    placed: Placed,
    projection_error: Floats,
    k: int,
    capacity: int,
    vote_config: VoteConfig,
    weighting: int,
) -> tuple[Counted | None, int, int]:
    n, zero, one, no = len(queries), any_int(0), any_int(1), any_bool(False)
    terms, codes = start_terms(
        prefilter, placed.coords, projection_error, np.full(n, np.inf), pack.error, one
    )
    found = np.empty((1, n, capacity)), np.empty((1, n, capacity), np.int32)
    buffer = CandidateBuffer(
        terms, np.full((1, n, k), np.inf), found[0], found[1], np.zeros((1, n), np.int64)
    )
    operands = codes if prefilter.step == BYTES else placed.coords
    no_ranges = np.zeros((0, 0, 3), np.float32)
    n_pairs = scan(prefilter, pack, zero, placed, operands, no_ranges, buffer, zero)
    offsets, positions = survivors(buffer)
    distances = np.empty(len(positions))
    rerank(metric, points, zero, queries, offsets, positions, distances)
    bounds = rank(offsets, distances, positions, k)
    proven = check_limits(prefilter, terms, bounds)
    for i in range(n):
        if not proven[i] or bounds[i] == np.inf:
            return None, n_pairs, len(positions)
    kept, values, counts, weights = keep_neighbors(
        offsets, distances, positions, bounds, proven, targets, row_weights, n_classes, k
    )
    neighbors = Neighbors(kept[:-1], kept[1:], distances, positions, values, counts, weights)
    counted = count_votes(
        neighbors, vote_config, LeftOut(counts[:0], values, values), k, weighting, no
    )
    return counted[0], n_pairs, len(positions)
