"""ROC, precision-recall and calibration curves."""

import math
from dataclasses import dataclass

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.evaluation.ranking import Ranking
from nearkin.core.evaluation.rates import ratio

CALIBRATION_BINS = 10


@dataclass(frozen=True, eq=False)
class Curve:
    """A curve's point at each of `thresholds`. The areas use all points, even after thinning."""

    thresholds: Floats
    tp: Ints
    fp: Ints
    fpr: Floats
    tpr: Floats
    precision: Floats
    auc: float
    average_precision: float


@dataclass(frozen=True, eq=False)
class Calibration:
    """Each bin's mean score, share of positives and row count. An empty bin has NaN, NaN and 0."""

    score: Floats
    observed: Floats
    count: Ints


def trace(ranking: Ranking, max_points: int | None = None) -> Curve:
    """Return the ROC and precision-recall points. Thinning keeps both ends."""
    thresholds, tp, fp = ranking.thresholds, ranking.tp, ranking.fp
    if max_points is not None and len(thresholds) > max_points:
        # Space the points evenly along the ROC curve, so that a rare class gets half of them.
        path = tp / max(ranking.n_positive, 1) + fp / max(ranking.n_negative, 1)
        kept = np.unique(np.searchsorted(path, np.linspace(0, path[-1], max_points)))
        thresholds, tp, fp = thresholds[kept], tp[kept], fp[kept]
    precision = np.add(tp, fp, dtype=np.float64)
    precision[0] = np.nan
    np.divide(tp, precision, out=precision)
    fpr, tpr = ratio(fp, ranking.n_negative), ratio(tp, ranking.n_positive)
    return Curve(thresholds, tp, fp, fpr, tpr, precision, ranking.auc, ranking.average_precision)


def partial_auc(ranking: Ranking, max_fpr: float) -> float:
    """Return the area under the ROC curve up to `max_fpr`, not rescaled."""
    if math.isnan(ranking.auc):
        return math.nan
    fpr, tpr = ranking.fp / ranking.n_negative, ranking.tp / ranking.n_positive
    inside = int(np.searchsorted(fpr, max_fpr, side="right"))
    crossing = slice(inside - 1, inside + 1)
    at_edge = np.interp(max_fpr, fpr[crossing], tpr[crossing])
    return float(np.trapezoid(np.append(tpr[:inside], at_edge), np.append(fpr[:inside], max_fpr)))


def calibrate(ranking: Ranking) -> Calibration:
    """Bin scores in [0, 1]. A bin includes its lower edge, and the last bin also includes 1."""
    scores = ranking.thresholds[1:]
    rows = np.diff(ranking.tp + ranking.fp)
    edges = np.arange(1, CALIBRATION_BINS) / CALIBRATION_BINS
    bins = np.searchsorted(edges, scores, side="right")
    count, total, positives = (
        np.bincount(bins, weights, CALIBRATION_BINS)
        for weights in (rows, rows * scores, np.diff(ranking.tp))
    )
    return Calibration(ratio(total, count), ratio(positives, count), count.astype(np.int64))
