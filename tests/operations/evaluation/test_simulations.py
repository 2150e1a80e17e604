"""Short runs of the seeded simulations. Each margin allows for the noise of so few runs."""

import numpy as np
import pytest

from benchmarks import interval_cases, intervals, simulations

pytestmark = pytest.mark.slow


@pytest.fixture
def small_population(monkeypatch):
    """A rougher truth, for simulations that ask for it many times a run."""
    monkeypatch.setattr(simulations, "N_POPULATION", 4000)


def among(findings, *words):
    values = [value for label, value in findings.items() if all(word in label for word in words)]
    assert values
    return values


@pytest.mark.parametrize("case", interval_cases.SCORES[:3])
def test_intervals_hold_where_positives_are_few_and_the_model_is_strong(case):
    (found,) = intervals.coverage(interval_cases.score_samples(case, 400, 1)).values()
    assert min(found.values()) >= 0.915 and 0.94 <= found["roc_auc"] < 0.995


@pytest.mark.parametrize("name", ["300 rows, three classes", "200 rows, regression, heavy tails"])
def test_intervals_hold_under_every_validation(name):
    grid = intervals.coverage(interval_cases.samples(interval_cases.PROBLEMS[name], 100, 1))
    for found in grid.values():
        assert 0.925 <= np.mean(list(found.values())) < 0.995 and min(found.values()) >= 0.87


@pytest.mark.usefixtures("small_population")
def test_intervals_of_differences_hold_the_true_ones(client):
    assert np.mean(among(simulations.measure("comparisons", client, 15), "hold-out")) >= 0.85


@pytest.mark.usefixtures("small_population")
def test_a_threshold_with_confidence_keeps_its_goal_where_a_plain_one_does_not(client):
    found = simulations.measure("thresholds", client, 20)
    assert np.mean(among(found, "confidence None: missed")) > 0.2
    assert np.mean(among(found, "confidence 0.95: missed")) <= 0.075
    assert np.mean(among(found, "confidence 0.95: refused")) < 0.3


def test_conformal_sets_and_intervals_cover(client):
    found = simulations.measure("coverage", client, 20)
    for level in (0.9, 0.95):
        assert found[f"sets, {level}"] == pytest.approx(level, abs=0.02)
        assert found[f"intervals, {level}"] == pytest.approx(level, abs=0.02)


def test_widening_makes_the_bayes_bounds_hold(client):
    found = simulations.measure("bayes", client, 50)
    assert found["lower to upper"] < 0.9 < found["interval"]


def test_the_corrected_score_is_near_chance_on_random_labels(client):
    found = simulations.measure("tuning", client, 8)
    assert np.mean(among(found, "corrected_score")) == pytest.approx(0.5, abs=0.035)
    assert min(found["score, hold-out"], found["score, leave-one-out"]) > 0.54
