"""How surprising a cell is, given the other cells of its row.

A *surprise* is the log of how much likelier the cell is as an error than as what its row predicts.
An error is taken to be another row's value or, less often, any value at all. So a rare value that
nothing contradicts is hardly surprising, and the wrong cell is more so than those that it misleads.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, softmax

from nearkin.core.arrays import Floats, Ints

# The share of errors that are any value at all, and the width of the range that those fall in.
_WILD, _WILD_WIDTH = 0.5, 20
# The share of a column at each end that is not trusted to show how large its numbers can be.
_TAIL, _KNOTS, _REACH = 0.05, 65, 1000
# Up to this share of the residuals is left out, if they are this many times their band's usual one.
# So are the numbers beyond this height.
_TRIMMED, _FAR, _FAR_HEIGHT = 0.03, 5, 5
# Chosen on the cleaning benchmark's development tables.
_QUANTILES, _BAND_ROWS, _MOST_BANDS, _BANDWIDTH, _LEAST_BANDWIDTH = 48, 100, 24, 0.5, 0.15


class Warp(NamedTuple):
    """Maps a column's numbers to normal scores, and on a logarithmic scale beyond its tails."""

    center: float
    unit: float
    knots: Floats
    heights: Floats

    @staticmethod
    def fit(numbers: Floats) -> "Warp":
        values, counts = np.unique(numbers, return_counts=True)
        # Where most cells are 0, it is the others that say how large a number can be.
        weights = np.minimum(counts, max(2 * _TAIL * len(numbers), 3))
        tail = np.clip(2.5 / len(numbers), _TAIL, 0.25)
        shares = np.linspace(tail, 1 - tail, _KNOTS)
        knots = np.unique(np.quantile(values, shares, weights=weights, method="inverted_cdf"))
        heights = ndtri((np.cumsum(weights) - weights / 2) / weights.sum())
        heights = heights[np.searchsorted(values, knots)]
        # Numbers of one sign are compared by their ratios. Among those of both, 0 is no
        # special place, so they are measured from their middle.
        n_rarer = min(np.sum(values < 0), np.sum(values > 0))
        is_signed = knots[0] < 0 < knots[-1] or n_rarer > max(4, 0.01 * len(values))
        smallest = min(abs(knots[knots != 0]), default=1.0)
        unit = max(np.ptp(knots) / 2 if is_signed else smallest / 4, 1e-7)
        center = float(np.median(knots)) if is_signed else 0.0
        knots = np.arcsinh((knots - center) / unit)
        # Each tail goes on as its half of the column does.
        halves = np.ptp(knots[: len(knots) // 2 + 1]), np.ptp(knots[(len(knots) - 1) // 2 :])
        rises = np.array([-_REACH, _REACH]) * max(np.ptp(heights) / 2, 1)
        ends = knots[[0, -1]] + [-_REACH, _REACH] * np.where(halves, halves, 0.5)
        heights = np.sort([*heights, *heights[[0, -1]] + rises])
        return Warp(center, unit, np.sort([*knots, *ends]), heights)

    def of(self, numbers: Floats) -> Floats:
        scaled = np.arcsinh((numbers - self.center) / self.unit)
        return np.asarray(np.interp(scaled, self.knots, self.heights))


class Residuals(NamedTuple):
    """The quantiles of a warped column, and of its residuals in each band of its predictions.

    The worst residuals are left out, so that some rows with one error cannot make it look usual.
    """

    cuts: Floats
    by_band: Floats
    overall: Floats
    n_rows: int

    @staticmethod
    def fit(actual: Floats, predicted: Floats) -> "Residuals":
        n_bands = int(np.clip(len(actual) // _BAND_ROWS, 1, _MOST_BANDS))
        bands = np.array_split(np.argsort(predicted, kind="stable"), n_bands)
        residuals, sizes = actual - predicted, np.empty(len(actual))
        for own in bands:
            off = abs(residuals[own] - np.median(residuals[own]))
            sizes[own] = off / max(np.median(off), _LEAST_BANDWIDTH)
        # Where most cells have one value, every other value is a far residual.
        sizes *= 2 * np.unique(actual, return_counts=True)[1].max() < len(actual)
        is_kept = sizes <= max(_FAR, np.quantile(sizes, 1 - _TRIMMED, method="lower"))
        is_kept &= abs(actual) < _FAR_HEIGHT
        by_band = [_quantiles(residuals[own[is_kept[own]]]) for own in bands]
        cuts = predicted[[own[0] for own in bands[1:]]]
        return Residuals(cuts, np.array(by_band), _quantiles(actual[is_kept]), len(actual))

    def judge(self, actual: Floats, predicted: Floats) -> tuple[Floats, Floats]:
        """Return the surprises, and the medians that were expected."""
        bands = np.searchsorted(self.cuts, predicted, "right")
        medians = np.median(self.by_band, axis=1)
        spreads = abs(self.by_band - medians[:, None]).mean(axis=1)
        widths = np.maximum(_BANDWIDTH * spreads, _LEAST_BANDWIDTH)[bands]
        usual = _density(actual, self.overall, widths)
        likely = _density(actual - predicted, self.by_band[bands], widths)
        likely += usual / self.n_rows  # The rows cannot show that a usual value is any rarer.
        as_error = (1 - _WILD) * usual + _WILD / _WILD_WIDTH
        return np.log(as_error / likely), predicted + medians[bands]


def _quantiles(values: Floats) -> Floats:
    values = values if len(values) else np.zeros(1)
    return np.quantile(values, (np.arange(_QUANTILES) + 0.5) / _QUANTILES, method="nearest")


def _density(at: Floats, centers: Floats, widths: Floats) -> Floats:
    """Return a mean of Student's t kernels with 7 degrees of freedom."""
    steps = ((at[:, None] - centers) / widths[:, None]).clip(-1e20, 1e20)
    return np.asarray((0.385 / (1 + steps**2 / 7) ** 4).mean(axis=1) / widths)


def judge_levels(codes: Ints, logits: Floats, counts: Ints) -> tuple[Floats, Floats]:
    """Return the surprises and the likeliest codes. The last code stands for all rare levels."""
    likely = softmax(logits, axis=1)[np.arange(len(codes)), codes] + 0.5 / counts.sum()
    as_error = (1 - _WILD) * counts[codes] / counts.sum() + _WILD / len(counts)
    return np.log(as_error / likely), logits[:, :-1].argmax(axis=1).astype(np.float64)
