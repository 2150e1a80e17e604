"""Confidence intervals for the areas under the ROC and precision-recall curves."""

import math

import numpy as np
from scipy.special import expit, logit

from nearkin.core.arrays import Floats, Ints
from nearkin.core.evaluation.ranking import Ranking
from nearkin.core.evaluation.rates import critical_z, ratio
from nearkin.core.evaluation.resampling import N_RESAMPLES, SEED

MAX_STEPS = 128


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


def auc_interval(ranking: Ranking, confidence: float) -> Floats:
    """Return DeLong's interval, clipped to [0, 1]. It needs two positives and two negatives."""
    if min(ranking.n_positive, ranking.n_negative) < 2:
        return np.full(2, np.nan)
    variance = 0.0
    for placement, counts in zip(placements(ranking), (ranking.tp, ranking.fp), strict=True):
        n = int(counts[-1])
        variance += float(np.sum(np.diff(counts) * (placement - ranking.auc) ** 2)) / (n * (n - 1))
    half_width = critical_z(confidence) * math.sqrt(variance)
    return np.clip([ranking.auc - half_width, ranking.auc + half_width], 0.0, 1.0)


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
    """Return a seeded bootstrap interval. It needs two positive rows.

    A resample draws the row counts at each step of the curve, which equals drawing the rows.
    Adjacent steps are merged if there are over `MAX_STEPS`. The resamples give a standard error
    for a normal interval on the logit scale. A percentile interval would cover too rarely, because
    average precision is skewed near 1.
    """
    if ranking.n_positive < 2:
        return np.full(2, np.nan)
    exact = ranking.average_precision
    if exact >= 1:
        return np.ones(2)
    points = coarse_points(ranking.tp, MAX_STEPS)
    counts = np.concatenate([np.diff(ranking.tp[points]), np.diff(ranking.fp[points])])
    n = int(counts.sum())
    drawn = np.random.default_rng(SEED).multinomial(n, counts / n, N_RESAMPLES).astype(np.float64)
    resampled = average_precision_of_steps(*np.split(drawn, 2, axis=1))
    half_width = critical_z(confidence) * np.nanstd(resampled) / (exact * (1 - exact))
    return np.asarray(expit(logit(exact) + np.array([-half_width, half_width])))
