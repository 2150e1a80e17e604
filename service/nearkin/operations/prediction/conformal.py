"""`coverage` in `/predict`: conformal label sets and intervals."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from nearkin.core.arrays import Bools
from nearkin.core.evaluation import conformal
from nearkin.core.evaluation.conformal import NumberCalibration
from nearkin.core.model.answers import Answers
from nearkin.core.model.fitted import FittedModel
from nearkin.core.predict.scores import ClassScores
from nearkin.core.table.schema import Label
from nearkin.core.warnings import ApiWarning, about_rows
from nearkin.errors import listing
from nearkin.operations.context import Context
from nearkin.schemas.base import Reply

# As a Python object and then as JSON.
_BYTES_PER_LABEL = 100
# Sets are of little use once they hold this share of the classes besides the likeliest.
_NEARLY_ALL = 0.8


def cover(
    context: Context, model: FittedModel, answers: Answers, coverage: float
) -> tuple[Reply, list[ApiWarning]]:
    """Return `sets` or `intervals` that hold a new row's target with probability `coverage`."""
    warnings, output = coverage_warnings(context, model, coverage), answers.votes.output
    if answers.intervals is None:
        assert isinstance(output, ClassScores)
        assert answers.coverer is not None
        masks = partial(answers.coverer.sets, output, coverage)
        return {"sets": _sets(context, masks, answers.classes)}, warnings
    unbounded = np.flatnonzero(np.isnan(answers.intervals).any(axis=1) & answers.votes.has_votes())
    if len(unbounded) and not warnings:
        message = f"{len(unbounded)} intervals have an end too large for a float, which is null."
        warnings.append(about_rows("undefined_interval", message, unbounded))
    return {"intervals": answers.intervals}, warnings


def coverage_warnings(context: Context, model: FittedModel, coverage: float) -> list[ApiWarning]:
    classes, needed = model.table.task.classes, conformal.rows_needed(coverage)
    calibration = model.calibration
    assert calibration is not None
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
    sample = calibration.sample
    n_labels = context.cached(
        calibration,
        ("set size", coverage),
        lambda: _count(conformal.label_sets(own.table(), limits) for own in sample.chunks()),
    )
    if (size := n_labels / len(sample)) > 1 + _NEARLY_ALL * (len(classes) - 1):
        is_learned = model.spec.is_learned
        remedy = "more telling features" if is_learned else "a larger k, the metric `learned`"
        message = (
            f"A set holds {size:.1f} of the {len(classes):,} classes on average, which says "
            f"little. The true class too often gets few votes; try {remedy} or a lower `coverage`."
        )
        warnings.append(ApiWarning("large_sets", message))
    return warnings


def _count(masks: Iterator[Bools]) -> int:
    return sum(int(members.sum()) for members in masks)


def _sets(
    context: Context, masks: Callable[[], Iterator[Bools]], classes: tuple[Label, ...]
) -> list[list[Label]]:
    n_labels = _count(masks())
    context.check_reply_size(n_labels, "send fewer rows or lower `coverage`")
    context.cache.require(_BYTES_PER_LABEL * n_labels, "Listing the sets for this `coverage`")
    return [labels for members in masks() for labels in _listed(members, classes)]


def _listed(members: Bools, classes: tuple[Label, ...]) -> list[list[Label]]:
    """Return each row's labels, in the order of `classes`."""
    offsets = np.concatenate([[0], np.cumsum(members.sum(axis=1))])
    labels = pa.array(classes).take(np.nonzero(members)[1])
    sets: list[list[Label]] = pa.LargeListArray.from_arrays(offsets, labels).to_pylist()
    return sets
