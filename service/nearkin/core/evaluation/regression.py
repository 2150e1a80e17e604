"""Scores for predicted numbers."""

import math
from dataclasses import dataclass

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.evaluation.means import mean_interval
from nearkin.core.evaluation.rates import ratio
from nearkin.core.evaluation.resampling import Blocks, weighted_sums


@dataclass(frozen=True, eq=False)
class _Terms:
    """Each row's error and target deviation, divided by 2^exponent so squares cannot overflow."""

    errors: Floats
    error_exponent: int
    deviations: Floats
    deviation_exponent: int

    def columns(self) -> tuple[Floats, ...]:
        ones = np.ones(len(self.errors))
        return ones, np.abs(self.errors), self.errors**2, self.deviations, self.deviations**2

    def figures(self, totals: list[Floats]) -> dict[str, Floats]:
        """Return the scores from the sums of `columns`. A score that overflows is NaN."""
        n, absolute, squared, drift, spread = totals
        variation = spread - ratio(drift * drift, n)
        unexplained = ratio(squared, np.where(variation > 1e-12 * spread, variation, 0))
        unit = self.error_exponent
        with np.errstate(over="ignore"):
            figures = {
                "mse": np.ldexp(ratio(squared, n), 2 * unit),
                "rmse": np.ldexp(np.sqrt(ratio(squared, n)), unit),
                "mae": np.ldexp(ratio(absolute, n), unit),
                "r2": 1 - np.ldexp(unexplained, 2 * (unit - self.deviation_exponent)),
            }
        return {name: np.where(np.isinf(value), np.nan, value) for name, value in figures.items()}


def _in_units(values: Floats) -> tuple[Floats, int]:
    """Return `values` divided by a power of two that brings them within ±1, and its exponent."""
    exponent = math.frexp(float(np.abs(values).max()))[1]
    return np.ldexp(values, -exponent), exponent


def _terms(actual: Floats, predicted: Floats) -> _Terms:
    errors, error_exponent = _in_units(predicted / 2 - actual / 2)
    targets, target_exponent = _in_units(actual)
    targets -= targets.min()  # This makes a constant target exactly 0. The mean alone might not.
    return _Terms(errors, error_exponent + 1, targets - targets.mean(), target_exponent)


def mean_of(values: Floats) -> float:
    """Return the mean, even if the sum would overflow."""
    scaled, exponent = _in_units(values)
    return math.ldexp(float(np.clip(scaled.mean(), scaled.min(), scaled.max())), exponent)


def error_figures(actual: Floats, predicted: Floats) -> dict[str, float]:
    """Return mse, rmse, mae and r2. The last is undefined for a constant target."""
    terms = _terms(actual, predicted)
    figures = terms.figures([np.asarray(column.sum()) for column in terms.columns()])
    return {name: float(value) for name, value in figures.items()}


def resampled_errors(
    actual: Floats, predicted: Floats, blocks: Blocks, draw_counts: Floats
) -> dict[str, Floats]:
    """Return `error_figures` for each resample. `draw_counts` is (n_resamples, n_blocks)."""
    terms = _terms(actual, predicted)
    return terms.figures(
        [weighted_sums(draw_counts, blocks.sums(column)) for column in terms.columns()]
    )


def error_intervals(actual: Floats, predicted: Floats, confidence: float) -> dict[str, Floats]:
    """Return an interval for each of `error_figures`. It needs two rows.

    Errors have no upper limit, so the upper ends imagine one more row with the largest error seen.
    """
    terms, n = _terms(actual, predicted), len(actual)
    ones, absolute, squared, drift, spread = terms.columns()
    mae, mse = (mean_interval(own, own.max(), confidence, 1) for own in (absolute, squared))

    def figures(mean_squares: Floats) -> dict[str, Floats]:
        totals = [np.full(2, column.sum()) for column in (ones, drift, spread)]
        return terms.figures([totals[0], n * mae, n * mean_squares, *totals[1:]])

    intervals = figures(mse)
    if squared.any() and spread.any():
        # 1 − r² is a ratio. Its logarithm varies as that of `mse` does, times `relative`.
        shares, largest = squared / squared.sum(), (squared.max() / squared.sum()) ** 2
        of_ratio, of_mse = (np.sum((shares - own) ** 2) for own in (spread / spread.sum(), 1 / n))
        relative = math.sqrt((of_ratio + largest) / (of_mse + largest))
        intervals["r2"] = figures(squared.mean() * (mse / squared.mean()) ** relative)["r2"][::-1]
    exact = error_figures(actual, predicted)
    return {
        name: np.array([np.minimum(low, exact[name]), np.maximum(high, exact[name])])
        if n > 1
        else np.full(2, np.nan)
        for name, (low, high) in intervals.items()
    }


# The next stretch of time may drift this many times as far, in squares, as the tested one did.
# `benchmarks.honesty` checks that on random walks.
_DRIFT_RATIO = 12


def drift_intervals(actual: Floats, predicted: Floats, runs: Ints) -> dict[str, Floats]:
    """Return the range of each of `error_figures` that a drifting level leaves open.

    `runs` numbers the runs of rows in time. What the errors of a run share is one draw of the
    drift, however many rows show it, and later rows will get another.
    """
    terms, (_, _, runs, sizes) = _terms(actual, predicted), np.unique_all(runs)
    n = len(actual)

    def shared(values: Floats) -> float:
        """The sum of squares of the runs' means, beyond what noise alone would give."""
        means = np.bincount(runs, values) / sizes
        noise = np.sum((values - means[runs]) ** 2) / max(n - len(sizes), 1)
        return max(0.0, float(sizes @ means**2 - 2 * len(sizes) * noise))

    _, absolute, squared, _, spread = (float(column.sum()) for column in terms.columns())
    squares = squared + shared(terms.errors) * np.array([-1.0, _DRIFT_RATIO])
    spreads = spread + shared(terms.deviations) * np.array([_DRIFT_RATIO, -1.0])
    sums = absolute * np.sqrt(squares / (squared or 1))
    found = terms.figures([np.full(2, n), sums, squares, np.zeros(2), spreads])
    return found | {"r2": found["r2"][::-1]}
