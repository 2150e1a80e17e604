"""How far a predicted number is from the targets of the query's nearest rows."""

import numpy as np

from nearkin.core.arrays import Floats
from nearkin.core.neighbors.result import TALLY
from nearkin.core.neighbors.shards.merge import compact
from nearkin.core.predict.adjusted import AdjustedVotes
from nearkin.core.predict.voting import NeighborVotes

# On splits of the Ames, diamonds and insurance training rows, 30 and 60 did equally well.
SPREAD_NEIGHBORS = 30


def spread(votes: NeighborVotes, predicted: Floats) -> Floats:
    """Return each prediction's mean absolute error on the listed neighbors, by their row weights.

    Under the adjusted vote, that is the error of each neighbor's own score.
    It is 0 for a query without votes.
    """
    found, n_queries = compact(votes.neighbors), len(predicted)
    query = np.repeat(np.arange(n_queries), found.stops - found.starts)
    counts = found.positions != TALLY
    if votes.left_out is not None:
        counts &= found.positions != votes.left_out.positions[query]
    weights = found.weights[:, 0] if len(found.weights) else np.ones(len(query))
    expected = predicted[query]
    if isinstance(votes, AdjustedVotes):
        expected = votes.adjuster.scores[found.positions * counts, 0]
    errors = np.abs(found.values - weights * expected)
    totals, masses = (np.bincount(query, own * counts, n_queries) for own in (errors, weights))
    return np.asarray(np.nan_to_num(totals / np.where(masses > 0, masses, np.nan)))
