"""The warnings that say why a figure is null."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from nearkin.core.arrays import Floats
from nearkin.core.evaluation.classification import Tally
from nearkin.core.evaluation.ranking import Ranking
from nearkin.core.notices import Notice
from nearkin.core.table.schema import Label
from nearkin.errors import listing, quote
from nearkin.operations.scored import ScoredLabels

_OF_SCORES = ("brier", "roc_auc", "average_precision")


def because(reason: str, names: Iterable[str], code: str = "undefined_metric") -> list[Notice]:
    """Return a warning that `names` are null for `reason`, unless there are no names."""
    shown = [f"`{name}`" for name in names]
    if not shown:
        return []
    subject = (
        f"{shown[0]} is" if len(shown) == 1 else f"{', '.join(shown[:-1])} and {shown[-1]} are"
    )
    return [Notice(code, f"{subject} null because {reason}.")]


def no_positive_label(classes: Iterable[Label], figures: str) -> Notice:
    return Notice(
        "no_positive_label",
        f"Without a positive class {figures} null; set `positive_label` to one of "
        f"{listing(classes)}.",
    )


def in_labels(scored: ScoredLabels, counts: Tally, metrics: Mapping[str, float]) -> list[Notice]:
    """Explain the nulls among the figures of a classifier."""
    causes: list[tuple[bool, str, tuple[str, ...]]] = [
        (not scored.has_scores, "`y_pred` has no scores; send `y_score` instead", _OF_SCORES),
        (not scored.are_probabilities, "`y_score` leaves [0, 1]", ("brier",)),
        (True, "all rows have one class or are predicted as one", ("mcc",)),
    ]
    notices = []
    if scored.rule.positive is not None:
        tp, fp, tn, fn = counts.cells(scored.rule.positive)
        label = quote(scored.positive_label)
        needs_positives = ("tpr", "fnr", "recall", "f1", "roc_auc", "average_precision")
        causes += [
            (bool(tp + fn == 0), f"no test row has the positive class {label}", needs_positives),
            (bool(fp + tn == 0), f"every test row is {label}", ("fpr", "tnr", "roc_auc")),
            (bool(tp + fp == 0), f"no row is predicted as {label}", ("precision",)),
            (bool(tn + fn == 0), f"every row is predicted as {label}", ("npv",)),
        ]
    elif len(scored.classes) <= 2:
        notices.append(no_positive_label(scored.classes, "tp, recall, AUC and the like are"))
    unexplained = {name for name, value in metrics.items() if math.isnan(value)}
    for applies, reason, names in causes:
        if applies:
            notices += because(reason, [name for name in names if name in unexplained])
            unexplained.difference_update(names)
    return notices + _in_classes(scored.classes, counts)


def _in_classes(classes: tuple[Label, ...], counts: Tally) -> list[Notice]:
    notices = []
    for name, rows, reason in (
        ("recall", counts.support, "no test row has"),
        ("precision", counts.predicted, "no row is predicted as"),
    ):
        if labels := listing(classes[place] for place in np.flatnonzero(rows == 0)):
            message = f"In `per_class`, `{name}` is null for each class that {reason}: {labels}."
            notices.append(Notice("undefined_class_metric", message))
    return notices


def in_area_intervals(rankings: Mapping[Label, Ranking]) -> list[Notice]:
    """Explain where an area is defined and its interval is null or has no width."""
    few, flat = [], []
    for label, ranking in rankings.items():
        if 1 in (ranking.n_positive, ranking.n_negative) and ranking.n_positive:
            few.append(label)
        elif ranking.auc in (0, 1) or (len(ranking.tp) == 2 and ranking.auc == 0.5):
            flat.append(label)
    findings = (
        (few, "undefined_interval", "is null where only one row is positive or negative"),
        (flat, "degenerate_interval", "has no width, and says nothing, where all pairs rank alike"),
    )
    return [
        Notice(code, f"The interval of an area {finding}, as for {listing(labels)}.")
        for labels, code, finding in findings
        if labels
    ]


def in_errors(
    actual: Floats, metrics: Mapping[str, float], intervals: Mapping[str, object]
) -> list[Notice]:
    """Explain the nulls among the figures of a regression."""
    null = [name for name, value in metrics.items() if math.isnan(value)]
    constant = ["r2"] if actual.min() == actual.max() else []
    unsure = [f"intervals.{name}" for name in metrics if not (name in null or intervals[name])]
    return [
        *because("all test rows have the same target", constant),
        *because(
            "the errors are too large for a float; use larger units",
            [name for name in null if name not in constant],
        ),
        *because("the test rows are too few to resample", unsure, "undefined_interval"),
    ]
