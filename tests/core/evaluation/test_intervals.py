"""The intervals of areas, mean losses and figures of the confusion table."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from nearkin.core.evaluation import areas, classification, regression
from nearkin.core.evaluation.dependence import widened
from nearkin.core.evaluation.means import bounded_mean_interval
from nearkin.core.evaluation.ranking import rank
from nearkin.core.evaluation.rates import wilson


def test_a_perfect_area_has_newcombes_lower_limit():
    is_positive = np.arange(200) < 10
    low, high = areas.auc_interval(rank(-np.arange(200.0), is_positive), 0.95)
    variance = low * (1 - low) * (1 + 99 * ((1 - low) / (2 - low) + low / (1 + low))) / 1900
    assert high == 1 and (1 - low) / np.sqrt(variance) == pytest.approx(1.959964)


def test_with_many_rows_the_score_interval_is_delongs():
    random = np.random.default_rng(0)
    is_positive = random.random(50_000) < 0.3
    ranking = rank(random.normal(size=50_000).round() + is_positive, is_positive)
    expected = areas.delong_interval(ranking, 0.95)
    assert areas.auc_interval(ranking, 0.95) == pytest.approx(expected, abs=np.ptp(expected) / 100)


@pytest.mark.parametrize("hits", [0, 1, 5, 40])
def test_a_mean_of_two_values_has_about_jeffreys_interval(hits):
    found = bounded_mean_interval(np.where(np.arange(400) < hits, 7.0, -3.0), -3, 7, 0.95)
    expected = stats.beta(hits + 0.5, 400 - hits + 0.5).ppf([0.025, 0.975])
    assert (found[1] + 3) / 10 == pytest.approx(expected[1], rel=0.02)
    assert (found[0] + 3) / 10 <= expected[0] * 1.02


@pytest.mark.parametrize("n_classes", [2, 5])
def test_the_table_figures_have_the_width_that_resampling_gives(n_classes):
    random = np.random.default_rng(n_classes)
    actual = random.choice(n_classes, 1500, p=random.dirichlet([6] * n_classes))
    predicted = np.where(random.random(1500) < 0.7, actual, random.integers(n_classes, size=1500))
    counts = classification.tally(actual, predicted, n_classes + 1)  # One class never occurs.
    found = classification.table_intervals(actual, predicted, counts, 0.95)
    pairs = [(actual[rows], predicted[rows]) for rows in random.integers(1500, size=(400, 1500))]
    slow = {
        "mcc": [metrics.matthews_corrcoef(*pair) for pair in pairs],
        "macro_f1": [metrics.f1_score(*pair, average="macro") for pair in pairs],
    }
    for name, values in slow.items():
        assert np.ptp(found[name]) == pytest.approx(3.92 * np.std(values), rel=0.1)
        assert found[name].mean() == pytest.approx(np.mean(values), abs=0.005)


def test_r2_has_the_width_that_resampling_gives():
    random = np.random.default_rng(0)
    predicted = random.normal(size=5000)
    actual = predicted + random.normal(size=5000)
    picks = random.integers(5000, size=(400, 5000))
    slow = [metrics.r2_score(actual[rows], predicted[rows]) for rows in picks]
    found = regression.error_intervals(actual, predicted, 0.95)["r2"]
    assert np.ptp(found) == pytest.approx(3.92 * np.std(slow), rel=0.12)


def test_widening_counts_each_row_for_less():
    assert wilson(30, 90, widened(0.95, 1.5)) == pytest.approx(wilson(20, 60, 0.95))
