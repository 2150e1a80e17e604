"""Widening intervals where the test rows also train each other's models.

Two rows that are each other's neighbors tend to be right or wrong together. A *design effect* is
the factor by which that raises a figure's variance. These constants come from the problems in
`benchmarks/interval_cases.py`, where it ran from 0.9 to 1.6 in nearly all cases.

The graph of neighbors can estimate it, by voting again without each mutual neighbor. That gives
slightly narrower intervals for accuracy, but needs k more votes a row and a formula for each
figure.
"""

import math

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from nearkin.core.arrays import Floats, Ints
from nearkin.core.evaluation.rates import critical_z

DESIGN_EFFECT = 1.5
# A ROC area also compares the scores of different models, and rare positives bias it downward.
AUC_DESIGN_EFFECT = 1.8


def widened(confidence: float, design_effect: float) -> float:
    """Return the level at which an interval for independent rows reaches `confidence` here."""
    if design_effect == 1:
        return confidence
    tails = 2 * float(ndtr(-critical_z(confidence) * math.sqrt(design_effect)))
    return max(confidence, 1 - max(tails, 1e-15))


def cluster_effect(losses: Floats, clusters: Ints) -> float:
    """Return the design effect of a mean loss, if rows with equal `clusters` go together.

    It is at least 1, and allows for being estimated from few clusters as Student's t does.
    """
    numbers = np.unique_inverse(clusters).inverse_indices
    deviations, n_clusters = losses - losses.mean(), int(numbers.max()) + 1
    if n_clusters < 2 or not deviations.any():  # Nothing shows that a cluster's rows differ.
        return float(np.bincount(numbers)[numbers].mean())
    ratio = np.sum(np.bincount(numbers, deviations) ** 2) / np.sum(deviations**2)
    few = n_clusters / (n_clusters - 1) * (stdtrit(n_clusters - 1, 0.975) / ndtri(0.975)) ** 2
    return max(1.0, float(ratio * few))


def stretch(confidence: float, design_effect: float) -> float:
    """Return how much wider an interval must be where `widened` has reached its limit."""
    wanted = critical_z(confidence) * math.sqrt(design_effect)
    reached = critical_z(widened(confidence, design_effect))
    return max(1.0, wanted / reached - 1e-3) if 0 < reached < math.inf else 1.0
