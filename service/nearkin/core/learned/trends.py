"""What happens outside the training range, where the trees and the network are flat.

A clear trend in a number or a date is followed in a straight line. Any step outside also gives a
*drift*: the size of an error that calibration on the training rows cannot show.
"""

from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.jit import kernel

# A trend is clear if a line explains this much of the feature's effect. It is followed for at most
# this many times the training range.
_CLEAR, _FARTHEST = 0.8, 2
# An end that lies more standard deviations from the mean has too few rows to show a trend.
_THIN = 4
# A trend that is followed may still bend, by this share of its slope.
_BEND = 0.25


class Trends(NamedTuple):
    """A column for each feature. Both rows of each array are for its low and its high end.

    `slopes` and `drifts` are in standardized targets for each width of the range. `jump` is the
    drift of a row with a date beyond the range, however near that date is. The score of such a
    row lacks the trend of each date that `has_line`, which is added from the middle of the range.
    """

    ends: Floats
    slopes: Floats
    drifts: Floats
    jump: Floats
    has_line: Bools

    def with_lines(self, features: Ints, lines: Floats) -> "Trends":
        slopes, drifts, has_line = self.slopes.copy(), self.drifts.copy(), self.has_line.copy()
        features, lines = features[lines != 0], lines[lines != 0]
        slopes[:, features], drifts[:, features], has_line[features] = (
            lines,
            _BEND * abs(lines),
            True,
        )
        return self._replace(slopes=slopes, drifts=drifts, has_line=has_line)

    def steps(self, values: Floats, is_later: Bools) -> Floats:
        """Return how far each value is above its range or below it, in widths of that range."""
        return _steps(values, is_later, self.ends, self.has_line)

    def effects(self, steps: Floats) -> Floats:
        return np.asarray(_at_end(self.slopes, steps) * steps.clip(-_FARTHEST, _FARTHEST))

    def drift(self, steps: Floats, is_later: Bools) -> Floats:
        unfollowed = _at_end(self.slopes, steps) * steps - self.effects(steps)
        each = abs(_at_end(self.drifts, steps) * steps) + abs(unfollowed)
        return np.asarray(np.sqrt((each**2).sum(axis=1) + is_later * self.jump**2))


@kernel
def _steps(values: Floats, is_later: Bools, ends: Floats, has_line: Bools) -> Floats:
    """Halves are subtracted, since they cannot overflow."""
    steps = np.zeros(values.shape)
    for i in range(len(values)):
        for j in range(values.shape[1]):
            value, low, high = values[i, j] / 2, ends[0, j] / 2, ends[1, j] / 2
            start = (low + high) / 2 if is_later[i] and has_line[j] else min(max(value, low), high)
            step = (value - start) / (high - low)
            steps[i, j] = min(max(step, -1e6), 1e6) if high > low and abs(step) < np.inf else 0.0
    return steps


def _at_end(pairs: Floats, steps: Floats) -> Floats:
    return np.asarray(np.where(steps < 0, pairs[0], pairs[1]))


def fit_trends(ends: Floats, values: Floats, effects: Floats, jump: float) -> Trends:
    """`effects` has the effect of each of some rows' `values` on their score."""
    slopes, drifts = np.zeros((2, *ends.shape))
    for j, (low, high) in enumerate(ends.T):
        is_inside = (values[:, j] >= low) & (values[:, j] <= high)
        if low == high or is_inside.sum() < 2:
            continue
        x, y = (values[is_inside, j] / 2 - low / 2) / (high / 2 - low / 2), effects[is_inside, j]
        whole = _slope(x, y)
        drifts[:, j] = y.std() / max(x.std(), 0.1)
        if len(np.unique(x)) <= 4 or not whole**2 * x.var() > _CLEAR * y.var() > 0:
            continue
        for end, half in enumerate([x <= x.mean(), x >= x.mean()]):
            if abs(end - x.mean()) < _THIN * x.std():
                slopes[end, j] = whole * np.clip(_slope(x[half], y[half]) / whole, 0, 2)
                drifts[end, j] = _BEND * abs(whole) + abs(slopes[end, j] - whole) / 2
    return Trends(ends, slopes, drifts, np.array([jump]), np.zeros(ends.shape[1], np.bool_))


def _slope(x: Floats, y: Floats) -> float:
    return float(((x - x.mean()) * y).mean() / x.var()) if x.var() > 1e-12 else 0.0
