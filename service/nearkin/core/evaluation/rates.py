"""Proportions and their confidence intervals."""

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


def critical_z(confidence: float) -> float:
    """Return the z value of a two-sided normal interval, such as 1.96 for 0.95."""
    return float(-ndtri((1 - confidence) / 2))


def wilson(hits: ArrayLike, trials: ArrayLike, confidence: float) -> Floats:
    """Return Wilson's score interval, as (..., 2). It is NaN without trials."""
    z = critical_z(confidence)
    share, shift = ratio(hits, trials), ratio(z * z, trials)
    center = share + shift / 2
    half_width = np.sqrt(shift * share * (1 - share) + shift * shift / 4)
    # At a share of 0 or 1, one end must equal the share exactly, whatever the rounding.
    low = np.where(share == 0, 0, np.clip((center - half_width) / (1 + shift), 0, share))
    high = np.where(share == 1, 1, np.clip((center + half_width) / (1 + shift), share, 1))
    return np.stack([low, high], axis=-1)


def exact_lower_bound(hits: ArrayLike, trials: ArrayLike, risk: float) -> Floats:
    """Return Clopper and Pearson's bound, which is too high with probability at most `risk`."""
    bound = betaincinv(np.where(np.equal(hits, 0), 1, hits), np.subtract(trials, hits) + 1, risk)
    return np.where(np.equal(hits, 0), 0.0, bound)
