"""Shares of rows, and how far they can be trusted."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, ndtri

from nearkin.core.arrays import Floats


def ratio(part: ArrayLike, whole: ArrayLike) -> Floats:
    """Return `part` over `whole`, and NaN where `whole` is 0."""
    return np.asarray(np.true_divide(part, np.where(np.equal(whole, 0), np.nan, whole)))


def defined_mean(values: Floats, axis: int = -1) -> Floats:
    """Return the mean of the values that are not NaN, or NaN if there are none."""
    return ratio(np.nansum(values, axis), np.sum(~np.isnan(values), axis))


def normal_reach(confidence: float) -> float:
    """Return how many standard errors a two-sided normal interval reaches each way."""
    return float(-ndtri((1 - confidence) / 2))


def wilson(hits: ArrayLike, trials: ArrayLike, confidence: float) -> Floats:
    """Return Wilson's score interval, as (..., 2). It is NaN without trials."""
    z = normal_reach(confidence)
    share, slack = ratio(hits, trials), ratio(z * z, trials)
    center = share + slack / 2
    reach = np.sqrt(slack * share * (1 - share) + slack * slack / 4)
    # At a share of 0 or 1 an end is the share itself, which rounding could otherwise miss.
    low = np.where(share == 0, 0, np.clip((center - reach) / (1 + slack), 0, share))
    high = np.where(share == 1, 1, np.clip((center + reach) / (1 + slack), share, 1))
    return np.stack([low, high], axis=-1)


def exact_lower_bound(hits: ArrayLike, trials: ArrayLike, risk: float) -> Floats:
    """Return Clopper and Pearson's bound, which is too high with probability at most `risk`."""
    bound = betaincinv(np.maximum(hits, 1), np.subtract(trials, hits) + 1, risk)
    return np.where(np.equal(hits, 0), 0.0, bound)
