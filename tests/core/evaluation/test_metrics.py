import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from nearkin.core.evaluation import classification, comparison, conformal, regression
from nearkin.core.evaluation.bayes import cover_hart_lower
from nearkin.core.evaluation.rates import exact_lower_bound, wilson
from nearkin.core.predict.scores import ClassScores


@pytest.mark.parametrize(("hits", "trials"), [(0, 1), (0, 30), (7, 30), (30, 30), (999, 1000)])
def test_bounds_on_a_share_agree_with_scipy(hits, trials):
    expected = stats.binomtest(hits, trials).proportion_ci(0.9, "wilson")
    assert wilson(hits, trials, 0.9) == pytest.approx(tuple(expected))
    exact = stats.binomtest(hits, trials, alternative="greater").proportion_ci(0.9)
    assert exact_lower_bound(hits, trials, 0.1) == pytest.approx(exact.low)


@pytest.mark.parametrize("n_classes", [2, 3, 7])
def test_class_figures_agree_with_scikit_learn(n_classes):
    rng = np.random.default_rng(n_classes)
    actual = rng.integers(n_classes, size=300)
    probabilities = rng.dirichlet(np.ones(n_classes), 300)
    predicted = np.where(rng.random(300) < 0.5, actual, probabilities.argmax(axis=1))
    counts = classification.tally(actual, predicted, n_classes)
    assert classification.overall_figures(counts) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(actual, predicted),
            "error_rate": metrics.zero_one_loss(actual, predicted),
            "balanced_accuracy": metrics.balanced_accuracy_score(actual, predicted),
            "mcc": metrics.matthews_corrcoef(actual, predicted),
            "macro_f1": metrics.f1_score(actual, predicted, average="macro"),
        }
    )
    binary = classification.binary_figures(counts, 1)
    assert binary["f1"] == pytest.approx(metrics.f1_score(actual == 1, predicted == 1))
    assert binary["npv"] == pytest.approx(metrics.precision_score(actual != 1, predicted != 1))
    assert binary["tnr"] == pytest.approx(metrics.recall_score(actual != 1, predicted != 1))
    summed = metrics.brier_score_loss(actual, probabilities, scale_by_half=False)
    scores = ClassScores.from_table(probabilities)
    assert classification.brier_losses(scores, actual, None).mean() == pytest.approx(summed)


def numbers(n, seed=0):
    rng = np.random.default_rng(seed)
    actual = rng.integers(20, size=n).astype(float)
    return actual, actual + rng.normal(size=n)


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e9, 1), (0, 1e100), (0, 1e-100)])
def test_regression_figures_agree_with_scikit_learn(offset, unit):
    actual, predicted = (offset + unit * values for values in numbers(200))
    assert regression.error_figures(actual, predicted) == pytest.approx(
        {
            "mse": metrics.mean_squared_error(actual, predicted),
            "rmse": metrics.root_mean_squared_error(actual, predicted),
            "mae": metrics.mean_absolute_error(actual, predicted),
            "r2": metrics.r2_score(actual, predicted),
        },
        rel=1e-9,
        abs=0,
    )


@pytest.mark.parametrize("n", [400, 30_000])
def test_the_interval_of_a_mean_error_has_the_width_that_theory_gives(n):
    actual, predicted = numbers(n)
    low, high = regression.error_intervals(actual, predicted, 0.95)["mae"]
    error = np.abs(actual - predicted).std() / np.sqrt(n)
    assert high - low == pytest.approx(2 * 1.96 * error, rel=0.12)


@pytest.mark.parametrize("n", [50, 5000])
def test_row_order_and_rounding_do_not_move_a_bootstrap(n):
    actual, a = numbers(n)
    a, b = a.round(), numbers(n, 1)[1].round()
    order = np.random.default_rng(2).permutation(n)
    nudged = a[order] * (1 + np.random.default_rng(3).integers(-1, 2, n) * 2e-16)
    before = comparison.compare_errors(actual, a, b, 0.95)["mae"]
    after = comparison.compare_errors(actual[order], nudged, b[order], 0.95)["mae"]
    assert after.interval == pytest.approx(before.interval, rel=1e-12)


@pytest.mark.parametrize(("only_a", "only_b"), [(9, 2), (0, 6), (4, 5), (120, 90)])
def test_mcnemar_is_the_exact_binomial_test(only_a, only_b):
    a = np.repeat([True, False, True, False], [only_a, only_b, 30, 5])
    b = np.repeat([False, True, True, False], [only_a, only_b, 30, 5])
    found = comparison.compare_accuracy(a, b, 0.95)
    assert found.p_value == pytest.approx(stats.binomtest(only_a, only_a + only_b).pvalue)
    assert found.interval[0] < found.a - found.b < found.interval[1]


def test_cover_hart_gives_the_known_lower_bounds():
    assert cover_hart_lower(0.18, 2) == pytest.approx(0.1)
    assert cover_hart_lower(0.2, 3) == pytest.approx(0.1088933156)
    assert cover_hart_lower(0.7, 2) == 0.5


@pytest.mark.parametrize(("coverage", "limit"), [(0.7, 7), (0.71, 8), (0.9, 9), (0.91, np.inf)])
def test_the_conformal_limit_counts_the_new_row_too(coverage, limit):
    (errors,) = conformal.NumberCalibration.of(np.arange(9.0, 0, -1), np.zeros(9), None).scores
    assert conformal._limit(errors, coverage, 0) == limit
    assert (conformal.rows_needed(coverage) <= 9) == np.isfinite(limit)
