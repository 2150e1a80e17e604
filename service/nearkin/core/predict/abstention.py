"""Abstaining: refusing the queries that lie far from the training rows, or whose vote is split."""

from collections.abc import Mapping

import numpy as np

from nearkin.core.arrays import Bools, Floats
from nearkin.core.jit import kernel
from nearkin.core.neighbors.result import TIE_TOLERANCE, Neighbors
from nearkin.core.predict.decisions import VOTE_TOLERANCE

# The limits that are set, among `max_distance`, `min_probability` and `farthest`.
Limits = Mapping[str, float]
# For a limit's name, what it limits in each row: the distance, top probability or novelty.
Measures = Mapping[str, Floats]

# Keeps rounding error from answering a novelty of 0.95 under a `farthest` of 0.05.
_ROUNDING = 1e-12


def is_within(name: str, limit: float, measures: Floats) -> Bools:
    """Return which rows the limit called `name` lets through."""
    if name == "max_distance":
        return measures <= limit * (1 + TIE_TOLERANCE)
    if name == "min_probability":
        return measures >= limit * (1 - VOTE_TOLERANCE)
    return measures < 1 - limit - _ROUNDING


def abstains(limits: Limits, measures: Measures) -> Bools:
    """Return the rows that are beyond any limit, or have no neighbors."""
    refused = np.isinf(measures["max_distance"])
    for name, limit in limits.items():
        refused |= ~is_within(name, limit, measures[name])
    return refused


def novelty(reference: Floats, distances: Floats) -> Floats:
    """Return the share of the ascending `reference` that is below each distance.

    Tied distances are not below. A query without neighbors has the novelty 1.
    """
    n_nearer = np.searchsorted(reference, distances * (1 - TIE_TOLERANCE))
    return np.where(np.isinf(distances), 1.0, n_nearer / max(len(reference), 1))


@kernel
def distances_past_copies(neighbors: Neighbors) -> Floats:
    """Return each stored row's distance to its nearest neighbor that is not at distance 0.

    It is 0 if the neighbors are all copies of the row, and infinite if it is its only neighbor.
    """
    found = np.full(len(neighbors.starts), np.inf)
    for i in range(len(found)):
        for e in range(neighbors.starts[i], neighbors.stops[i]):
            if neighbors.distances[e] > 0:
                found[i] = neighbors.distances[e]
                break
            if e > neighbors.starts[i]:
                found[i] = 0
    return found
