"""Widening intervals where the test rows also train each other's models.

Two rows that are each other's neighbors tend to be right or wrong together. A *design effect* is
the factor by which that raises a figure's variance. These constants come from the problems in
`benchmarks/interval_cases.py`, where it ran from 0.9 to 1.6 in nearly all cases.

The graph of neighbors can estimate it, by voting again without each mutual neighbor. That gives
slightly narrower intervals for accuracy, but needs k more votes a row and a formula for each
figure.
"""

import math

from scipy.special import ndtr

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
