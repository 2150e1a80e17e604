"""A model's figures on its test rows, with confidence intervals and baselines."""

import math
from collections.abc import Iterable
from itertools import repeat

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.evaluation import classification, regression
from nearkin.core.evaluation.classification import ClassCounts
from nearkin.core.evaluation.dependence import widened
from nearkin.core.evaluation.objectives import AREAS, BINARY
from nearkin.core.predict.decisions import class_index
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError
from nearkin.operations.context import Context
from nearkin.operations.evaluation.eval_set import (
    ClassificationSet,
    EvalSet,
    RegressionSet,
    ranking_of,
    warnings_of,
)
from nearkin.operations.evaluation.intervals import (
    area_intervals,
    decision_intervals,
    error_intervals,
    loss_intervals,
    show_interval,
    stretched,
)
from nearkin.operations.evaluation.warnings import (
    area_interval_warnings,
    classification_warnings,
    regression_warnings,
)
from nearkin.schemas.base import Reply
from nearkin.schemas.evaluate import ConfusionCell

_BYTES_PER_LISTED_ROW = 500


def list_rows(
    context: Context, tested: ClassificationSet | RegressionSet, cell: ConfusionCell | None
) -> list[Reply]:
    """List all test rows, or those in one cell of the confusion matrix."""
    if cell is not None:
        if isinstance(tested, RegressionSet):
            raise InvalidInputError("`cell` needs classes, but the task is regression; use /audit.")
        actual, predicted = (class_index(tested.classes, label, "cell") for _, label in cell)
        kept = (tested.actual == actual) & (tested.decisions() == predicted) & tested.is_answered()
        if not kept.any():
            return []
        tested = tested.answered(kept)
    width = 0 if isinstance(tested, RegressionSet) else len(tested.classes)
    remedy = "leave `rows` out of `include`"
    context.check_reply_size(len(tested) * (4 + width), remedy)
    n_bytes = len(tested) * (_BYTES_PER_LISTED_ROW + 16 * width)
    context.cache.require(n_bytes, "Listing the rows", remedy)
    return _listed_rows(tested)


def _listed_rows(tested: ClassificationSet | RegressionSet) -> list[Reply]:
    probabilities: Iterable[object] = repeat(None)
    if isinstance(tested, RegressionSet):
        actual, predicted = tested.actual.tolist(), tested.predicted.astype(object)
    else:
        labels = np.array(tested.classes, object)
        actual, predicted = labels[tested.actual].tolist(), labels[tested.decisions()]
        if tested.are_probabilities:
            probabilities = tested.class_scores().table()
    predicted[~tested.is_answered()] = None
    return _rows(tested, len(tested), actual, predicted, probabilities)


def _rows(eval_set: EvalSet, n_rows: int, *columns: Iterable[object]) -> list[Reply]:
    """Return the rows, with `columns` as their `actual`, `predicted` and `probabilities`."""
    fields: dict[str, Iterable[object]] = {
        "row": range(n_rows) if eval_set.rows is None else eval_set.rows.tolist()
    }
    if eval_set.ids is not None:
        fields["id"] = eval_set.ids.to_pylist()
    fields |= zip(("actual", "predicted", "probabilities"), columns, strict=True)
    return [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=False)]


def regression_report(context: Context, eval_set: RegressionSet, confidence: float) -> Reply:
    """Return the reply of `/evaluate` for regression."""
    actual, predicted = eval_set.actual, eval_set.predicted
    metrics = regression.error_figures(actual, predicted)
    intervals = error_intervals(context, eval_set, confidence)
    shown, guesses = stretched(intervals, metrics, eval_set, confidence), eval_set.guesses
    mean = regression.mean_of(actual if guesses is None else guesses)
    guesses = np.full(len(actual), mean) if guesses is None else guesses
    baseline = regression.error_figures(actual, guesses)
    return {
        "task": "regression",
        **eval_set.counts(),
        **dict.fromkeys(("classes", "positive_label", "threshold")),
        "strict": False,
        "confusion": None,
        "metrics": metrics,
        "intervals": shown,
        "per_class": None,
        "baselines": {"mean": {"prediction": mean, **baseline}},
        "spec": eval_set.spec,
        "warnings": [*warnings_of(eval_set), *regression_warnings(actual, metrics, shown)],
    }


def classification_report(
    context: Context, eval_set: ClassificationSet, predicted: Ints, confidence: float
) -> Reply:
    """Return the reply of `/evaluate` for classification."""
    rule = eval_set.rule
    counts = classification.tally(eval_set.actual, predicted, len(eval_set.classes))
    metrics = _decision_figures(counts, rule.positive) | _score_figures(context, eval_set)
    if rule.costs is not None:
        metrics["risk"] = float(rule.costs[eval_set.actual, predicted].mean())
    intervals = decision_intervals(eval_set, predicted, counts, confidence)
    if eval_set.are_probabilities:
        intervals |= loss_intervals(context, eval_set, confidence)
    warnings = [*warnings_of(eval_set), *classification_warnings(eval_set, counts, metrics)]
    if rule.positive is not None and eval_set.has_scores:
        intervals |= area_intervals(context, eval_set, rule.positive, confidence)
        ranking = ranking_of(context, eval_set, rule.positive)
        warnings += area_interval_warnings({eval_set.classes[rule.positive]: ranking}, eval_set)
    confusion, too_large = _confusion(context, eval_set, predicted, counts)
    return {
        "task": "classification",
        **eval_set.counts(),
        "classes": eval_set.classes,
        "positive_label": eval_set.positive_label,
        "threshold": rule.threshold,
        "strict": rule.strict,
        "confusion": confusion,
        "metrics": metrics,
        "intervals": dict.fromkeys(metrics) | stretched(intervals, metrics, eval_set, confidence),
        "per_class": _per_class(context, eval_set, counts, confidence),
        "baselines": baselines(eval_set, counts.support),
        "spec": eval_set.spec,
        "warnings": warnings + too_large,
    }


def _decision_figures(counts: ClassCounts, positive: int | None) -> dict[str, float]:
    figures = classification.overall_figures(counts)
    if positive is not None:
        figures |= classification.binary_figures(counts, positive)
    return {name: float(figures.get(name, math.nan)) for name in (*figures, *BINARY)}


def _score_figures(context: Context, eval_set: ClassificationSet) -> dict[str, float]:
    figures = dict.fromkeys(("brier", "log_loss", *AREAS), math.nan)
    positive = eval_set.rule.positive

    def mean_losses() -> dict[str, float]:
        scores, actual = eval_set.class_scores(), eval_set.actual
        return {
            "brier": float(classification.brier_losses(scores, actual, positive).mean()),
            "log_loss": float(classification.log_losses(scores, actual).mean()),
        }

    if eval_set.are_probabilities:
        figures |= context.cache.get(eval_set.output, ("losses", positive), mean_losses)
    if positive is not None and eval_set.has_scores:
        ranking = ranking_of(context, eval_set, positive)
        figures |= {"roc_auc": ranking.auc, "average_precision": ranking.average_precision}
    return figures


def _confusion(
    context: Context, eval_set: ClassificationSet, predicted: Ints, counts: ClassCounts
) -> tuple[Reply, list[ApiWarning]]:
    n_classes, positive = len(eval_set.classes), eval_set.rule.positive
    confusion: Reply = {"rows": "actual", "columns": "predicted"}
    confusion |= dict.fromkeys(("matrix", "normalized", "tp", "fp", "tn", "fn"))
    if positive is not None:
        confusion |= zip(("tp", "fp", "tn", "fn"), map(int, counts.cells(positive)), strict=True)
    n_values = 2 * n_classes**2
    # Each value takes 8 bytes in its array and about as many as text.
    if n_values > context.settings.max_reply_values or 16 * n_values > context.cache.room:
        message = (
            f"A confusion matrix of {n_classes:,} classes is too large for a reply, so `matrix` "
            "and `normalized` are null; `per_class` has each class's figures."
        )
        return confusion, [ApiWarning("confusion_omitted", message)]
    with context.cache.reserve(8 * n_values, "The confusion matrix"):
        matrix = classification.confusion_matrix(eval_set.actual, predicted, n_classes)
        return confusion | {"matrix": matrix, "normalized": matrix / len(predicted)}, []


def _per_class(
    context: Context, eval_set: ClassificationSet, counts: ClassCounts, confidence: float
) -> list[Reply]:
    context.check_reply_size(13 * len(eval_set.classes), "use fewer classes")
    figures = classification.class_figures(counts)
    intervals = classification.class_intervals(counts, widened(confidence, eval_set.design_effect))
    return [
        {
            "label": label,
            "support": int(counts.support[place]),
            "predicted": int(counts.predicted[place]),
            **{name: float(values[place]) for name, values in figures.items()},
            "intervals": {name: show_interval(ends[place]) for name, ends in intervals.items()},
        }
        for place, label in enumerate(eval_set.classes)
    ]


def baselines(eval_set: ClassificationSet, support: Floats) -> Reply:
    rule = eval_set.rule

    def always(label: int) -> Reply:
        figures = _decision_figures(classification.constant_tally(support, label), rule.positive)
        if rule.costs is not None:
            figures["risk"] = float(np.sum(support * rule.costs[:, label]) / support.sum())
        return {"prediction": eval_set.classes[label], **figures}

    counts = support if eval_set.guesses is None else np.bincount(eval_set.guesses.astype(np.int64))
    found = {"majority": always(int(counts.argmax()))} | dict.fromkeys(
        ("always_positive", "always_negative")
    )
    if rule.positive is not None:
        found["always_positive"] = always(rule.positive)
        if len(support) > 1:
            others = np.where(np.arange(len(support)) == rule.positive, -1, support)
            found["always_negative"] = always(int(others.argmax()))
    return found
