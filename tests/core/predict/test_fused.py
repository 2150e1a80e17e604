"""The kernel that searches and votes in one call gives the same bits as a full search."""

import numpy as np
import pytest

from nearkin.core.predict.fused import search_and_vote
from nearkin.core.predict.voting import VoteConfig
from tests.core.neighbors.hard_data import KINDS, N_CLASSES, ask, draw, index_of, table_of

VOTE_CONFIG = VoteConfig(np.arange(N_CLASSES), np.ones(N_CLASSES), N_CLASSES, True, False)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "mahalanobis"])
def test_it_gives_the_bits_of_a_full_search_or_declines(metric):
    answered = declined = 0
    for kind in KINDS:
        rows, y, queries = draw(kind, 7000, 20, 8)
        index = index_of(table_of(rows, y), metric)
        expected = ask(index, queries, 7, weighting="distance")[0]
        for own in (slice(0, 1), slice(2, 3), slice(7, 8), slice(2, 7)):
            predictions = search_and_vote(index, queries[own], 7, VOTE_CONFIG, "distance")
            answered, declined = answered + bool(predictions), declined + (not predictions)
            if predictions:
                np.testing.assert_array_equal(predictions.output.table(), expected[own])
    assert answered > 2 * declined > 0
