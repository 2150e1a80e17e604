"""Confidence intervals for the areas under the ROC and precision-recall curves."""

import math

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.evaluation.ranking import Ranking
from nearkin.core.evaluation.rates import critical_z, ratio, wilson

_MAX_STEPS = 1024
# The weight of a variance formula against the observed variance. `benchmarks/intervals.py` chose
# it.
_PRIOR_ROWS = 10


def placements(ranking: Ranking) -> tuple[Floats, Floats]:
    """Return DeLong's placement values for each distinct score. A tie counts as a half.

    The first array has the share of negatives that score lower. The second has the share of
    positives that score higher.
    """
    tp, fp = ranking.tp, ranking.fp
    return (
        1 - (fp[1:] + fp[:-1]) / (2 * ranking.n_negative),
        (tp[1:] + tp[:-1]) / (2 * ranking.n_positive),
    )


def _delong_variance(ranking: Ranking) -> float:
    variance = 0.0
    for placement, counts in zip(placements(ranking), (ranking.tp, ranking.fp), strict=True):
        n = int(counts[-1])
        variance += float(np.sum(np.diff(counts) * (placement - ranking.auc) ** 2)) / (n * (n - 1))
    return variance


def delong_interval(ranking: Ranking, confidence: float) -> Floats:
    """Return DeLong's interval, clipped to [0, 1]. It needs two positives and two negatives."""
    if min(ranking.n_positive, ranking.n_negative) < 2:
        return np.full(2, np.nan)
    half_width = critical_z(confidence) * math.sqrt(_delong_variance(ranking))
    return np.clip([ranking.auc - half_width, ranking.auc + half_width], 0.0, 1.0)


def _dispersion(area: float, observed: float, expected: float, n_rows: int) -> float:
    """Return the ratio of an area's `observed` variance to a formula's, shrunk toward 1.

    Only the rows that are ranked wrongly show the variance. Near an area of 1 there are few of
    them.
    """
    evidence = 4 * area * (1 - area) * n_rows
    return (
        (evidence * observed / expected + _PRIOR_ROWS) / (evidence + _PRIOR_ROWS)
        if evidence
        else 1.0
    )


def auc_interval(ranking: Ranking, confidence: float) -> Floats:
    """Return the areas that a score test accepts. It needs two positives and two negatives.

    The variance at each area is Newcombe's (2006), so an area of 1 has an interval too. It is
    scaled toward DeLong's estimate, which allows for ties and for the shape of the curve.
    """
    m, n, area = ranking.n_positive, ranking.n_negative, ranking.auc
    if min(m, n) < 2:
        return np.full(2, np.nan)

    def variance(t: float) -> float:
        return t * (1 - t) * (1 + ((m + n) / 2 - 1) * ((1 - t) / (2 - t) + t / (1 + t))) / (m * n)

    dispersion = _dispersion(area, _delong_variance(ranking), variance(area), min(m, n))
    factor, ends = critical_z(confidence) ** 2 * dispersion, []
    for rejected in (0.0, 1.0):
        accepted = area
        for _ in range(50):
            t = (accepted + rejected) / 2
            is_accepted = (t - area) ** 2 <= factor * variance(t)
            accepted, rejected = (t, rejected) if is_accepted else (accepted, t)
        ends.append(accepted)
    return np.array(ends)


def coarse_points(counts: Ints, limit: int) -> Ints:
    """Return both ends, and up to `limit` evenly spread indices where cumulative `counts` rises."""
    rises = np.flatnonzero(np.diff(counts)) + 1
    if len(rises) > limit:
        rises = np.searchsorted(counts, np.linspace(0, counts[-1], limit + 1))
    return np.unique(np.concatenate([[0], rises, [len(counts) - 1]]))


def auc_of_steps(positives: Floats, negatives: Floats) -> Floats:
    """Return the ROC AUC from the row counts at each score. Scores descend along the last axis."""
    wins = np.sum(negatives * (np.cumsum(positives, -1) - positives / 2), -1)
    return ratio(wins, positives.sum(-1) * negatives.sum(-1))


def average_precision_of_steps(positives: Floats, negatives: Floats) -> Floats:
    """Return the average precision from the same counts as `auc_of_steps` takes."""
    tp = np.cumsum(positives, -1)
    precision = tp / np.maximum(tp + np.cumsum(negatives, -1), 1)
    return ratio(np.sum(positives * precision, -1), tp[..., -1])


def average_precision_interval(ranking: Ranking, confidence: float) -> Floats:
    """Return Wilson's interval with the positives as trials. It needs two of them.

    Their number is scaled toward the one that gives the delta method's variance.
    """
    m, area = ranking.n_positive, min(ranking.average_precision, 1.0)
    if m < 2:
        return np.full(2, np.nan)
    points = coarse_points(ranking.tp, _MAX_STEPS)
    tp, fp = ranking.tp[points], ranking.fp[points]
    positives, negatives, flagged = np.diff(tp), np.diff(fp), (tp + fp)[1:]
    precision = tp[1:] / flagged
    # How much one more row at each step would change the area. It moves all later precisions.
    of_negative = -np.cumsum((positives * precision / flagged)[::-1])[::-1] / m
    of_positive = (
        of_negative + (precision - area + np.cumsum((positives / flagged)[::-1])[::-1]) / m
    )
    variance = float(np.sum(positives * of_positive**2 + negatives * of_negative**2))
    trials = m / _dispersion(area, variance, area * (1 - area) / m, m)
    low, high = wilson(area * trials, trials, confidence)
    return np.array([min(low, area), max(high, area)])
