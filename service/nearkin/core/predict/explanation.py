"""Splitting a distance into the part that each column contributes."""

import numpy as np

from nearkin.core.arrays import Floats
from nearkin.core.features.metric import COSINE, QUADRATIC, Metric
from nearkin.core.neighbors.exact import directions


def distance_shares(metric: Metric, widths: list[int], query: Floats, rows: Floats) -> Floats:
    """Return (n_rows, n_columns) shares of each row's distance from the point `query`.

    Every metric is a function of a sum with one term for each coordinate, and a share is the
    column's part of that sum. A row's shares add up to 1, or are all 0 if the sum is. Under
    Mahalanobis a share can be negative. Under cosine they are NaN if just one vector is zero.
    """
    with np.errstate(all="ignore"):
        terms = np.add.reduceat(_terms(metric, query, rows), np.cumsum([0, *widths[:-1]]), axis=1)
        totals = terms.sum(axis=1, keepdims=True)
        return np.where(totals == 0, 0, terms / totals)


def _terms(metric: Metric, query: Floats, rows: Floats) -> Floats:
    coded = metric.coded
    differs = rows[:, coded] != query[coded]
    if metric.kind == COSINE:  # 1 − cos is half the squared distance between the unit vectors.
        units = directions(np.vstack([query, rows]), metric.center, metric.spread, coded)
        is_defined = units[1:].any(axis=1, keepdims=True) == units[0].any()
        terms = (units[1:] - units[0]) ** 2
        terms[:, coded] += 2 * differs * units[1:, coded] * units[0, coded]
        return np.where(is_defined, terms, np.nan)
    weights = metric.weights.copy()
    weights[coded] *= 2
    if metric.p == 0:
        return np.asarray(weights * (rows != query))
    steps = rows - query
    steps[:, coded] = differs
    steps = steps / metric.spread * metric.factor
    largest = np.abs(steps).max(axis=1, keepdims=True)
    steps /= np.where(largest > 0, largest, 1)  # So that no power overflows.
    if metric.kind == QUADRATIC:
        return np.asarray(steps * (steps @ metric.matrix.T @ metric.matrix))
    # With p = ∞ this leaves 1 for the largest difference and 0 for the others.
    return np.asarray(weights * np.abs(steps) ** metric.p)
