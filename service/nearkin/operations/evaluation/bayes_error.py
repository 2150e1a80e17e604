"""`/bayes-error`: how low any classifier's error could go on these features."""

import numpy as np

from nearkin.core.evaluation.bayes import cover_hart_lower
from nearkin.core.evaluation.rates import wilson
from nearkin.core.model.defaults import vary
from nearkin.core.model.validation import (
    cross_predict,
)
from nearkin.core.predict.decisions import DecisionRule
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, quote
from nearkin.operations.context import Context
from nearkin.operations.evaluation.eval_set import ClassificationSet
from nearkin.operations.evaluation.inputs import given, need_classes
from nearkin.operations.models.binding import bind
from nearkin.operations.validation.plan import plan_validation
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
    binding = bind(context, request, LEAVE_ONE_OUT)
    # A column of weights stays out of the features.
    plain = {"row_weights": None, "vote": "plain"}
    binding = binding.with_spec(vary(binding.spec, binding.table, **_PLAIN_VOTE, **plain))
    need_classes(binding, "The Bayes error needs")
    plan = plan_validation(context, binding, LEAVE_ONE_OUT)
    n_classes = len(plan.task.classes)
    if n_classes < 2:
        raise InvalidInputError(
            f"{quote(binding.dataset.name)} has one class, and the Bayes error needs two; add rows."
        )
    predictions, found = cross_predict(binding.spec, plan, context)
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
        "spec": binding.shown(),
        "warnings": warnings,
    }
