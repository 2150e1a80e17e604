import numpy as np
import pytest
from scipy import stats

from nearkin.core.evaluation import objectives, thresholds
from nearkin.core.evaluation.ranking import rank
from nearkin.core.evaluation.resampling import assign_blocks
from nearkin.core.evaluation.selection import select
from nearkin.core.predict.decisions import DecisionRule
from nearkin.core.predict.scores import ClassScores
from nearkin.core.work import Work


@pytest.mark.parametrize("seed", range(12))
def test_each_goal_picks_what_trying_every_threshold_does(seed):
    rng = np.random.default_rng(seed)
    is_positive = rng.permutation(np.arange(96) < 32)
    scores = (rng.normal(size=96) + 2 * is_positive).round(seed % 3)
    counts = rank(scores, is_positive)
    flagged = scores >= counts.thresholds[:, None]
    tp, fp = (flagged & is_positive).sum(1), (flagged & ~is_positive).sum(1)

    def most_recall(allowed):
        return np.argmax(np.where(allowed, tp, -1)) if allowed.any() else None

    assert thresholds.best_youden(counts) == np.argmax(tp / 32 - fp / 64)
    assert thresholds.best_f1(counts) == np.argmax(2 * tp / (tp + fp + 32))
    assert thresholds.least_cost(counts, 0.1, 0.3) == np.argmin(fp + 3 * (32 - tp))
    assert thresholds.with_min_recall(counts, 0.75, None).point == np.argmax(tp >= 24)
    assert thresholds.with_max_fpr(counts, 0.125, None).point == most_recall(fp <= 8)
    precise = (tp > 0) & (tp >= 3 * fp)
    assert thresholds.with_min_precision(counts, 0.75, None).point == most_recall(precise)
    surely_found = stats.binom.sf(tp - 1, 32, 0.75) <= 0.1
    assert thresholds.with_min_recall(counts, 0.75, 0.9).point == np.argmax(surely_found)
    surely_quiet = stats.binom.cdf(fp, 64, 0.125) <= 0.1
    assert thresholds.with_max_fpr(counts, 0.125, 0.9).point == most_recall(surely_quiet)


NAMES = (*objectives.OVERALL, *objectives.BINARY, *objectives.AREAS, *objectives.ERRORS)


@pytest.mark.parametrize("name", [*NAMES, "brier", "risk"])
def test_resampling_an_objective_is_scoring_repeated_rows(name):
    rng = np.random.default_rng(0)
    actual = rng.integers(3, size=80)
    values = (
        rng.normal(size=80)
        if name in objectives.ERRORS
        else ClassScores.from_table(rng.multinomial(8, [1 / 3] * 3, 80) / 8)
    )
    rule = DecisionRule(1, costs=rng.random((3, 3)) if name == "risk" else None)
    objective = objectives.make_objective(name, actual, 3, rule)
    kept = objective.keep(np.arange(80), values).astype(objective.dtype)
    blocks = assign_blocks(actual, [kept], 16)
    times = rng.integers(4, size=(1, 16))
    rows = np.repeat(np.arange(80), times[0, blocks.of_row])
    expected = objectives.make_objective(name, actual[rows], 3, rule).score(kept[rows])
    assert objective.resample(kept, blocks, times.astype(float))[0] == pytest.approx(expected)


def pick_by_accuracy(correct):
    actual = np.zeros(correct.shape[1], np.int64)
    objective = objectives.make_objective("accuracy", actual, 2, DecisionRule())
    return select(objective, correct, actual, False, Work())


def test_the_correction_removes_the_luck_of_the_best_of_many_coins():
    rng = np.random.default_rng(0)
    picks = [pick_by_accuracy(rng.random((50, 200)) < 0.5) for _ in range(30)]
    assert np.mean([pick.scores.max() for pick in picks]) > 0.57
    assert np.mean([pick.corrected_score for pick in picks]) == pytest.approx(0.5, abs=0.02)


def test_a_clear_winner_needs_no_correction():
    correct = np.random.default_rng(0).random((3, 2000)) < [[0.5], [0.9], [0.6]]
    pick = pick_by_accuracy(correct)
    assert pick.best == 1
    assert pick.corrected_score == pytest.approx(correct[1].mean())
