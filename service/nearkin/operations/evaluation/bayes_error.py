"""`/bayes-error`: how low any classifier's error could go on these features."""

import numpy as np

from nearkin.core.evaluation.bayes import cover_hart_lower
from nearkin.core.evaluation.rates import wilson
from nearkin.core.predict.decisions import DecisionRule
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, quote
from nearkin.operations.context import Context
from nearkin.operations.evaluation.eval_set import ClassificationSet
from nearkin.operations.evaluation.inputs import given, need_classes
from nearkin.operations.models.spec import resolve_model
from nearkin.operations.validation.cross_predict import cross_predict, plan_validation
from nearkin.schemas.base import Reply
from nearkin.schemas.bayes_error import BayesErrorRequest
from nearkin.schemas.validation import LEAVE_ONE_OUT

_PLAIN_VOTE = {"k": 1, "weighting": "uniform", "class_weights": None}
_ASYMPTOTIC = ApiWarning(
    "asymptotic_estimate",
    "The bounds are asymptotic: they hold as the rows grow without limit. With few rows, many "
    "features or a poor metric, 1-NN errs more than it would then, and both bounds are too high.",
)


def bayes_error(context: Context, request: BayesErrorRequest) -> Reply:
    """Estimate how low any classifier's error could go on these features.

    The bounds are Cover and Hart's, from the leave-one-out 1-NN error. They are asymptotic.
    """
    model = resolve_model(context, request.model_copy(update=_PLAIN_VOTE), LEAVE_ONE_OUT)
    if model.fields.row_weights is not None:  # Its column stays out of the features.
        model = model.vary(row_weights=None)
    need_classes(model, "The Bayes error needs")
    plan = plan_validation(context, model, LEAVE_ONE_OUT)
    n_classes = len(plan.task.classes)
    if n_classes < 2:
        raise InvalidInputError(
            f"{quote(model.dataset.name)} has one class, and the Bayes error needs two; add rows."
        )
    predictions, found = cross_predict(context, model, plan)
    actual, measures = plan.actual.astype(np.int64), predictions.measures((), None)
    tested = ClassificationSet(
        plan.task.classes, actual, predictions.output, DecisionRule(), measures=measures
    )
    eval_set = tested.answered()
    n_rows = len(eval_set)
    # The bounds assume a single neighbor, so a row counts as the expected error of a random tied
    # neighbor. A majority vote of the tied neighbors would make fewer errors than that.
    errors = float(np.sum(1 - eval_set.class_scores().of(eval_set.actual)))
    low, high = wilson(errors, n_rows, request.confidence).tolist()
    warnings = [*dict.fromkeys((*plan.warnings, *found)), _ASYMPTOTIC]
    unused = [n for n in given(request, _PLAIN_VOTE) if getattr(request, n) != _PLAIN_VOTE[n]]
    if unused := unused + given(request, ["row_weights"]):
        message = f"The bounds rest on plain 1-NN, so these were not used: {', '.join(unused)}."
        warnings.append(ApiWarning("unused_fields", message))
    return {
        **eval_set.counts(),
        "nn_error": errors / n_rows,
        "lower": cover_hart_lower(errors / n_rows, n_classes),
        "upper": errors / n_rows,
        "interval": [cover_hart_lower(low, n_classes), high],
        "spec": model.spec(),
        "warnings": warnings,
    }
