"""`coverage` in `/predict`: conformal label sets and intervals."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from nearkin.core.arrays import Bools, Floats
from nearkin.core.evaluation import conformal
from nearkin.core.evaluation.conformal import LabelCalibration, NumberCalibration
from nearkin.core.predict.predictions import Predictions
from nearkin.core.predict.scores import ClassScores
from nearkin.core.table.schema import Label
from nearkin.core.warnings import ApiWarning, about_rows
from nearkin.errors import InvalidInputError, listing
from nearkin.operations.context import Context
from nearkin.operations.models.spec import Model
from nearkin.operations.validation.cross_predict import cross_predict, plan_validation
from nearkin.operations.validation.spreads import cross_spreads
from nearkin.schemas.base import Reply
from nearkin.schemas.model import CoverageField
from nearkin.schemas.validation import LEAVE_ONE_OUT, Holdout, ValidationObject

Calibration = LabelCalibration | NumberCalibration

# Leave-one-out can take quadratic time, so larger datasets are calibrated on a holdout. The holdout
# is large enough to get the coverage right to about one percentage point.
MAX_LEAVE_ONE_OUT_ROWS = 100_000
HELD_OUT_ROWS = 10_000
# As a Python object and then as JSON.
_BYTES_PER_LABEL = 100
# Sets are of little use once they hold this share of the classes besides the likeliest.
_NEARLY_ALL = 0.8


def is_adaptive(fields: CoverageField, model: Model) -> bool:
    return model.is_learned if fields.adaptive is None else fields.adaptive


def cover(
    context: Context,
    model: Model,
    predictions: Predictions,
    spreads: Floats | None,
    coverage: float,
    adaptive: bool,
) -> tuple[Reply, list[ApiWarning]]:
    """Return `sets` or `intervals` that hold a new row's target with probability `coverage`."""
    calibration, output = calibrate(context, model, adaptive), predictions.output
    warnings = coverage_warnings(context, model, calibration, coverage)
    if isinstance(calibration, LabelCalibration):
        assert isinstance(output, ClassScores)
        classes = model.dataset.table.task.classes
        return {"sets": _sets(context, output, calibration.limits(coverage), classes)}, warnings
    intervals = calibration.intervals(np.asarray(output), spreads, coverage)
    unbounded = np.flatnonzero(np.isnan(intervals).any(axis=1) & predictions.has_votes())
    if len(unbounded) and not warnings:
        message = f"{len(unbounded)} intervals have an end too large for a float, which is null."
        warnings.append(about_rows("undefined_interval", message, unbounded))
    return {"intervals": intervals}, warnings


def coverage_warnings(
    context: Context, model: Model, calibration: Calibration, coverage: float
) -> list[ApiWarning]:
    classes, needed = model.dataset.table.task.classes, conformal.rows_needed(coverage)
    if needed > (n_rows := sum(map(len, calibration.scores))):
        result = "every set holds all classes" if classes else "every interval is null"
        message = (
            f"A coverage of {coverage:g} needs {needed:,} rows to calibrate on and there are "
            f"{n_rows:,}, so {result}; lower `coverage` or add rows."
        )
        return [ApiWarning("coverage_out_of_reach", message)]
    if isinstance(calibration, NumberCalibration):
        return []
    warnings, limits = [], calibration.limits(coverage)
    if rare := [classes[i] for i in np.flatnonzero(np.isinf(limits))]:
        message = (
            f"A coverage of {coverage:g} for each class needs {needed:,} rows of it, so every set "
            f"holds {listing(rare)}; add rows, or send `adaptive: false`."
        )
        warnings.append(ApiWarning("coverage_out_of_reach", message))
    size = context.cached(
        calibration,
        ("set size", coverage),
        lambda: count_labels(calibration.sample, limits) / len(calibration.sample),
    )
    if size > 1 + _NEARLY_ALL * (len(classes) - 1):
        remedy = "more telling features" if model.is_learned else "a larger k, the metric `learned`"
        message = (
            f"A set holds {size:.1f} of the {len(classes):,} classes on average, which says "
            f"little. The true class too often gets few votes; try {remedy} or a lower `coverage`."
        )
        warnings.append(ApiWarning("large_sets", message))
    return warnings


def calibrate(context: Context, model: Model, adaptive: bool) -> Calibration:
    key = "conformal", model.key, adaptive
    return context.cached(model.dataset.table, key, lambda: _calibrate(context, model, adaptive))


def _calibrate(context: Context, model: Model, adaptive: bool) -> Calibration:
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
    if model.fields.k > plan.max_k:  # Folds that keep copies together.
        model = model.vary(k=plan.max_k)
    predictions, _ = cross_predict(context, model, plan)
    has_votes = predictions.has_votes()
    output, actual = predictions.output[has_votes], plan.actual[has_votes]
    if isinstance(output, ClassScores):
        return LabelCalibration.of(output, np.asarray(actual, np.int64), adaptive)
    spreads = cross_spreads(context, model, plan, predictions)[has_votes] if adaptive else None
    return NumberCalibration.of(output, np.asarray(actual, np.float64), spreads)


def set_masks(probabilities: ClassScores, limits: Floats) -> Iterator[Bools]:
    return (conformal.label_sets(chunk.table(), limits) for chunk in probabilities.chunks())


def count_labels(probabilities: ClassScores, limits: Floats) -> int:
    return sum(int(members.sum()) for members in set_masks(probabilities, limits))


def _sets(
    context: Context, probabilities: ClassScores, limits: Floats, classes: tuple[Label, ...]
) -> list[list[Label]]:
    n_labels = count_labels(probabilities, limits)
    context.check_reply_size(n_labels, "send fewer rows or lower `coverage`")
    context.cache.require(_BYTES_PER_LABEL * n_labels, "Listing the sets for this `coverage`")
    return [
        labels
        for members in set_masks(probabilities, limits)
        for labels in _listed(members, classes)
    ]


def _listed(members: Bools, classes: tuple[Label, ...]) -> list[list[Label]]:
    """Return each row's labels, in the order of `classes`."""
    offsets = np.concatenate([[0], np.cumsum(members.sum(axis=1))])
    labels = pa.array(classes).take(np.nonzero(members)[1])
    sets: list[list[Label]] = pa.LargeListArray.from_arrays(offsets, labels).to_pylist()
    return sets
