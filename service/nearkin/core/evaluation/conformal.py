"""Label sets and intervals that hold the truth with a stated probability."""

import math
from dataclasses import dataclass

import numpy as np

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.predict.decisions import VOTE_TOLERANCE

# Keeps 0.7 × 10 from rounding up to the eighth row.
_ROUNDING = 1 - 1e-12


@dataclass(frozen=True, eq=False)
class NonconformityScores:
    """How badly each out-of-sample prediction fitted its truth, ascending."""

    values: Floats

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def limit(self, coverage: float) -> float:
        """Return the misfit that a new row stays within, or infinity if the rows are too few."""
        place = math.ceil((len(self.values) + 1) * coverage * _ROUNDING)
        return float(self.values[place - 1]) if place <= len(self.values) else math.inf


def rows_needed(coverage: float) -> int:
    """Return the fewest misfits that give a finite limit."""
    return math.ceil(coverage * _ROUNDING / (1 - coverage * _ROUNDING))


def label_nonconformity(probabilities: Floats, actual: Ints) -> NonconformityScores:
    """A misfit is minus the probability that the true class got."""
    return NonconformityScores(np.sort(-probabilities[np.arange(len(actual)), actual]))


def number_nonconformity(predicted: Floats, actual: Floats) -> NonconformityScores:
    """A misfit is the absolute error."""
    with np.errstate(over="ignore"):
        return NonconformityScores(np.sort(np.abs(predicted - actual)))


def label_sets(probabilities: Floats, limit: float) -> Bools:
    """Return which classes each row's set holds. The most probable ones are always in it."""
    least = np.minimum(-limit, probabilities.max(axis=1, keepdims=True))
    return np.asarray(probabilities >= least * (1 - VOTE_TOLERANCE))


def number_intervals(predicted: Floats, limit: float) -> Floats:
    """Return each row's interval, as (n_rows, 2). An end that is not finite is NaN."""
    with np.errstate(over="ignore"):
        ends = predicted[:, None] + np.array([-limit, limit])
    return np.where(np.isfinite(ends), ends, np.nan)
