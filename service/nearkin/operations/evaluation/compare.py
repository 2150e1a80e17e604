"""`/compare`: whether one model is better than another on the same rows."""

import math
from collections.abc import Sequence

import numpy as np

from nearkin.core.evaluation import comparison
from nearkin.core.evaluation.classification import brier_losses, log_losses
from nearkin.core.evaluation.comparison import Difference
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, quote
from nearkin.operations.context import Context
from nearkin.operations.evaluation.eval_set import ClassificationSet, RegressionSet, warnings_of
from nearkin.operations.evaluation.inputs import score_model, sends_predictions
from nearkin.operations.evaluation.intervals import show_interval
from nearkin.operations.evaluation.user_predictions import read_outputs
from nearkin.operations.evaluation.warnings import (
    no_positive_label,
    null_warning,
    regression_warnings,
)
from nearkin.operations.models.binding import bind
from nearkin.operations.validation.plan import plan_validation
from nearkin.schemas.base import Reply
from nearkin.schemas.compare import CompareRequest, Contender

_UNKNOWN = Difference(math.nan, math.nan)


def compare(context: Context, request: CompareRequest) -> Reply:
    """Test whether two models differ, on the same test rows."""
    a, b = score_both(context, request)
    by_a, by_b = a.is_answered(), b.is_answered()
    a, b = a.answered(by_a & by_b), b.answered(by_a & by_b)
    if isinstance(a, ClassificationSet) and isinstance(b, ClassificationSet):
        differences, warnings = _compare_labels(a, b, request.confidence)
    else:
        assert isinstance(a, RegressionSet) and isinstance(b, RegressionSet)
        differences, warnings = _compare_numbers(a, b, request.confidence)
    if (by_a != by_b).any():
        message = (
            f"`a` answers {by_a.sum():,} of the {len(by_a):,} test rows and `b` answers "
            f"{by_b.sum():,}. They are compared on the {len(a):,} that both answer."
        )
        warnings.append(ApiWarning("different_rows_answered", message))
    return {
        **a.counts(),
        "positive_label": a.positive_label if isinstance(a, ClassificationSet) else None,
        "differences": {name: _show(difference) for name, difference in differences.items()},
        "spec": {"a": a.spec, "b": b.spec} if a.spec else None,
        "warnings": list(dict.fromkeys([*warnings_of(a), *warnings_of(b), *warnings])),
    }


def score_both(
    context: Context, request: CompareRequest
) -> Sequence[ClassificationSet | RegressionSet]:
    sides = _with_one_positive_label(request)
    if sends_predictions(request, request.a, request.b):
        return read_outputs(request, [(side, side) for side in sides])
    return _score_models(context, request, sides)


def _with_one_positive_label(request: CompareRequest) -> list[Contender]:
    sides = [request.a, request.b]
    labels = [part.positive_label for part in (request, *sides) if part.positive_label is not None]
    if len({(type(label), label) for label in labels}) > 1:
        raise InvalidInputError(
            f"`positive_label` came as {' and '.join(map(quote, labels))}, but both models are "
            "judged on one class; give it once, beside `a` and `b`."
        )
    update: Reply = {"positive_label": labels[0]} if labels else {}
    update |= {"task": request.task} if request.task else {}
    return [side.model_copy(update=update) for side in sides]


def _score_models(
    context: Context, request: CompareRequest, sides: list[Contender]
) -> list[ClassificationSet | RegressionSet]:
    bindings = [bind(context, side, request.validation) for side in sides]
    first, second = (binding.dataset for binding in bindings)
    if bindings[0].table is bindings[1].table:
        plans = [plan_validation(context, bindings, request.validation)] * 2
    else:
        plans = [plan_validation(context, [own], request.validation) for own in bindings]
    a, b = plans
    same_rows = np.array_equal(a.rows, b.rows) and np.array_equal(a.actual, b.actual)
    if not same_rows or repr(a.task) != repr(b.task):
        raise InvalidInputError(
            f"{quote(first.name)} and {quote(second.name)} give different test rows or classes, "
            "but a comparison pairs them; use one dataset, or test both on a third."
        )
    return [score_model(context.part(i, 2), bindings[i], plans[i]) for i in range(2)]


def _compare_labels(
    a: ClassificationSet, b: ClassificationSet, confidence: float
) -> tuple[dict[str, Difference], list[ApiWarning]]:
    auc, warnings = _compare_auc(a, b, confidence)
    if any(side.why_undecided() for side in (a, b)):
        reason = "scores outside [0, 1] decide nothing; give `a` and `b` each a `threshold`"
        warnings += null_warning(reason, ["accuracy"])
        return {"roc_auc": auc, "accuracy": _UNKNOWN}, warnings
    positive, costs = a.rule.positive, b.rule.costs if a.rule.costs is None else a.rule.costs
    is_ranked = a.has_scores and b.has_scores and bool((a.actual == positive).any())

    def judged(side: ClassificationSet) -> comparison.Judged:
        predicted, losses = side.decisions(), {}
        if a.are_probabilities and b.are_probabilities:
            losses["brier"] = brier_losses(side.class_scores(), side.actual, positive)
            losses["log_loss"] = log_losses(side.class_scores(), side.actual)
        if costs is not None:  # One matrix judges both, whichever decided.
            losses["risk"] = costs[side.actual, predicted]
        scores = side.scores_of(positive) if is_ranked and positive is not None else None
        return comparison.Judged(predicted, losses, scores)

    effect = max(a.design_effect, b.design_effect)
    sides = [judged(a), judged(b)]
    found = comparison.compare_decisions(a.actual, sides, positive, confidence, effect)
    undefined = [name for name, own in found.items() if math.isnan(own.a - own.b)]
    warnings += null_warning("a model predicts no such row, or no test row is one", undefined)
    return {"roc_auc": auc, **found}, warnings


def _compare_auc(
    a: ClassificationSet, b: ClassificationSet, confidence: float
) -> tuple[Difference, list[ApiWarning]]:
    positive = a.rule.positive
    if not (a.has_scores and b.has_scores):
        return _UNKNOWN, null_warning("`y_pred` has no scores", ["roc_auc"])
    if positive is None:
        return _UNKNOWN, [no_positive_label(a.classes, "`roc_auc` is")]
    effect = max(a.auc_design_effect, b.auc_design_effect)
    scores = a.scores_of(positive), b.scores_of(positive)
    auc = comparison.compare_auc(*scores, a.actual == positive, confidence, effect)
    if math.isnan(auc.a):
        return auc, null_warning("the test rows are all positive or all negative", ["roc_auc"])
    if math.isnan(auc.interval[0]):
        names = ["roc_auc.interval", "roc_auc.p_value"]
        reason = "only one test row is positive or negative"
        return auc, null_warning(reason, names, "undefined_interval")
    names = ["roc_auc.p_value"] if math.isnan(auc.p_value) else []
    return auc, null_warning("the difference is the same on every row", names)


def _compare_numbers(
    a: RegressionSet, b: RegressionSet, confidence: float
) -> tuple[dict[str, Difference], list[ApiWarning]]:
    differences = comparison.compare_errors(
        a.actual, a.predicted, b.predicted, confidence, max(a.design_effect, b.design_effect)
    )
    gaps = {name: difference.a - difference.b for name, difference in differences.items()}
    intervals = {name: show_interval(found.interval) for name, found in differences.items()}
    return differences, regression_warnings(a.actual, gaps, intervals)


def _show(difference: Difference) -> Reply:
    return {
        "a": difference.a,
        "b": difference.b,
        "difference": difference.a - difference.b,
        "interval": show_interval(difference.interval),
        "p_value": difference.p_value,
    }
