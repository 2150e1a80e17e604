"""`coverage` in `/evaluate`: how often conformal sets and intervals hold the test rows' targets."""

from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.evaluation.conformal import LabelCalibration
from nearkin.core.model.calibration import calibrated
from nearkin.core.model.spec import ModelSpec
from nearkin.core.model.validation import (
    Plan,
    cross_predict,
    cross_spreads,
    drifts_of,
    split_models,
)
from nearkin.core.predict.scores import ClassScores
from nearkin.core.table.schema import Label
from nearkin.core.warnings import ApiWarning
from nearkin.operations.context import Context
from nearkin.operations.prediction.conformal import coverage_warnings, set_masks
from nearkin.schemas.base import Reply


class Covered(NamedTuple):
    """For each test row, whether its set or interval holds the target, and the size of that."""

    hits: Bools
    sizes: Floats

    def figures(self, rows: Bools | Ints, weights: Floats | None) -> Reply:
        own = np.ones(len(self.hits))[rows] if weights is None else weights[rows]
        with np.errstate(invalid="ignore"):
            reached, size = (np.sum(own * values[rows]) / own.sum() for values in self)
        return {"reached": float(reached), "mean_size": float(size)}


def cover_test_rows(
    context: Context, spec: ModelSpec, plan: Plan, level: float
) -> tuple[Covered, list[ApiWarning]]:
    """Calibrate on each split's training rows, as `/predict` would if it had only those."""
    context = context.without_progress()
    predictions, n_rows = cross_predict(spec, plan, context)[0], len(plan.actual)
    output, spreads, warnings = predictions.output, None, dict[str, ApiWarning]()
    if spec.adaptive and not isinstance(output, ClassScores):
        spreads = cross_spreads(spec, plan, predictions, context)
    hits, sizes = np.empty(n_rows, np.bool_), np.empty(n_rows)
    for fitted, positions in split_models(spec, plan, context):
        model, rows = calibrated(fitted, context), plan.splitter.tested.searchsorted(positions)
        warnings |= {w.code: w for w in coverage_warnings(context, model, level)}
        calibration = model.calibration
        assert calibration is not None
        part, actual = output[rows], plan.actual[rows]
        if isinstance(calibration, LabelCalibration):
            assert isinstance(part, ClassScores)
            limits = _for_classes(calibration.limits(level), model.table.task.classes, plan)
            hits[rows], sizes[rows] = _check_sets(part, limits, actual.astype(np.int64))
        else:
            own_spreads = None if spreads is None else spreads[rows]
            drifts = drifts_of(model, plan, positions, context)
            low, high = calibration.intervals(np.asarray(part), own_spreads, level, drifts).T
            hits[rows], sizes[rows] = ~((actual < low) | (actual > high)), high - low
    return Covered(hits, sizes), list(warnings.values())


def _for_classes(limits: Floats, trained: tuple[Label, ...], plan: Plan) -> Floats:
    """Return a limit for each of the plan's classes. One that no training row has is in no set."""
    limit_of = dict(zip(trained, np.broadcast_to(limits, len(trained)), strict=True))
    return np.array([limit_of.get(label, -np.inf) for label in plan.task.classes])


def _check_sets(probabilities: ClassScores, limits: Floats, actual: Ints) -> tuple[Bools, Ints]:
    hits, sizes, done = [], [], 0
    for members in set_masks(probabilities, limits):
        hits.append(members[np.arange(len(members)), actual[done : done + len(members)]])
        sizes.append(members.sum(axis=1))
        done += len(members)
    return np.concatenate(hits), np.concatenate(sizes)
