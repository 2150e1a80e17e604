"""Search and vote for a few queries in one compiled call, if that is sure to be quick.

Each array that a kernel returns costs a Python call, so the neighbors never leave compiled code.
"""

from functools import partial
from typing import Any

from nearkin.core.arrays import Floats
from nearkin.core.jit import kernel
from nearkin.core.neighbors.index import Index
from nearkin.core.neighbors.local.dense import LocalIndex
from nearkin.core.neighbors.local.few import search_in_one_call
from nearkin.core.neighbors.local.search import search_few_with
from nearkin.core.predict.predictions import Predictions
from nearkin.core.predict.voting import (
    WEIGHTINGS,
    Counted,
    LeftOut,
    NeighborVotes,
    VoteConfig,
    Voters,
    Weighting,
    as_predictions,
    count_votes,
)


def search_and_vote(
    index: Index,
    queries: Floats,
    k: int,
    vote_config: VoteConfig,
    weighting: Weighting,
    list_voters: bool,
) -> tuple[Predictions, Voters | None] | None:
    """Return None if that takes a full search, which may have to pack rows or meet many ties."""
    if not isinstance(index, LocalIndex) or len(index.segments) > 1:  # The call takes only one.
        if (neighbors := index.search_few(queries, k)) is None:
            return None
        predictions, voters = NeighborVotes(neighbors, vote_config).count(k, weighting, list_voters)
        return predictions, voters if list_voters else None
    run = partial(_search_and_vote, vote_config, k, WEIGHTINGS.index(weighting), list_voters)
    if (found := search_few_with(run, index, queries, k)) is None:
        return None
    return as_predictions(vote_config, found[0]), found[1]


@kernel
def _search_and_vote(
    vote_config: VoteConfig, k: int, weighting: int, list_voters: bool, *search: Any
) -> tuple[tuple[Counted, Voters | None] | None, int, int, int]:
    """Like `search_in_one_call(*search)`, with the votes in place of the neighbors."""
    neighbors, n_pairs, n_measured, n_extra = search_in_one_call(*search)
    if neighbors is None:
        return None, n_pairs, n_measured, n_extra
    nobody = LeftOut(neighbors.counts[:0], neighbors.values[:0], neighbors.values[:0])
    counted, voters = count_votes(neighbors, vote_config, nobody, k, weighting, list_voters)
    return (counted, voters if list_voters else None), n_pairs, n_measured, n_extra
