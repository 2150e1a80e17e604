"""Building an `EvalSet` from a request, which names a k-NN model or sends predictions."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from nearkin.core.arrays import Floats
from nearkin.core.evaluation.regression import mean_of
from nearkin.core.model.learning import learning_warnings
from nearkin.core.model.novelty import cross_novelty
from nearkin.core.model.validation import (
    Plan,
    cross_predict,
)
from nearkin.core.predict.scores import ClassScores
from nearkin.errors import InvalidInputError
from nearkin.operations.context import Context
from nearkin.operations.evaluation.eval_set import ClassificationSet, RegressionSet
from nearkin.operations.evaluation.user_predictions import read_outputs
from nearkin.operations.models.binding import Binding, bind
from nearkin.operations.validation.plan import plan_validation
from nearkin.schemas.curves import CurvesRequest
from nearkin.schemas.evaluate import ReportRequest
from nearkin.schemas.model import ModelFields
from nearkin.schemas.outputs import OutputFields, TruthFields
from nearkin.schemas.thresholds import ThresholdsRequest

_Request = ReportRequest | CurvesRequest | ThresholdsRequest
# Both kinds of request may send `task`.
MODEL_FIELDS = tuple(name for name in (*ModelFields.model_fields, "validation") if name != "task")
OUTPUT_FIELDS = tuple(
    name for name in (*TruthFields.model_fields, *OutputFields.model_fields) if name != "task"
)


def given(request: BaseModel, names: Iterable[str]) -> list[str]:
    """Return those of `names` that the request set to something other than null."""
    return [n for n in names if n in request.model_fields_set and getattr(request, n) is not None]


def sends_predictions(*parts: BaseModel) -> bool:
    """Return whether a request sends predictions. It must send those or name a model, not both."""
    for_model = [name for part in parts for name in given(part, MODEL_FIELDS)]
    for_output = [name for part in parts for name in given(part, OUTPUT_FIELDS)]
    if for_model and for_output:
        raise InvalidInputError(
            f"`{for_model[0]}` is for a k-NN model on a dataset and `{for_output[0]}` is for "
            "another model's output; send only one kind."
        )
    if not for_model and not for_output:
        raise InvalidInputError(
            "Nothing came to be judged; send `dataset`, or `y_true` with `y_score` or `y_pred`."
        )
    return bool(for_output)


def score_model(
    context: Context, binding: Binding, plan: Plan, *, describes: bool = True
) -> ClassificationSet | RegressionSet:
    """Run a k-NN model on all test rows, or find its output in the cache.

    If it `describes` a learned metric, it does so as that is learned from all rows.
    """
    rule = binding.spec.rule(plan.task)
    plan.check_k(binding.spec)
    if binding.spec.needs_learning and (describes or not plan.refits):
        n_steps = plan.splitter.n_splits + 1 if plan.refits else 10
        n_learning = 1 if plan.refits else 9
        binding = binding.learn(context.part(0, n_steps, n_learning))
        context = context.part(n_learning, n_steps, n_steps - n_learning)
    spec = binding.spec
    predictions, warnings = cross_predict(spec, plan, context)
    limits, novelty = spec.abstain or {}, None
    if "farthest" in limits:
        novelty = cross_novelty(spec, plan, predictions.distances, context)
    warnings = [*plan.warnings, *warnings, *learning_warnings(spec)]
    shared: dict[str, Any] = {
        "limits": limits,
        "measures": predictions.measures((), novelty),
        "rows": plan.rows,
        "ids": plan.ids,
        "independent": plan.independent,
        "clusters": plan.clusters,
        "in_time": plan.in_time,
        "tested": plan.shown,
        "spec": binding.shown(),
        "importance": spec.importance(),
        "warnings": tuple(dict.fromkeys(warnings)),
    }
    output = predictions.output
    shared["guesses"] = _earlier_guesses(plan) if plan.in_time else None
    if not isinstance(output, ClassScores):
        return RegressionSet(np.asarray(plan.actual, np.float64), output, **shared)
    actual = np.asarray(plan.actual, np.int64)
    return ClassificationSet(plan.task.classes, actual, output, rule, **shared)


def _earlier_guesses(plan: Plan) -> Floats:
    """Return, for each test row, the mean or the commonest class of its split's training rows."""
    guesses, targets = np.empty(len(plan.actual)), plan.training.targets
    for train, test in plan.splitter:
        own, rows = targets[train], plan.splitter.tested.searchsorted(test)
        has_classes = plan.task.is_classification
        guesses[rows] = np.bincount(own.astype(np.int64)).argmax() if has_classes else mean_of(own)
    return guesses


class Source(NamedTuple):
    binding: Binding
    plan: Plan


def plan_source(context: Context, request: _Request, purpose: str = "") -> Source | None:
    """Return the k-NN model and its splits, or None if the request sends predictions."""
    if sends_predictions(request):
        return None
    binding = bind(context, request, request.validation)
    if purpose:
        need_classes(binding, purpose)
    return Source(binding, plan_validation(context, [binding], request.validation))


def score_planned(
    context: Context, request: _Request, source: Source | None
) -> ClassificationSet | RegressionSet:
    if source is None:
        eval_set = read_outputs(request, [(request, request)])[0]
    else:
        eval_set = score_model(context, *source)
    return replace(eval_set, auc_method=request.auc_method)


def score_all_rows(
    context: Context, request: _Request, purpose: str = ""
) -> ClassificationSet | RegressionSet:
    """Return a request's test rows and output. With a `purpose`, refuse a regression dataset."""
    return score_planned(context, request, plan_source(context, request, purpose))


def score_source(
    context: Context, request: _Request, purpose: str = ""
) -> ClassificationSet | RegressionSet:
    """Like `score_all_rows`, without the rows on which the model abstains."""
    return score_all_rows(context, request, purpose).answered()


def score_classes(context: Context, request: _Request, purpose: str) -> ClassificationSet:
    """Like `score_source`, for routes that need class scores. `purpose` starts an error message."""
    return need_scores(score_source(context, request, purpose), purpose)


def need_scores(eval_set: ClassificationSet | RegressionSet, purpose: str) -> ClassificationSet:
    if isinstance(eval_set, RegressionSet) or not eval_set.has_scores:
        raise InvalidInputError(f"{purpose} scores, but `y_pred` came; send `y_score` instead.")
    return eval_set


def need_classes(binding: Binding, purpose: str) -> None:
    if not binding.table.task.is_classification:
        raise InvalidInputError(
            f"{purpose} classes, but the task of {binding.dataset.name!r} is regression; use "
            "/evaluate, or set `task` to classification."
        )
