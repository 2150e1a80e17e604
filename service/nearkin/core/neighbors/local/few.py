"""A search for a few queries in one segment, as one compiled call.

It runs the same steps as the first attempt in `search`, so the results are identical. Calling those
steps one by one from Python costs several times as much as a small search does.
"""

import numpy as np

from nearkin.core.arrays import Floats, Singles
from nearkin.core.features.metric import Metric
from nearkin.core.jit import any_int, kernel
from nearkin.core.neighbors.exact import rerank
from nearkin.core.neighbors.prefilter.bounds import Prefilter, check_limits, start_terms
from nearkin.core.neighbors.prefilter.candidates import CandidateBuffer, survivors
from nearkin.core.neighbors.prefilter.frame import Placed
from nearkin.core.neighbors.prefilter.pack import Pack
from nearkin.core.neighbors.prefilter.scan import scan
from nearkin.core.neighbors.result import Neighbors, keep_neighbors, rank


@kernel
def search_in_one_call(
    prefilter: Prefilter,
    pack: Pack,
    metric: Metric,
    points: Floats | Singles,
    targets: Floats,
    row_weights: Floats,
    n_classes: int,
    queries: Floats,
    placed: Placed,
    projection_error: Floats,
    k: int,
    capacity: int,
) -> tuple[Neighbors | None, int, int, int]:
    """Return the neighbors if all are proven, and the counts that `record_search` takes."""
    n, zero, one = len(queries), any_int(0), any_int(1)
    terms, operands = start_terms(
        prefilter, placed.scanned, projection_error, np.full(n, np.inf), pack.error, one
    )
    found = np.empty((1, n, capacity)), np.empty((1, n, capacity), np.int32)
    buffer = CandidateBuffer(
        terms, np.full((1, n, k), np.inf), found[0], found[1], np.zeros((1, n), np.int64)
    )
    no_ranges = np.zeros((0, 0, 3), np.float32)
    n_pairs, n_measured = scan(prefilter, pack, zero, placed, operands, no_ranges, buffer, zero)
    offsets, positions = survivors(buffer)
    distances, n_extra = np.empty(len(positions)), len(positions) - k * n
    rerank(metric, points, zero, queries, offsets, positions, distances)
    bounds = rank(offsets, distances, positions, k)
    proven = check_limits(prefilter, terms, bounds)
    for i in range(n):
        if not proven[i] or bounds[i] == np.inf:
            return None, n_pairs, n_measured, n_extra
    kept, values, counts, weights = keep_neighbors(
        offsets, distances, positions, bounds, proven, targets, row_weights, n_classes, k
    )
    neighbors = Neighbors(kept[:-1], kept[1:], distances, positions, values, counts, weights)
    return neighbors, n_pairs, n_measured, n_extra
