"""The warnings that say why a figure is null."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from nearkin.core.arrays import Floats
from nearkin.core.evaluation.classification import ClassCounts
from nearkin.core.evaluation.ranking import Ranking
from nearkin.core.table.schema import Label
from nearkin.core.warnings import ApiWarning
from nearkin.errors import listing, quote
from nearkin.operations.evaluation.eval_set import ClassificationSet

_OF_SCORES = ("brier", "log_loss", "roc_auc", "average_precision")


def null_warning(
    reason: str, names: Iterable[str], code: str = "undefined_metric"
) -> list[ApiWarning]:
    """Return a warning that `names` are null for `reason`, unless there are no names."""
    shown = [f"`{name}`" for name in names]
    if not shown:
        return []
    subject = (
        f"{shown[0]} is" if len(shown) == 1 else f"{', '.join(shown[:-1])} and {shown[-1]} are"
    )
    return [ApiWarning(code, f"{subject} null because {reason}.")]


def no_positive_label(classes: Iterable[Label], figures: str) -> ApiWarning:
    return ApiWarning(
        "no_positive_label",
        f"Without a positive class {figures} null; set `positive_label` to one of "
        f"{listing(classes)}.",
    )


def classification_warnings(
    eval_set: ClassificationSet, counts: ClassCounts, metrics: Mapping[str, float]
) -> list[ApiWarning]:
    """Explain the nulls among the figures of a classifier."""
    causes: list[tuple[bool, str, tuple[str, ...]]] = [
        (not eval_set.has_scores, "`y_pred` has no scores; send `y_score` instead", _OF_SCORES),
        (not eval_set.are_probabilities, "`y_score` leaves [0, 1]", ("brier", "log_loss")),
        (True, "all rows have one class or are predicted as one", ("mcc",)),
    ]
    warnings = []
    if eval_set.rule.positive is not None:
        tp, fp, tn, fn = counts.cells(eval_set.rule.positive)
        label = quote(eval_set.positive_label)
        needs_positives = ("tpr", "fnr", "recall", "f1", "roc_auc", "average_precision")
        causes += [
            (bool(tp + fn == 0), f"no test row has the positive class {label}", needs_positives),
            (bool(fp + tn == 0), f"every test row is {label}", ("fpr", "tnr", "roc_auc")),
            (bool(tp + fp == 0), f"no row is predicted as {label}", ("precision",)),
            (bool(tn + fn == 0), f"every row is predicted as {label}", ("npv",)),
        ]
    elif len(eval_set.classes) <= 2:
        warnings.append(no_positive_label(eval_set.classes, "tp, recall, AUC and the like are"))
    unexplained = {name for name, value in metrics.items() if math.isnan(value)}
    for applies, reason, names in causes:
        if applies:
            warnings += null_warning(reason, [name for name in names if name in unexplained])
            unexplained.difference_update(names)
    return warnings + _per_class_warnings(eval_set.classes, counts)


def _per_class_warnings(classes: tuple[Label, ...], counts: ClassCounts) -> list[ApiWarning]:
    warnings = []
    for name, rows, reason in (
        ("recall", counts.support, "no test row has"),
        ("precision", counts.predicted, "no row is predicted as"),
    ):
        if labels := listing(classes[place] for place in np.flatnonzero(rows == 0)):
            message = f"In `per_class`, `{name}` is null for each class that {reason}: {labels}."
            warnings.append(ApiWarning("undefined_class_metric", message))
    return warnings


def area_interval_warnings(
    rankings: Mapping[Label, Ranking], eval_set: ClassificationSet
) -> list[ApiWarning]:
    """Warn where ROC AUC is defined but its interval is null or has zero width."""
    few, flat = [], []
    for label, ranking in rankings.items():
        if 1 in (ranking.n_positive, ranking.n_negative) and ranking.n_positive:
            few.append(label)
        elif eval_set.auc_method == "delong" and (
            ranking.auc in (0, 1) or (len(ranking.tp) == 2 and ranking.auc == 0.5)
        ):
            flat.append(label)
    findings = (
        (few, "undefined_interval", "is null where only one row is positive or negative"),
        (flat, "degenerate_interval", "has no width, and says nothing, where all pairs rank alike"),
    )
    return [
        ApiWarning(code, f"The interval of an area {finding}, as for {listing(labels)}.")
        for labels, code, finding in findings
        if labels
    ]


def regression_warnings(
    actual: Floats, metrics: Mapping[str, float], intervals: Mapping[str, object]
) -> list[ApiWarning]:
    """Explain the nulls among the figures of a regression."""
    null = [name for name, value in metrics.items() if math.isnan(value)]
    constant = ["r2"] if actual.min() == actual.max() else []
    unsure = [f"intervals.{name}" for name in metrics if not (name in null or intervals[name])]
    return [
        *null_warning("all test rows have the same target", constant),
        *null_warning(
            "the errors are too large for a float; use larger units",
            [name for name in null if name not in constant],
        ),
        *null_warning("the test rows are too few to resample", unsure, "undefined_interval"),
    ]
