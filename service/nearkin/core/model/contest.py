"""Judging models against each other, and against a constant prediction, on the same rows."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from nearkin.core.arrays import Floats
from nearkin.core.model.pairs import errors_of

# A difference is clear if it is this many standard errors.
CLEAR = 2.0
# It is beyond doubt at this many, which suits a test that is made again and again.
SURE = 3.0


def lead(a: Floats, b: Floats) -> float:
    """Return by how many standard errors the squares of the errors `a` are below those of `b`."""
    unit = max(a.max(), b.max()) or 1
    gains = (b / unit) ** 2 - (a / unit) ** 2
    error = gains.std() / np.sqrt(max(len(gains) - 1, 1))
    return (
        float(gains.mean() / error) if error else float(np.sign(gains.mean()) * len(gains) ** 0.5)
    )


def p_value(a: Floats, b: Floats) -> float:
    return float(2 * ndtr(-abs(lead(a, b))))


def root_mean_square(errors: Floats) -> float:
    unit = float(errors.max()) or 1
    return unit * float(np.sqrt(np.mean((errors / unit) ** 2)))


class Truth(NamedTuple):
    """The targets of some test rows: numbers, or indices of `n_classes` classes."""

    actual: Floats
    n_classes: int

    def errors(self, output: Floats) -> Floats:
        """`output` is (n_rows, n_outputs)."""
        return errors_of(output, self.actual, are_classes=bool(self.n_classes))

    def baseline(self, known: Floats | None = None) -> Floats:
        """Return the errors of the mean or class shares of some `known` targets, or of these."""
        actual, known = self.actual, self.actual if known is None else known
        if not self.n_classes:
            return np.asarray(np.abs(actual - np.sum(known / len(known))))
        shares = np.bincount(known.astype(np.int64), minlength=self.n_classes) / len(known)
        by_class = np.sqrt(np.maximum(shares @ shares - 2 * shares + 1, 0))
        return np.asarray(by_class[actual.astype(np.int64)])

    def agreement(self, output: Floats) -> float:
        """Return the covariance of predictions and targets, in its standard errors under chance."""
        actual = self.actual[:, None]
        truth = 1.0 * (np.arange(self.n_classes) == actual) if self.n_classes else actual
        scaled = (own / (np.abs(own).max() or 1) for own in (output, truth))
        products = np.sum(np.prod([own - own.mean(axis=0) for own in scaled], axis=0), axis=1)
        return float(products.sum() / (np.linalg.norm(products) or 1)) if np.ptp(actual) else 0.0

    @property
    def figure_name(self) -> str:
        return "brier" if self.n_classes else "rmse"

    def figure(self, errors: Floats, *, has_positive: bool) -> float:
        """Return the figure as `/evaluate` does: a positive class halves a Brier score."""
        if not self.n_classes:
            return root_mean_square(errors)
        return root_mean_square(errors) ** 2 / (2 if has_positive and self.n_classes == 2 else 1)
