"""Telling whether a request asks about a k-NN model or brings another model's output."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from pydantic import BaseModel

from nearkin.errors import InvalidInputError
from nearkin.operations.context import Context
from nearkin.operations.model import Model, resolve_model, resolve_rule
from nearkin.operations.own_output import read_outputs
from nearkin.operations.scored import ScoredLabels, ScoredNumbers
from nearkin.operations.trial import Trial, plan_trial, score_trial
from nearkin.schemas.model import ModelFields, PositiveLabelField
from nearkin.schemas.outputs import OutputFields, SourceFields, TruthFields

MODEL_FIELDS = (*ModelFields.model_fields, "validation")
OUTPUT_FIELDS = (*TruthFields.model_fields, *OutputFields.model_fields)


def given(request: BaseModel, names: Iterable[str]) -> list[str]:
    """Return those of `names` that the request set to something other than null."""
    return [n for n in names if n in request.model_fields_set and getattr(request, n) is not None]


def brings_output(*parts: BaseModel) -> bool:
    """Return whether a request brings a model's output, having checked that it takes one side."""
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
    context: Context, model: Model, trial: Trial, decision: PositiveLabelField
) -> ScoredLabels | ScoredNumbers:
    """Run a k-NN model on the test rows, or find its output in the cache."""
    rule = resolve_rule(decision, trial.classes)
    outcome, notices = score_trial(context, model, trial)
    shared: dict[str, Any] = {
        "rows": trial.rows,
        "ids": trial.ids,
        "independent": trial.independent,
        "spec": model.spec(),
        "notices": tuple(dict.fromkeys((*trial.notices, *notices))),
    }
    if trial.classes is None:
        return ScoredNumbers(np.asarray(trial.actual, np.float64), outcome.values, **shared)
    actual = np.asarray(trial.actual, np.int64)
    return ScoredLabels(trial.classes, actual, outcome.values, rule, outcome.nearest, **shared)


def score_source(
    context: Context, source: SourceFields, decision: PositiveLabelField
) -> ScoredLabels | ScoredNumbers:
    """Return the test rows and the output that a request is about."""
    if brings_output(source):
        return read_outputs(source, [(source, decision)])[0]
    model = resolve_model(context, source, source.validation)
    return score_model(context, model, plan_trial(context, model, source.validation), decision)


def score_classes(
    context: Context, source: SourceFields, decision: PositiveLabelField, purpose: str
) -> ScoredLabels:
    """Like `score_source`, for what needs scores. `purpose` starts the error's sentence."""
    if brings_output(source):
        scored = read_outputs(source, [(source, decision)])[0]
    else:
        model = resolve_model(context, source, source.validation)
        need_classes(model, purpose)
        trial = plan_trial(context, model, source.validation)
        scored = score_model(context, model, trial, decision)
    if isinstance(scored, ScoredNumbers) or not scored.has_scores:
        raise InvalidInputError(f"{purpose} scores, but `y_pred` came; send `y_score` instead.")
    return scored


def need_classes(model: Model, purpose: str) -> None:
    if model.dataset.table.schema.task == "regression":
        raise InvalidInputError(
            f"{purpose} classes, but the task of {model.dataset.name!r} is regression; use "
            "/evaluate, or upload the dataset with `task=classification`."
        )
