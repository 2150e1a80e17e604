"""`/bayes-error`: how low any classifier's error could go on these features."""

import numpy as np

from nearkin.core.evaluation.bayes import cover_hart_lower
from nearkin.core.evaluation.rates import wilson
from nearkin.core.model.defaults import vary
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, quote
from nearkin.operations.context import Context
from nearkin.operations.evaluation.eval_set import ClassificationSet
from nearkin.operations.evaluation.inputs import given, need_classes, score_model
from nearkin.operations.models.binding import bind
from nearkin.operations.validation.plan import plan_validation
from nearkin.schemas.base import Reply
from nearkin.schemas.bayes_error import BayesErrorRequest

_PLAIN_VOTE = {"k": 1, "weighting": "uniform", "class_weights": None}
_ASYMPTOTIC = ApiWarning(
    "asymptotic_estimate",
    "The bounds are asymptotic: they hold as the rows grow without limit. With few rows, many "
    "features or a poor metric, 1-NN errs more than it would then, and both bounds are too high.",
)


def bayes_error(context: Context, request: BayesErrorRequest) -> Reply:
    """Estimate how low any classifier's error could go on these features.

    The bounds are Cover and Hart's, from the 1-NN error on the test rows. They are asymptotic.
    """
    binding = bind(context, request, request.validation)
    # A column of weights stays out of the features.
    plain = {"row_weights": None, "vote": "plain"}
    binding = binding.with_spec(vary(binding.spec, binding.table, **_PLAIN_VOTE, **plain))
    need_classes(binding, "The Bayes error needs")
    plan = plan_validation(context, [binding], request.validation)
    n_classes = len(plan.task.classes)
    if n_classes < 2:
        raise InvalidInputError(
            f"{quote(binding.dataset.name)} has one class, and the Bayes error needs two; add rows."
        )
    eval_set = score_model(context, binding, plan, describes=False).answered()
    assert isinstance(eval_set, ClassificationSet)
    n_rows = len(eval_set)
    # The bounds assume a single neighbor, so a row counts as the expected error of a random tied
    # neighbor. A majority vote of the tied neighbors would make fewer errors than that.
    errors = float(np.sum(1 - eval_set.class_scores().of(eval_set.actual)))
    effect = eval_set.cluster_effect
    low, high = wilson(errors / effect, n_rows / effect, request.confidence).tolist()
    warnings = [*eval_set.warnings, _ASYMPTOTIC]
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
        "spec": eval_set.spec,
        "warnings": warnings,
    }
