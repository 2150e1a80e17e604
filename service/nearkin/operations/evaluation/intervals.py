"""The confidence intervals of a model's figures, widened if its test rows depend on each other."""

import math

from nearkin.core.arrays import Floats, Ints
from nearkin.core.evaluation import areas, classification, regression
from nearkin.core.evaluation.classification import ClassCounts
from nearkin.core.evaluation.dependence import widened
from nearkin.core.evaluation.means import bounded_mean_interval
from nearkin.operations.context import Context
from nearkin.operations.evaluation.eval_set import ClassificationSet, RegressionSet, ranking_of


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
    level = widened(confidence, eval_set.design_effect)
    return context.cache.get(
        eval_set.predicted,
        ("error intervals", level),
        lambda: regression.error_intervals(eval_set.actual, eval_set.predicted, level),
    )
