"""The confidence intervals of a model's figures, widened if its test rows depend on each other."""

import math
from collections.abc import Mapping

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.evaluation import areas, classification, regression
from nearkin.core.evaluation.classification import ClassCounts
from nearkin.core.evaluation.dependence import stretch, widened
from nearkin.core.evaluation.means import bounded_mean_interval
from nearkin.operations.context import Context
from nearkin.operations.evaluation.eval_set import (
    ClassificationSet,
    EvalSet,
    RegressionSet,
    ranking_of,
)
from nearkin.schemas.base import Reply

# The values that a figure can take, if they are not those from 0 to 1.
RANGES = {"mcc": (-1, 1), "r2": (-np.inf, 1), "risk": (-np.inf, np.inf), "brier": (0, 2)}
RANGES |= dict.fromkeys(("log_loss", "mse", "rmse", "mae"), (0, np.inf))


def show_interval(interval: Floats | tuple[float, float]) -> list[float] | None:
    """Return [low, high], or None if an end is undefined."""
    low, high = map(float, interval)
    return [low, high] if math.isfinite(low) and math.isfinite(high) else None


def area_intervals(
    context: Context, eval_set: ClassificationSet, label: int, confidence: float
) -> dict[str, Floats]:
    """Return the intervals of ROC AUC and average precision, for one class against the rest."""

    def build() -> dict[str, Floats]:
        ranking, level = (
            ranking_of(context, eval_set, label),
            widened(confidence, eval_set.design_effect),
        )
        if eval_set.auc_method == "delong":  # As it is, so that it can be checked against pROC.
            auc = areas.delong_interval(ranking, confidence)
        else:
            auc = areas.auc_interval(ranking, widened(confidence, eval_set.auc_design_effect))
        return {
            "roc_auc": auc,
            "average_precision": areas.average_precision_interval(ranking, level),
        }

    key = "area intervals", label, confidence, eval_set.auc_method
    return context.cache.get(eval_set.output, key, build)


def decision_intervals(
    eval_set: ClassificationSet, predicted: Ints, counts: ClassCounts, confidence: float
) -> dict[str, Floats]:
    rule, level = eval_set.rule, widened(confidence, eval_set.design_effect)
    intervals = classification.rate_intervals(counts, rule.positive, level)
    intervals |= classification.table_intervals(eval_set.actual, predicted, counts, level)
    if (costs := rule.costs) is not None:
        paid = costs[eval_set.actual, predicted]
        intervals["risk"] = bounded_mean_interval(paid, costs.min(), costs.max(), level)
    return intervals


def loss_intervals(
    context: Context, eval_set: ClassificationSet, confidence: float
) -> dict[str, Floats]:
    """Return the intervals of `brier` and `log_loss`. The output must be probabilities."""
    positive, level = eval_set.rule.positive, widened(confidence, eval_set.design_effect)

    def build() -> dict[str, Floats]:
        scores, actual = eval_set.class_scores(), eval_set.actual
        brier = classification.brier_losses(scores, actual, positive)
        log_losses = classification.log_losses(scores, actual)
        return {
            "brier": bounded_mean_interval(brier, 0, 2 if positive is None else 1, level),
            "log_loss": bounded_mean_interval(
                log_losses, 0, classification.worst_log_loss(scores), level
            ),
        }

    return context.cache.get(eval_set.output, ("loss intervals", positive, level), build)


def error_intervals(
    context: Context, eval_set: RegressionSet, confidence: float
) -> dict[str, Floats]:
    level, sample = (
        widened(confidence, eval_set.design_effect),
        (eval_set.actual, eval_set.predicted),
    )

    def build() -> dict[str, Floats]:
        found = regression.error_intervals(*sample, level)
        if eval_set.in_time and eval_set.clusters is not None:
            figures = regression.error_figures(*sample)
            for name, ends in regression.drift_intervals(*sample, eval_set.clusters).items():
                reach = np.hypot(found[name] - figures[name], ends - figures[name])
                found[name] = np.clip(figures[name] + reach * np.array([-1, 1]), *RANGES[name])
        return found

    return context.cache.get(eval_set.predicted, ("error intervals", level), build)


def stretched(
    intervals: Mapping[str, Floats], figures: Mapping[str, float], eval_set: EvalSet, level: float
) -> Reply:
    """Return the intervals for a reply, widened further where rows are copied many times."""
    if (factor := stretch(level, eval_set.design_effect)) > 1:
        intervals = {
            name: np.clip(
                figures[name] + factor * (ends - figures[name]), *RANGES.get(name, (0, 1))
            )
            for name, ends in intervals.items()
        }
    return {name: show_interval(ends) for name, ends in intervals.items()}
