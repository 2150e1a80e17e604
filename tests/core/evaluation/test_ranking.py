import math

import numpy as np
import pytest
from sklearn import metrics

from nearkin.core.evaluation import areas, compile_kernels, ranking
from nearkin.core.evaluation.curves import calibrate, partial_auc, trace
from nearkin.core.evaluation.ranking import rank


def sample(seed):
    """Scores with few, some or no ties, and both kinds of row."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(4, 600))
    is_positive = rng.random(n) < rng.uniform(0.1, 0.9)
    is_positive[:4] = True, True, False, False
    return (rng.normal(size=n) + is_positive).round([0, 1, 12][seed % 3]), is_positive


@pytest.mark.parametrize("seed", range(24))
def test_curves_and_areas_agree_with_scikit_learn(seed):
    scores, is_positive = sample(seed)
    curve = trace(rank(scores, is_positive))
    fpr, tpr, thresholds = metrics.roc_curve(is_positive, scores, drop_intermediate=False)
    assert curve.thresholds.tolist() == [math.nextafter(scores.max(), math.inf), *thresholds[1:]]
    assert np.array_equal(curve.fpr, fpr) and np.array_equal(curve.tpr, tpr)
    precision = metrics.precision_recall_curve(is_positive, scores)[0]
    assert np.array_equal(curve.precision[1:], precision[-2::-1])
    assert curve.auc == pytest.approx(metrics.roc_auc_score(is_positive, scores))
    expected = metrics.average_precision_score(is_positive, scores)
    assert curve.average_precision == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(9))
def test_partial_auc_is_scikit_learns_before_its_rescaling(seed):
    scores, is_positive = sample(seed)
    counts, limit = rank(scores, is_positive), 0.1 * (seed + 1)
    least = limit**2 / 2
    rescaled = (1 + (partial_auc(counts, limit) - least) / (limit - least)) / 2
    assert rescaled == pytest.approx(metrics.roc_auc_score(is_positive, scores, max_fpr=limit))
    assert partial_auc(counts, 1) == pytest.approx(counts.auc)


@pytest.mark.parametrize("seed", range(6))
def test_delong_agrees_with_its_definition_over_all_pairs(seed):
    scores, is_positive = sample(seed)
    wins = (np.sign(scores[is_positive][:, None] - scores[~is_positive]) + 1) / 2
    variance = sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1))
    expected = wins.mean() + np.array([-1, 1]) * 1.6448536269514722 * math.sqrt(variance)
    assert areas.delong_interval(rank(scores, is_positive), 0.9) == pytest.approx(
        expected.clip(0, 1)
    )


@pytest.mark.parametrize("n", [150, 3000])
def test_the_interval_of_average_precision_has_the_width_that_resampling_gives(n):
    rng = np.random.default_rng(n)
    is_positive = rng.random(n) < 0.3
    scores = rng.normal(size=n) + is_positive
    picks = rng.integers(n, size=(1000, n))
    slow = [rank(scores[rows], is_positive[rows]).average_precision for rows in picks]
    counts = rank(scores, is_positive)
    low, high = areas.average_precision_interval(counts, 0.95)
    assert high - low == pytest.approx(np.ptp(np.quantile(slow, [0.025, 0.975])), rel=0.12)
    assert low < counts.average_precision < high


def test_thinning_keeps_both_ends_and_a_rare_class():
    rng = np.random.default_rng(0)
    is_positive = np.arange(50_000) < 50
    counts = rank(rng.normal(size=50_000) + 3 * is_positive, is_positive)
    full, thin = trace(counts), trace(counts, 200)
    assert len(thin.thresholds) <= 200
    assert set(zip(thin.thresholds, thin.tp, thin.fp, strict=True)) <= set(
        zip(full.thresholds, full.tp, full.fp, strict=True)
    )
    assert thin.thresholds[[0, -1]].tolist() == full.thresholds[[0, -1]].tolist()
    assert len(set(thin.tp)) == 51


def test_minus_zero_and_zero_are_one_score():
    counts = rank(np.array([-0.0, 0.0, -0.0]), np.array([True, False, False]))
    assert counts.thresholds.tolist() == [5e-324, 0] and not np.signbit(counts.thresholds).any()


def test_a_calibration_bin_holds_its_lower_edge():
    scores = np.array([0, 0.3, 0.3, 0.39, 0.7, 0.9, 1])
    bins = calibrate(rank(scores, np.array([0, 1, 0, 0, 1, 0, 1], bool)))
    assert bins.count.tolist() == [1, 0, 0, 3, 0, 0, 0, 1, 0, 2]
    assert bins.score[[3, 9]] == pytest.approx([0.33, 0.95])
    assert bins.observed[[3, 9]] == pytest.approx([1 / 3, 0.5])
    assert np.isnan(bins.observed[1])


def test_no_array_needs_a_kernel_beyond_those_compiled_up_front():
    compile_kernels()
    table = np.random.default_rng(0).random((9, 2))
    frozen = table[:, 0].copy()
    frozen.flags.writeable = False
    for scores in (table[:, 1], frozen):
        rank(scores, (table > 0.5)[:, 0])
    assert len(ranking._split.signatures) == len(ranking._merge.signatures) == 1
