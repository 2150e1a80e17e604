"""The quick search of a few queries gives the same bits as a full search."""

from functools import reduce

import numpy as np
import pytest

from nearkin.core.predict.fused import search_and_vote
from nearkin.core.predict.voting import VoteConfig
from nearkin.core.table.edits import append_rows
from nearkin.core.work import Work
from tests.core.neighbors.hard_data import KINDS, N_CLASSES, ask, block_of, draw, index_of, table_of

VOTE_CONFIG = VoteConfig(np.arange(N_CLASSES), np.ones(N_CLASSES), N_CLASSES, True, False)


@pytest.mark.parametrize("cuts", [[], [6000, 6900, 6999]], ids=["one segment", "appended"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "mahalanobis"])
def test_it_gives_the_bits_of_a_full_search_or_declines(metric, cuts):
    answered = declined = 0
    for kind in KINDS:
        rows, y, queries = draw(kind, 7000, 20, 8)
        first, *later = zip(np.split(rows, cuts), np.split(y, cuts), strict=True)
        table = reduce(append_rows, (block_of(*part) for part in later), table_of(*first))
        index = index_of(table, metric)
        assert len(index.segments) == len(cuts) + 1
        assert search_and_vote(index, queries, 7, VOTE_CONFIG, "distance", True) is None
        for prefilter in index.prefilters:
            index.packs(prefilter.step, index.points(), Work())
        expected = np.hstack(ask(index, queries, 7, weighting="distance"))
        for own in (slice(0, 1), slice(2, 3), slice(7, 8), slice(2, 7)):
            n_recorded = index.frame.axes_use.n_queries
            found = search_and_vote(index, queries[own], 7, VOTE_CONFIG, "distance", True)
            assert (index.frame.axes_use.n_queries > n_recorded) == bool(found)
            answered, declined = answered + bool(found), declined + (not found)
            if found:
                predictions, voters = found
                listed = [predictions.output.table(), voters.distances, voters.positions]
                np.testing.assert_array_equal(np.hstack(listed), expected[own])
    assert answered > 2 * declined > 0
