"""Scores for predicted classes and their probabilities."""

import math
from dataclasses import dataclass

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.evaluation.rates import critical_z, defined_mean, ratio, wilson
from nearkin.core.predict.scores import ClassScores


@dataclass(frozen=True, eq=False)
class ClassCounts:
    """For each class, the number of actual rows, predicted rows and correctly predicted rows.

    Classes run along the last axis. Leading axes, such as resamples, are kept in the scores.
    """

    support: Floats
    predicted: Floats
    hits: Floats

    def cells(self, label: int) -> tuple[Floats, Floats, Floats, Floats]:
        """Return tp, fp, tn and fn for one class against the rest."""
        tp = self.hits[..., label]
        fp, fn = self.predicted[..., label] - tp, self.support[..., label] - tp
        return tp, fp, self.support.sum(-1) - tp - fp - fn, fn


def tally(actual: Ints, predicted: Ints, n_classes: int) -> ClassCounts:
    groups = (actual, predicted, actual[actual == predicted])
    return ClassCounts(
        *(np.bincount(rows, minlength=n_classes).astype(np.float64) for rows in groups)
    )


def constant_tally(support: Floats, label: int) -> ClassCounts:
    """Return the counts that result from predicting `label` for every row."""
    chosen = np.arange(len(support)) == label
    return ClassCounts(support, chosen * support.sum(), chosen * support)


def confusion_matrix(actual: Ints, predicted: Ints, n_classes: int) -> Ints:
    """Return the counts, indexed [actual, predicted]."""
    counts = np.bincount(actual * n_classes + predicted, minlength=n_classes * n_classes)
    return counts.reshape(n_classes, n_classes)


def class_figures(counts: ClassCounts) -> dict[str, Floats]:
    """Return each class's one-vs-rest precision, recall and F1."""
    return {
        "precision": ratio(counts.hits, counts.predicted),
        "recall": ratio(counts.hits, counts.support),
        "f1": ratio(2 * counts.hits, counts.support + counts.predicted),
    }


def overall_figures(counts: ClassCounts) -> dict[str, Floats]:
    """Return the scores that need no positive class. Macro averages skip undefined classes."""
    n, correct = counts.support.sum(-1), counts.hits.sum(-1)
    by_class = class_figures(counts)
    covariance = correct * n - np.sum(counts.support * counts.predicted, -1)
    actual_spread = np.sum(counts.support * (n[..., None] - counts.support), -1)
    predicted_spread = np.sum(counts.predicted * (n[..., None] - counts.predicted), -1)
    return {
        "accuracy": ratio(correct, n),
        "error_rate": ratio(n - correct, n),
        "balanced_accuracy": defined_mean(by_class["recall"]),
        "mcc": np.clip(ratio(covariance, np.sqrt(actual_spread * predicted_spread)), -1, 1),
        "macro_f1": defined_mean(by_class["f1"]),
    }


def _binary_rates(counts: ClassCounts, positive: int) -> dict[str, tuple[Floats, Floats]]:
    tp, fp, tn, fn = counts.cells(positive)
    return {
        "tpr": (tp, tp + fn),
        "fpr": (fp, fp + tn),
        "tnr": (tn, fp + tn),
        "fnr": (fn, tp + fn),
        "recall": (tp, tp + fn),
        "precision": (tp, tp + fp),
        "npv": (tn, tn + fn),
    }


def binary_figures(counts: ClassCounts, positive: int) -> dict[str, Floats]:
    """Return the scores of the positive class against the rest."""
    tp, fp, _, fn = counts.cells(positive)
    rates = {name: ratio(*rate) for name, rate in _binary_rates(counts, positive).items()}
    return rates | {"f1": ratio(2 * tp, 2 * tp + fp + fn)}


def class_intervals(counts: ClassCounts, confidence: float) -> dict[str, Floats]:
    """Return an (n_classes, 2) array of intervals for each of `class_figures`."""
    # F1 is 2J/(1 + J), where J = tp/(tp + fp + fn) is a proportion and so has a Wilson interval.
    overlap = wilson(counts.hits, counts.support + counts.predicted - counts.hits, confidence)
    return {
        "precision": wilson(counts.hits, counts.predicted, confidence),
        "recall": wilson(counts.hits, counts.support, confidence),
        "f1": 2 * overlap / (1 + overlap),
    }


def rate_intervals(
    counts: ClassCounts, positive: int | None, confidence: float
) -> dict[str, Floats]:
    """Return a confidence interval for each rate. `counts` must have no leading axes."""
    n, correct = counts.support.sum(), counts.hits.sum()
    by_class = class_intervals(counts, confidence)
    present = counts.support > 0
    recalls = counts.hits[present] / counts.support[present]
    # The recalls are independent, so their distances to the Wilson limits add in quadrature.
    half_width = np.sqrt(np.sum((by_class["recall"][present] - recalls[:, None]) ** 2, axis=0))
    intervals = {
        "accuracy": wilson(correct, n, confidence),
        "error_rate": wilson(n - correct, n, confidence),
        "balanced_accuracy": np.clip(recalls.mean() + half_width * [-1, 1] / len(recalls), 0, 1),
    }
    if positive is not None:
        for name, (hits, trials) in _binary_rates(counts, positive).items():
            intervals[name] = wilson(hits, trials, confidence)
        intervals["f1"] = by_class["f1"][positive]
    return intervals


def table_intervals(
    actual: Ints, predicted: Ints, counts: ClassCounts, confidence: float
) -> dict[str, Floats]:
    """Return intervals for `mcc` and `macro_f1`, by the delta method on a smoothed table.

    As in Agresti and Coull's interval, z²/2 correct rows and z²/2 wrong ones are added. They are
    spread evenly over the classes that occur.
    """
    occurs = counts.support + counts.predicted > 0
    if (size := int(occurs.sum())) < 2:
        only = class_intervals(counts, confidence)["f1"][occurs.argmax()]
        return {"mcc": np.full(2, np.nan), "macro_f1": only}
    z, place, exact = critical_z(confidence), np.cumsum(occurs) - 1, overall_figures(counts)
    added, is_wrong = max(z * z, 1e-3) / (2 * size), actual != predicted
    rows, columns = (own[occurs] + 2 * added for own in (counts.support, counts.predicted))
    smooth = ClassCounts(rows, columns, counts.hits[occurs] + added)
    centers, intervals = overall_figures(smooth), {}
    for name, (by_row, by_column, by_hit) in _gradients(smooth, centers["mcc"]).items():
        on_diagonal = by_row + by_column
        every_cell = size * np.sum(by_row**2 + by_column**2) + 2 * by_row.sum() * by_column.sum()
        variance = (
            np.sum(smooth.hits * (on_diagonal + by_hit) ** 2)
            + np.sum((by_row[place[actual[is_wrong]]] + by_column[place[predicted[is_wrong]]]) ** 2)
            + added / (size - 1) * (every_cell - np.sum(on_diagonal**2))
        )
        low, high = centers[name] + z * np.sqrt(max(variance, 0)) * np.array([-1, 1])
        ends = [np.minimum(low, exact[name]), np.maximum(high, exact[name])]
        intervals[name] = np.clip(ends, -1 if name == "mcc" else 0, 1)
    return intervals


def _gradients(counts: ClassCounts, mcc: Floats) -> dict[str, tuple[Floats, Floats, Floats]]:
    """Return the figures' derivatives by each class's support, predictions and hits."""
    rows, columns, n = counts.support, counts.predicted, counts.support.sum()
    row_spread, column_spread = n * n - np.sum(rows**2), n * n - np.sum(columns**2)
    root, both = np.sqrt(row_spread * column_spread), rows + columns
    by_row = (counts.hits.sum() - columns) / root - mcc * (n - rows) / row_spread
    by_column = -rows / root - mcc * (n - columns) / column_spread
    by_either = -2 * counts.hits / both**2 / len(rows)
    return {
        "mcc": (by_row, by_column, np.full(len(rows), n / root)),
        "macro_f1": (by_either, by_either, 2 / both / len(rows)),
    }


def worst_log_loss(probabilities: ClassScores) -> float:
    """Return the largest loss that any row could have had, had its class been another."""
    least = 0.0
    if (probabilities.stops - probabilities.starts).min() == probabilities.n_classes:
        least = min(float(chunk.table().min()) for chunk in probabilities.chunks())
    return -math.log(max(least, np.finfo(np.float64).eps))


def log_losses(probabilities: ClassScores, actual: Ints) -> Floats:
    """Return each row's −ln p for its actual class. p is clipped as scikit-learn clips it."""
    epsilon = np.finfo(np.float64).eps
    own = probabilities.of(actual)
    return np.asarray(-np.log(np.clip(own, epsilon, 1 - epsilon)))


def brier_losses(probabilities: ClassScores, actual: Ints, positive: int | None) -> Floats:
    """Return each row's (s − y)² for the positive class, or else the sum over all classes."""
    if positive is not None:
        return np.asarray((probabilities.of(positive) - (actual == positive)) ** 2)
    own = probabilities.of(actual)
    others = probabilities.sum_of_squares() - own * own
    return np.asarray(np.maximum(others, 0) + (1 - own) ** 2)
