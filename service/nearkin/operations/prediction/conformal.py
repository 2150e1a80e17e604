"""`coverage` in `/predict`: conformal label sets and intervals."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from nearkin.core.arrays import Bools
from nearkin.core.evaluation import conformal
from nearkin.core.evaluation.conformal import NonconformityScores
from nearkin.core.predict.predictions import Predictions
from nearkin.core.predict.scores import ClassScores
from nearkin.core.table.schema import Label
from nearkin.core.warnings import ApiWarning, about_rows
from nearkin.errors import InvalidInputError
from nearkin.operations.context import Context
from nearkin.operations.models.spec import Model
from nearkin.operations.validation.cross_predict import cross_predict, plan_validation
from nearkin.schemas.base import Reply
from nearkin.schemas.validation import LEAVE_ONE_OUT, Holdout, ValidationObject

# Leave-one-out can take quadratic time, so larger datasets are calibrated on a holdout. The holdout
# is large enough to get the coverage right to about one percentage point.
MAX_LEAVE_ONE_OUT_ROWS = 100_000
HELD_OUT_ROWS = 10_000
# As a Python object and then as JSON.
_BYTES_PER_LABEL = 100


def cover(
    context: Context, model: Model, predictions: Predictions, coverage: float
) -> tuple[Reply, list[ApiWarning]]:
    """Return `sets` or `intervals` that hold a new row's target with probability `coverage`."""
    table = model.dataset.table
    scores = context.cached(table, ("conformal", model.key), lambda: _calibrate(context, model))
    limit = scores.limit(coverage)
    task = table.task
    warnings = []
    if (needed := conformal.rows_needed(coverage)) > len(scores.values):
        result = (
            "every set holds all classes" if task.is_classification else "every interval is null"
        )
        message = (
            f"A coverage of {coverage:g} needs {needed:,} rows to calibrate on and there are "
            f"{len(scores.values):,}, so {result}; lower `coverage` or add rows."
        )
        warnings.append(ApiWarning("coverage_out_of_reach", message))
    if isinstance(predictions.output, ClassScores):
        return {"sets": _sets(context, predictions.output, limit, task.classes)}, warnings
    intervals = conformal.number_intervals(predictions.output, limit)
    unbounded = np.flatnonzero(np.isnan(intervals).any(axis=1) & predictions.has_votes())
    if len(unbounded) and not warnings:
        message = f"{len(unbounded)} intervals have an end too large for a float, which is null."
        warnings.append(about_rows("undefined_interval", message, unbounded))
    return {"intervals": intervals}, warnings


def _calibrate(context: Context, model: Model) -> NonconformityScores:
    """Measure how wrong the model is on rows that it did not train on."""
    n_rows = model.dataset.table.n_rows
    if model.fields.k >= n_rows:
        raise InvalidInputError(
            f"`coverage` predicts each row from the others, so k must be below the {n_rows} rows, "
            f"but it is {model.fields.k}; lower k or add rows."
        )
    validation: ValidationObject = LEAVE_ONE_OUT
    if n_rows > MAX_LEAVE_ONE_OUT_ROWS:
        fraction = HELD_OUT_ROWS / n_rows
        validation = Holdout(type="holdout", test_fraction=fraction, stratify=False)
    plan = plan_validation(context, model, validation, keeps_fit=True)
    if model.fields.k > plan.max_k and model.is_learned:  # Folds that keep copies together.
        model = model.vary(k=plan.max_k)
    predictions, _ = cross_predict(context, model, plan)
    has_votes = predictions.has_votes()
    output, actual = predictions.output[has_votes], plan.actual[has_votes]
    if isinstance(output, ClassScores):
        return conformal.label_nonconformity(output, np.asarray(actual, np.int64))
    return conformal.number_nonconformity(output, np.asarray(actual, np.float64))


def _sets(
    context: Context, probabilities: ClassScores, limit: float, classes: tuple[Label, ...]
) -> list[list[Label]]:
    def masks() -> Iterator[Bools]:
        return (conformal.label_sets(chunk.table(), limit) for chunk in probabilities.chunks())

    n_labels = sum(int(members.sum()) for members in masks())
    context.check_reply_size(n_labels, "send fewer rows or lower `coverage`")
    context.cache.require(_BYTES_PER_LABEL * n_labels, "Listing the sets for this `coverage`")
    return [labels for members in masks() for labels in _listed(members, classes)]


def _listed(members: Bools, classes: tuple[Label, ...]) -> list[list[Label]]:
    """Return each row's labels, in the order of `classes`."""
    offsets = np.concatenate([[0], np.cumsum(members.sum(axis=1))])
    labels = pa.array(classes).take(np.nonzero(members)[1])
    sets: list[list[Label]] = pa.LargeListArray.from_arrays(offsets, labels).to_pylist()
    return sets
