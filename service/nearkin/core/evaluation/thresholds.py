"""Picking the threshold that serves a goal.

Each function returns a point of a ranking that has rows of both kinds. Of points that serve
equally well, the one with the highest threshold wins.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.evaluation.ranking import Ranking
from nearkin.core.evaluation.rates import exact_lower_bound

MAX_PRECISION_CANDIDATES = 40
_COST_TOLERANCE = 1e-12


@dataclass(frozen=True)
class Pick:
    """A point, and the rate there or its bound. Without a point, `reached` is the best in reach."""

    point: int | None
    reached: float


def best_youden(ranking: Ranking) -> int:
    """Return the point of the highest tpr − fpr."""
    return int(np.argmax(ranking.tp * ranking.n_negative - ranking.fp * ranking.n_positive))


def best_f1(ranking: Ranking) -> int:
    return int(np.argmax(ranking.tp / (ranking.tp + ranking.fp + ranking.n_positive)))


def least_cost(ranking: Ranking, fp_cost: float, fn_cost: float) -> int:
    cost = fp_cost * ranking.fp + fn_cost * (ranking.n_positive - ranking.tp)
    return int(np.argmax(cost <= cost.min() * (1 + _COST_TOLERANCE)))


def with_min_recall(ranking: Ranking, value: float, confidence: float | None) -> Pick:
    """Return the highest threshold whose recall, or its lower bound, is at least `value`.

    The search costs no confidence. Recall only grows as the threshold falls, so a bad threshold
    passes only if the lowest bad one does, and that is a single test.
    """

    def recall(point: int) -> float:
        if confidence is None:
            return int(ranking.tp[point]) / ranking.n_positive
        return float(exact_lower_bound(ranking.tp[point], ranking.n_positive, 1 - confidence))

    point = _first(ranking, lambda point: recall(point) >= value)
    return Pick(None, recall(-1)) if point == len(ranking.tp) else Pick(point, recall(point))


def with_max_fpr(ranking: Ranking, value: float, confidence: float | None) -> Pick:
    """Return the point of most recall whose fpr, or its upper bound, is at most `value`.

    The search costs no confidence, for the same reason as in `with_min_recall`.
    """

    def fpr(point: int) -> float:
        fp, n = int(ranking.fp[point]), ranking.n_negative
        if confidence is None:
            return fp / n
        return 1 - float(exact_lower_bound(n - fp, n, 1 - confidence))

    last = _first(ranking, lambda point: fpr(point) > value) - 1
    if last < 0:
        return Pick(None, fpr(0))
    point = int(np.searchsorted(ranking.tp, ranking.tp[last]))
    return Pick(point, fpr(point))


def with_min_precision(ranking: Ranking, value: float, confidence: float | None) -> Pick:
    """Return the point of most recall whose precision, or its lower bound, is at least `value`.

    Precision goes up and down, so with `confidence` the risk is split evenly over a few
    candidates, which are chosen without looking at the labels.
    """
    flagged = ranking.tp + ranking.fp
    precision: Floats
    if confidence is None:
        points = np.arange(1, len(flagged))
        precision = ranking.tp[points] / flagged[points]
    else:
        points = _candidates(flagged)
        risk = (1 - confidence) / len(points)
        precision = exact_lower_bound(ranking.tp[points], flagged[points], risk)
    meets = precision >= value
    if not meets.any():
        return Pick(None, float(precision.max()))
    best = np.argmax(np.where(meets, ranking.tp[points], -1))
    return Pick(int(points[best]), float(precision[best]))


def _first(ranking: Ranking, holds: Callable[[int], bool]) -> int:
    """Return the first point from which on `holds` is true, or the number of points."""
    return bisect_left(range(len(ranking.tp)), True, key=holds)


def _candidates(flagged: Ints) -> Ints:
    """Return every point that flags a row, or some whose numbers of flagged rows grow evenly."""
    if len(flagged) - 1 <= MAX_PRECISION_CANDIDATES:
        return np.arange(1, len(flagged))
    # Fewer than ten rows prove next to nothing.
    sizes = np.geomspace(10, flagged[-1], MAX_PRECISION_CANDIDATES).round()
    return np.unique(np.searchsorted(flagged, sizes))
