"""The figures, intervals and baselines of one model on its test rows."""

import math
from collections.abc import Mapping

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.evaluation import areas, classification, regression
from nearkin.core.evaluation.classification import Tally
from nearkin.core.evaluation.objectives import AREAS, BINARY
from nearkin.core.notices import Notice
from nearkin.operations import undefined
from nearkin.operations.context import Context
from nearkin.operations.scored import ScoredLabels, ScoredNumbers, notices_of, ranking_of, remember
from nearkin.schemas.base import Reply


def show_interval(interval: Floats | tuple[float, float]) -> list[float] | None:
    """Return [low, high], or None if an end is undefined."""
    low, high = map(float, interval)
    return [low, high] if math.isfinite(low) and math.isfinite(high) else None


def area_intervals(
    context: Context, scored: ScoredLabels, label: int, confidence: float
) -> dict[str, Floats]:
    """Return the intervals of both areas for one class against the rest."""

    def build() -> dict[str, Floats]:
        ranking = ranking_of(context, scored, label)
        return {
            "roc_auc": areas.auc_interval(ranking, confidence),
            "average_precision": areas.average_precision_interval(ranking, confidence),
        }

    return remember(context, scored.output, ("area intervals", label, confidence), build)


def report_numbers(context: Context, scored: ScoredNumbers, confidence: float) -> Reply:
    """Return the reply of `/evaluate` for regression."""
    actual, predicted = scored.actual, scored.predicted
    metrics = regression.error_figures(actual, predicted)
    intervals = remember(
        context,
        predicted,
        ("error intervals", confidence),
        lambda: regression.error_intervals(actual, predicted, confidence),
    )
    shown = {name: show_interval(interval) for name, interval in intervals.items()}
    mean = regression.mean_of(actual)
    baseline = regression.error_figures(actual, np.full(len(actual), mean))
    return {
        "task": "regression",
        "n": len(actual),
        **dict.fromkeys(("classes", "positive_label", "threshold")),
        "strict": False,
        "confusion": None,
        "metrics": metrics,
        "intervals": shown,
        "per_class": None,
        "baselines": {"mean": {"prediction": mean, **baseline}},
        "spec": scored.spec,
        "warnings": [*notices_of(scored), *undefined.in_errors(actual, metrics, shown)],
    }


def report_labels(
    context: Context, scored: ScoredLabels, predicted: Ints, confidence: float
) -> Reply:
    """Return the reply of `/evaluate` for classification."""
    rule = scored.rule
    counts = classification.tally(scored.actual, predicted, len(scored.classes))
    metrics = _decision_figures(counts, rule.positive) | _score_figures(context, scored)
    if rule.costs is not None:
        metrics["risk"] = float(rule.costs[scored.actual, predicted].mean())
    intervals = classification.rate_intervals(counts, rule.positive, confidence)
    notices = [*notices_of(scored), *undefined.in_labels(scored, counts, metrics)]
    if rule.positive is not None and scored.has_scores:
        intervals |= area_intervals(context, scored, rule.positive, confidence)
        ranking = ranking_of(context, scored, rule.positive)
        notices += undefined.in_area_intervals({scored.classes[rule.positive]: ranking})
    confusion, too_large = _confusion(context, scored, predicted, counts)
    return {
        "task": "classification",
        "n": len(predicted),
        "classes": scored.classes,
        "positive_label": scored.positive_label,
        "threshold": rule.threshold,
        "strict": rule.strict,
        "confusion": confusion,
        "metrics": metrics,
        "intervals": dict.fromkeys((*BINARY, *AREAS)) | _shown(intervals),
        "per_class": _per_class(context, scored, counts, confidence),
        "baselines": _baselines(scored, counts.support),
        "spec": scored.spec,
        "warnings": notices + too_large,
    }


def _shown(intervals: Mapping[str, Floats]) -> Reply:
    return {name: show_interval(interval) for name, interval in intervals.items()}


def _decision_figures(counts: Tally, positive: int | None) -> dict[str, float]:
    figures = classification.overall_figures(counts)
    if positive is not None:
        figures |= classification.binary_figures(counts, positive)
    return {name: float(figures.get(name, math.nan)) for name in (*figures, *BINARY)}


def _score_figures(context: Context, scored: ScoredLabels) -> dict[str, float]:
    figures = dict.fromkeys(("brier", *AREAS), math.nan)
    positive = scored.rule.positive

    def brier() -> float:
        losses = classification.brier_losses(scored.score_table(), scored.actual, positive)
        return float(losses.mean())

    if scored.are_probabilities:
        figures["brier"] = remember(context, scored.output, ("brier", positive), brier)
    if positive is not None and scored.has_scores:
        ranking = ranking_of(context, scored, positive)
        figures |= {"roc_auc": ranking.auc, "average_precision": ranking.average_precision}
    return figures


def _confusion(
    context: Context, scored: ScoredLabels, predicted: Ints, counts: Tally
) -> tuple[Reply, list[Notice]]:
    n_classes, positive = len(scored.classes), scored.rule.positive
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
        return confusion, [Notice("confusion_omitted", message)]
    with context.cache.reserve(8 * n_values, "The confusion matrix"):
        matrix = classification.confusion_matrix(scored.actual, predicted, n_classes)
        return confusion | {"matrix": matrix, "normalized": matrix / len(predicted)}, []


def _per_class(
    context: Context, scored: ScoredLabels, counts: Tally, confidence: float
) -> list[Reply]:
    context.check_reply_size(13 * len(scored.classes), "use fewer classes")
    figures = classification.class_figures(counts)
    intervals = classification.class_intervals(counts, confidence)
    return [
        {
            "label": label,
            "support": int(counts.support[place]),
            "predicted": int(counts.predicted[place]),
            **{name: float(values[place]) for name, values in figures.items()},
            "intervals": {name: show_interval(ends[place]) for name, ends in intervals.items()},
        }
        for place, label in enumerate(scored.classes)
    ]


def _baselines(scored: ScoredLabels, support: Floats) -> Reply:
    rule = scored.rule

    def always(label: int) -> Reply:
        figures = _decision_figures(classification.constant_tally(support, label), rule.positive)
        if rule.costs is not None:
            figures["risk"] = float(np.sum(support * rule.costs[:, label]) / support.sum())
        return {"prediction": scored.classes[label], **figures}

    baselines = {"majority": always(int(support.argmax()))} | dict.fromkeys(
        ("always_positive", "always_negative")
    )
    if rule.positive is not None:
        baselines["always_positive"] = always(rule.positive)
        if len(support) > 1:
            others = np.where(np.arange(len(support)) == rule.positive, -1, support)
            baselines["always_negative"] = always(int(others.argmax()))
    return baselines
