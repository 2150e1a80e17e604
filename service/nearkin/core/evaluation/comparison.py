"""Paired tests of whether two models differ on the same rows.

Each multiplies its variance by a design `effect`, which is 1 for independent rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, ndtr

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.evaluation.areas import placements
from nearkin.core.evaluation.classification import ClassCounts, binary_figures, overall_figures
from nearkin.core.evaluation.objectives import make_objective
from nearkin.core.evaluation.ranking import Ranking, rank
from nearkin.core.evaluation.rates import critical_z
from nearkin.core.evaluation.regression import error_figures, resampled_errors
from nearkin.core.evaluation.resampling import (
    MAX_BLOCKS,
    Blocks,
    assign_blocks,
    draws,
    percentile_interval,
    weighted_sums,
)
from nearkin.core.predict.decisions import DecisionRule

# Resampling multiplies each block's count of each class, so many classes get fewer blocks.
_TALLY_CELLS = 2**16


@dataclass(frozen=True)
class Difference:
    """One score of two models, an interval for a − b, and a two-sided p-value for a = b."""

    a: float
    b: float
    interval: tuple[float, float] = (math.nan, math.nan)
    p_value: float = math.nan


def compare_auc(
    a: Floats, b: Floats, is_positive: Bools, confidence: float, effect: float = 1
) -> Difference:
    """Run DeLong's paired test on two models' scores. It needs two positives and two negatives."""
    first, second = rank(a, is_positive), rank(b, is_positive)
    if min(first.n_positive, first.n_negative) < 2:
        return Difference(first.auc, second.auc)
    gaps = _row_placements(first, a, is_positive) - _row_placements(second, b, is_positive)
    kinds = (gaps[is_positive], gaps[~is_positive])
    error = math.sqrt(effect * sum(float(np.var(kind, ddof=1)) / len(kind) for kind in kinds))
    gap, half_width = first.auc - second.auc, critical_z(confidence) * error
    p_value = 1.0 if gap == 0 else math.nan
    if error > 1e-15:
        p_value = float(2 * ndtr(-abs(gap) / error))
    return Difference(
        first.auc, second.auc, _within_one(gap - half_width, gap + half_width), p_value
    )


def _row_placements(ranking: Ranking, scores: Floats, is_positive: Bools) -> Floats:
    steps = np.searchsorted(-ranking.thresholds[1:], -scores)
    if_positive, if_negative = placements(ranking)
    return np.where(is_positive, if_positive[steps], if_negative[steps])


def compare_accuracy(
    a_correct: Bools, b_correct: Bools, confidence: float, effect: float = 1
) -> Difference:
    """Run McNemar's exact test. The interval is Bonett and Price's adjusted Wald interval."""
    counts = len(a_correct), np.sum(a_correct & ~b_correct), np.sum(b_correct & ~a_correct)
    n, only_a, only_b = (int(count) / effect for count in counts)
    fewer, more = sorted((only_a, only_b))
    p_value = 1.0 if fewer == more else min(1.0, 2 * float(betainc(more, fewer + 1, 0.5)))
    gap, center = (only_a - only_b) / n, (only_a - only_b) / (n + 2)
    discordant = (only_a + only_b + 2) / (n + 2)
    half_width = critical_z(confidence) * math.sqrt((discordant - center**2) / (n + 2))
    interval = _within_one(min(center - half_width, gap), max(center + half_width, gap))
    return Difference(float(a_correct.mean()), float(b_correct.mean()), interval, p_value)


def _within_one(low: float, high: float) -> tuple[float, float]:
    return max(low, -1.0), min(high, 1.0)


def compare_errors(
    actual: Floats, a: Floats, b: Floats, confidence: float, effect: float = 1
) -> dict[str, Difference]:
    """Run a seeded, paired bootstrap on each regression score. It needs two rows."""
    exact = [error_figures(actual, predicted) for predicted in (a, b)]
    # The better model goes first, so that swapping the two only flips the signs.
    blocks = assign_blocks(actual, [a, b] if exact[0]["rmse"] <= exact[1]["rmse"] else [b, a])
    resampled = [resampled_errors(actual, side, blocks, draws(blocks.count)) for side in (a, b)]
    return _bootstrapped(exact, resampled, len(actual), confidence, effect)


class Judged(NamedTuple):
    """One model's decision for each row, with its `losses` by name and any positive scores."""

    predicted: Ints
    losses: dict[str, Floats]
    scores: Floats | None


def compare_decisions(
    actual: Ints, sides: Sequence[Judged], positive: int | None, confidence: float, effect: float
) -> dict[str, Difference]:
    """Compare every figure of two classifiers but the ROC area.

    A share of a fixed set of rows gets McNemar's test, and the others a paired bootstrap.
    """
    n_classes = 1 + int(max(actual.max(), positive or 0, *(own.predicted.max() for own in sides)))
    # Sorted, so that swapping the two models only flips the signs.
    outputs = [row for own in sides for row in (own.predicted, *own.losses.values())]
    most = min(MAX_BLOCKS, max(_TALLY_CELLS // n_classes, 64))
    blocks = assign_blocks(actual, sorted(outputs, key=np.ndarray.tobytes), most)
    exact, resampled = (
        [_figures(actual, own, positive, n_classes, blocks, counts) for own in sides]
        for counts in (np.ones((1, blocks.count)), draws(blocks.count))
    )
    figures = [{name: float(values[0]) for name, values in own.items()} for own in exact]
    for own, shown, side in zip(resampled, figures, sides, strict=True):
        shown |= {name: float(losses.mean()) for name, losses in side.losses.items()}
        if side.scores is not None:  # Its resamples are of a coarser curve.
            precise = rank(side.scores, actual == positive).average_precision
            own["average_precision"] += precise - shown["average_precision"]
            shown["average_precision"] = precise
    found = _bootstrapped(figures, resampled, len(actual), confidence, effect)
    rates = {("accuracy", "error_rate"): [own.predicted == actual for own in sides]}
    for names, is_positive in (("tpr", "fnr"), True), (("tnr", "fpr"), False):
        rows = (actual == positive) == is_positive
        if positive is not None and rows.any():
            rates[names] = [(own.predicted[rows] == positive) == is_positive for own in sides]
    for (right, wrong), (a, b) in rates.items():
        found[right] = compare_accuracy(a, b, confidence, effect)
        found[wrong] = compare_accuracy(~a, ~b, confidence, effect)
    return found | ({"recall": found["tpr"]} if positive is not None else {})


def _figures(
    actual: Ints, side: Judged, positive: int | None, n_classes: int, blocks: Blocks, counts: Floats
) -> dict[str, Floats]:
    """Return each figure for each resample, which `counts` describes as `draws` does."""
    kinds = (actual, None), (side.predicted, None), (actual, actual == side.predicted)
    of_blocks, parts = [blocks.tally(own, n_classes, mask) for own, mask in kinds], []
    for some in np.array_split(counts, min(len(counts), len(counts) * n_classes // 2**15 + 1)):
        tallies = ClassCounts(*(some @ own for own in of_blocks))
        binary = {} if positive is None else binary_figures(tallies, positive)
        parts.append(overall_figures(tallies) | binary)
    figures = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    n_rows = counts @ of_blocks[0].sum(axis=1)
    for name, losses in side.losses.items():
        figures[name] = weighted_sums(counts, blocks.sums(losses)) / n_rows
    if side.scores is not None:
        area = make_objective("average_precision", actual, n_classes, DecisionRule(positive))
        figures["average_precision"] = area.resample(side.scores, blocks, counts)
    return figures


def _bootstrapped(
    exact: Sequence[dict[str, float]],
    resampled: Sequence[dict[str, Floats]],
    n_rows: int,
    confidence: float,
    effect: float,
) -> dict[str, Difference]:
    differences = {}
    for name in exact[0]:
        gaps = resampled[0][name] - resampled[1][name]
        if effect != 1:
            gaps += (gaps - (exact[0][name] - exact[1][name])) * (math.sqrt(effect) - 1)
        low, high = percentile_interval(gaps, confidence).tolist()
        if n_rows < 2 or math.isnan(low):
            differences[name] = Difference(exact[0][name], exact[1][name])
            continue
        beyond = min(np.sum(gaps <= 0), np.sum(gaps >= 0))
        p_value = min(1.0, float(2 * (beyond + 1) / (np.isfinite(gaps).sum() + 1)))
        differences[name] = Difference(exact[0][name], exact[1][name], (low, high), p_value)
    return differences
