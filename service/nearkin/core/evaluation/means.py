"""Confidence intervals for a mean loss."""

import numpy as np
from scipy.special import gammaincinv

from nearkin.core.arrays import Floats


def mean_interval(losses: Floats, worst: float, confidence: float, worst_rows: float) -> Floats:
    """Return an interval for the mean of non-negative `losses`, from gamma distributions.

    Much of a mean loss can come from rows so rare that the sample has none. So the upper end
    imagines `worst_rows` more rows with the loss `worst`, and the lower end half a row with none.
    For losses of 0 and 1, this is close to Jeffreys' interval.
    """
    n, mean, tail = len(losses), float(losses.mean()), (1 - confidence) / 2
    squares, ends = float(np.sum((losses - mean) ** 2)), []
    for quantile, loss, count in ((tail, 0.0, 0.5), (1 - tail, worst, worst_rows)):
        total = n + count
        center = (n * mean + count * loss) / total
        variance = (squares + (loss - mean) ** 2 * n * count / total) / total**2
        shape = center**2 / variance if variance > 0 else np.inf
        ends.append(center * gammaincinv(shape, quantile) / shape if 0 < shape < 1e15 else center)
    return np.array([min(ends[0], mean), max(ends[1], mean)])


def bounded_mean_interval(losses: Floats, best: float, worst: float, confidence: float) -> Floats:
    """Like `mean_interval`, for losses that cannot leave the range from `best` to `worst`."""
    unit = (worst - best) or 1.0
    ends = mean_interval((losses - best) / unit, (worst - best) / unit, confidence, 0.5)
    mean = losses.mean()
    low, high = np.clip(best + unit * ends, best, worst)
    return np.array([min(low, mean), max(high, mean)])
