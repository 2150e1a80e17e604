"""Conformal prediction: label sets and intervals that cover the truth with a stated probability."""

import math
from dataclasses import dataclass

import numpy as np

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.predict.decisions import VOTE_TOLERANCE
from nearkin.core.predict.scores import ClassScores

# Keeps rounding error from pushing a whole rank, such as 0.7 × 10, up to the next one.
_ROUNDING = 1 - 1e-12


@dataclass(frozen=True, eq=False)
class NonconformityScores:
    """How wrong each out-of-sample prediction was, in ascending order."""

    values: Floats

    def limit(self, coverage: float) -> float:
        """Return the conformal quantile for `coverage`, or infinity if there are too few rows."""
        rank = math.ceil((len(self.values) + 1) * coverage * _ROUNDING)
        return float(self.values[rank - 1]) if rank <= len(self.values) else math.inf


def rows_needed(coverage: float) -> int:
    """Return the fewest calibration rows that give a finite limit."""
    return math.ceil(coverage * _ROUNDING / (1 - coverage * _ROUNDING))


def label_nonconformity(probabilities: ClassScores, actual: Ints) -> NonconformityScores:
    """Score each row by the negated probability of its true class."""
    return NonconformityScores(np.sort(-probabilities.of(actual)))


def number_nonconformity(predicted: Floats, actual: Floats) -> NonconformityScores:
    """Score each row by its absolute error."""
    with np.errstate(over="ignore"):
        return NonconformityScores(np.sort(np.abs(predicted - actual)))


def label_sets(probabilities: Floats, limit: float) -> Bools:
    """Return a mask of the classes in each row's set. The most probable are always included."""
    least = np.minimum(-limit, probabilities.max(axis=1, keepdims=True))
    return np.asarray(probabilities >= least * (1 - VOTE_TOLERANCE))


def number_intervals(predicted: Floats, limit: float) -> Floats:
    """Return each row's interval, as (n_rows, 2). An end that is not finite is NaN."""
    with np.errstate(over="ignore"):
        ends = predicted[:, None] + np.array([-limit, limit])
    return np.where(np.isfinite(ends), ends, np.nan)
