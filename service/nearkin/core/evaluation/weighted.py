"""Figures in which each test row counts by its weight, and the jackknife for their errors."""

from collections.abc import Callable

import numpy as np

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.evaluation.classification import ClassCounts
from nearkin.core.evaluation.rates import ratio

# Computes figures, by name, from a weight for each row.
Figures = Callable[[Floats], dict[str, Floats]]

_BLOCKS = 100


def tally(actual: Ints, predicted: Ints, n_classes: int, weights: Floats) -> ClassCounts:
    parts = (actual, weights), (predicted, weights), (actual, weights * (actual == predicted))
    sums = (np.bincount(labels, own, n_classes) for labels, own in parts)
    return ClassCounts(*(np.asarray(own, np.float64) for own in sums))


def area_figures(scores: Floats, is_positive: Bools) -> Figures:
    steps = np.unique(-scores, return_inverse=True)[1]

    def figures(weights: Floats) -> dict[str, Floats]:
        hits, misses = (np.bincount(steps, weights * own) for own in (is_positive, ~is_positive))
        tp, fp = np.cumsum(hits), np.cumsum(misses)
        return {
            "roc_auc": ratio(np.sum(misses * (tp - hits / 2)), tp[-1] * fp[-1]),
            "average_precision": ratio(np.nansum(hits * ratio(tp, tp + fp)), tp[-1]),
        }

    return figures


def error_figures(actual: Floats, predicted: Floats, weights: Floats) -> dict[str, Floats]:
    shares = ratio(weights, weights.sum())
    errors, targets = predicted - actual, actual - actual[weights.argmax()]
    with np.errstate(all="ignore"):
        mse, mean = np.sum(shares * errors**2), np.sum(shares * targets)
        r2 = 1 - ratio(mse, np.sum(shares * (targets - mean) ** 2))
    return {"mse": mse, "rmse": np.sqrt(mse), "mae": np.sum(shares * np.abs(errors)), "r2": r2}


def kish_effect(weights: Floats) -> float:
    """Return the factor by which unequal weights raise the variance of a mean."""
    return float(np.mean((weights / weights.mean()) ** 2))


def standard_errors(
    figures: Figures, weights: Floats, check: Callable[[], None]
) -> dict[str, Floats]:
    """Leave out each of some random blocks of rows in turn. `check` is called between them."""
    count = min(len(weights), _BLOCKS)
    blocks, found = np.random.default_rng(0).permutation(len(weights)) % count, []
    for block in range(count):
        check()
        found.append(figures(weights * (blocks != block)))
    with np.errstate(all="ignore"):
        return {n: np.sqrt((count - 1) * np.var([own[n] for own in found], 0)) for n in found[0]}
