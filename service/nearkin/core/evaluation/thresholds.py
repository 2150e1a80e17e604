"""Picking the decision threshold that best meets a goal.

Each function takes a ranking with both positives and negatives, and returns a point: an index into
its thresholds. If several points are equally good, the one with the highest threshold wins.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from nearkin.core.arrays import Floats, Ints
from nearkin.core.evaluation.ranking import Ranking
from nearkin.core.evaluation.rates import exact_lower_bound

MAX_PRECISION_CANDIDATES = 40
_COST_TOLERANCE = 1e-12


@dataclass(frozen=True)
class ThresholdChoice:
    """A point, and its rate or that rate's bound. If no point qualifies, the best rate possible."""

    point: int | None
    reached: float


def best_youden(ranking: Ranking) -> int:
    """Return the point of the highest tpr − fpr."""
    return int(np.argmax(ranking.tp * ranking.n_negative - ranking.fp * ranking.n_positive))


def best_f1(ranking: Ranking) -> int:
    return int(np.argmax(ranking.tp / (ranking.tp + ranking.fp + ranking.n_positive)))


def closest_to_corner(ranking: Ranking) -> int:
    """Return the point of the ROC curve that is nearest to (0, 1)."""
    distances = np.hypot(ranking.fp / ranking.n_negative, 1 - ranking.tp / ranking.n_positive)
    return int(np.argmax(distances <= distances.min() * (1 + _COST_TOLERANCE)))


def top_share(ranking: Ranking, share: float) -> int:
    """Return the point that flags the most rows, but no more than `share` of them."""
    flagged = ranking.tp + ranking.fp
    return int(np.searchsorted(flagged, share * flagged[-1] * (1 + _COST_TOLERANCE), "right")) - 1


def least_cost(ranking: Ranking, fp_cost: float, fn_cost: float) -> int:
    cost = fp_cost * ranking.fp + fn_cost * (ranking.n_positive - ranking.tp)
    return int(np.argmax(cost <= cost.min() * (1 + _COST_TOLERANCE)))


def with_min_recall(
    ranking: Ranking, value: float, confidence: float | None, effect: float = 1
) -> ThresholdChoice:
    """Return the highest threshold whose recall, or its lower bound, is at least `value`.

    No correction for multiple tests is needed. Recall only grows as the threshold falls, so a bad
    threshold passes only if the lowest bad one does, and that is a single test.
    """

    def recall(point: int) -> float:
        if confidence is None:
            return int(ranking.tp[point]) / ranking.n_positive
        return float(_bound(ranking.tp[point], ranking.n_positive, 1 - confidence, effect))

    point = _first(ranking, lambda point: recall(point) >= value)
    return (
        ThresholdChoice(None, recall(-1))
        if point == len(ranking.tp)
        else ThresholdChoice(point, recall(point))
    )


def with_max_fpr(
    ranking: Ranking, value: float, confidence: float | None, effect: float = 1
) -> ThresholdChoice:
    """Return the point of highest recall whose fpr, or its upper bound, is at most `value`.

    No correction for multiple tests is needed, for the same reason as in `with_min_recall`.
    """

    def fpr(point: int) -> float:
        fp, n = int(ranking.fp[point]), ranking.n_negative
        if confidence is None:
            return fp / n
        return 1 - float(_bound(n - fp, n, 1 - confidence, effect))

    last = _first(ranking, lambda point: fpr(point) > value) - 1
    if last < 0:
        return ThresholdChoice(None, fpr(0))
    point = int(np.searchsorted(ranking.tp, ranking.tp[last]))
    return ThresholdChoice(point, fpr(point))


def with_min_precision(
    ranking: Ranking, value: float, confidence: float | None, effect: float = 1
) -> ThresholdChoice:
    """Return the point of highest recall whose precision, or its lower bound, is at least `value`.

    Precision is not monotonic. So with `confidence`, a Bonferroni correction is applied over a few
    candidate points, which are chosen without looking at the labels.
    """
    flagged = ranking.tp + ranking.fp
    precision: Floats
    if confidence is None:
        points = np.arange(1, len(flagged))
        precision = ranking.tp[points] / flagged[points]
    else:
        points = _candidates(flagged)
        risk = (1 - confidence) / len(points)
        precision = _bound(ranking.tp[points], flagged[points], risk, effect)
    meets = precision >= value
    if not meets.any():
        return ThresholdChoice(None, float(precision.max()))
    best = np.argmax(np.where(meets, ranking.tp[points], -1))
    return ThresholdChoice(int(points[best]), float(precision[best]))


def _bound(hits: ArrayLike, trials: ArrayLike, risk: float, effect: float) -> Floats:
    """Rows with a design `effect` count as that many times fewer independent ones."""
    return exact_lower_bound(np.divide(hits, effect), np.divide(trials, effect), risk)


def _first(ranking: Ranking, holds: Callable[[int], bool]) -> int:
    """Return the first point where the monotonic `holds` is true, or else the number of points."""
    return bisect_left(range(len(ranking.tp)), True, key=holds)


def _candidates(flagged: Ints) -> Ints:
    """Return all points that flag a row. If they are too many, space some geometrically."""
    if len(flagged) - 1 <= MAX_PRECISION_CANDIDATES:
        return np.arange(1, len(flagged))
    # Fewer than ten rows cannot give a useful bound.
    sizes = np.geomspace(10, flagged[-1], MAX_PRECISION_CANDIDATES).round()
    return np.unique(np.searchsorted(flagged, sizes))
