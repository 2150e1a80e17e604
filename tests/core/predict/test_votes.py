"""Votes keep only nonzero probabilities, and cope with any number of neighbors."""

import numpy as np
import pytest

from nearkin.core.budget import Budget
from nearkin.core.neighbors.result import Neighbors
from nearkin.core.predict.decisions import DecisionRule, decide
from nearkin.core.predict.predictions import Collector
from nearkin.core.predict.scores import ClassScores
from nearkin.core.predict.voting import WEIGHTINGS, LeftOut, NeighborVotes, VoteConfig
from tests import reference


def votes_of(distances, targets, n_classes, tracks_nearest=False, **left_out):
    """Each query has the rows at a finite distance as its neighbors."""
    order = np.argsort(distances, kind="stable")
    ordered = np.take_along_axis(distances, order, 1)
    starts = np.arange(len(distances)) * distances.shape[1]
    stops, positions = starts + np.isfinite(ordered).sum(axis=1), order.ravel()
    values = np.asarray(targets, float)[positions]
    neighbors = Neighbors(
        starts, stops, ordered.ravel(), positions, values, np.ones_like(positions)
    )
    config = VoteConfig(np.arange(n_classes), np.ones(n_classes), n_classes, True, tracks_nearest)
    return NeighborVotes(neighbors, config, **left_out)


def tied(n_classes):
    random = np.random.default_rng(0)
    labels = random.permutation(np.arange(400) % n_classes)
    return random.integers(1, 30, (50, 400)).astype(float), labels


@pytest.mark.parametrize("weighting", WEIGHTINGS)
@pytest.mark.parametrize("k", [1, 20, 150])
def test_only_the_nonzero_probabilities_are_kept(k, weighting):
    distances, labels = tied(200)
    scores = votes_of(distances, labels, 200).vote(k, weighting).output
    expected = reference.predict(distances, labels, k, weighting=weighting)
    np.testing.assert_allclose(scores.table(), expected, atol=1e-12)
    assert len(scores.values) == np.count_nonzero(expected)
    for label in range(200):
        np.testing.assert_array_equal(scores.of(label), scores.table()[:, label])
    np.testing.assert_allclose(scores.largest(), expected.max(axis=1))
    np.testing.assert_allclose(scores.sum_of_squares(), (expected**2).sum(axis=1))


@pytest.mark.parametrize("tracks_nearest", [False, True])
@pytest.mark.parametrize(
    "rule",
    [DecisionRule(), DecisionRule(0, 0.3), DecisionRule(0, 2.0), DecisionRule(2, 1.0, strict=True)],
)
def test_leaving_out_the_zeros_changes_no_decision(rule, tracks_nearest):
    random = np.random.default_rng(0)
    votes = votes_of(random.random((300, 12)), np.arange(12) % 4, 4, tracks_nearest)
    for k in (1, 2, 4):
        scores = votes.vote(k, "uniform").output
        full = ClassScores.from_table(scores.table(), scores.nearest_table())
        np.testing.assert_array_equal(decide(rule, scores), decide(rule, full))


def test_the_collector_reserves_what_ties_add_and_keeps_the_rows_in_order():
    distances, labels = tied(200)
    budget = Budget(10**6)
    collector = Collector(50, 200, 1, True, budget.step())
    at_first = budget.reserved_bytes
    for rows in np.array_split(np.random.default_rng(0).permutation(50), 7):
        collector.add(rows, votes_of(distances[rows], labels, 200, True).vote(1, "uniform"))
    scores = collector.finish().output
    whole = votes_of(distances, labels, 200, True).vote(1, "uniform").output
    np.testing.assert_array_equal(scores.table(), whole.table())
    np.testing.assert_array_equal(scores.nearest_table(), whole.nearest_table())
    assert budget.reserved_bytes >= 20 * len(whole.values) > at_first


@pytest.mark.parametrize("weighting", WEIGHTINGS)
def test_a_short_list_votes_as_if_k_were_its_length(weighting):
    distances = np.array([[1, 2, 4, np.inf], [np.inf] * 4, [np.inf, np.inf, np.inf, 3]])
    predictions, voters = votes_of(distances, [0, 1, 1, 0], 2).count(4, weighting, True)
    three = reference.predict(distances[:1], [0, 1, 1, 0], 3, weighting=weighting)[0]
    np.testing.assert_allclose(predictions.output.table(), [three, [0, 0], [1, 0]])
    assert predictions.distances.tolist() == [1, np.inf, 3]
    assert voters.positions.tolist() == [[0, 1, 2, -1], [-1] * 4, [3, -1, -1, -1]]
    numbers = votes_of(distances, [0, 1, 1, 7], 0).vote(4, weighting).output
    np.testing.assert_allclose(numbers, [three[1], np.nan, 7])


def test_a_row_that_is_its_only_neighbor_has_none_when_left_out():
    distances = np.array([[0, np.inf], [2, 0]])
    own = {"left_out": LeftOut(np.arange(2), np.arange(2.0), np.ones(2))}
    predictions = votes_of(distances, [0, 1], 2, **own).vote(1, "uniform")
    assert predictions.output.table().tolist() == [[0, 0], [1, 0]]
    assert predictions.distances.tolist() == [np.inf, 2]
