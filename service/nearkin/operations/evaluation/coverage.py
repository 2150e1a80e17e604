"""`coverage` in `/evaluate`: how often conformal sets and intervals hold the test rows' targets."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.model.calibration import calibrated
from nearkin.core.model.spec import ModelSpec
from nearkin.core.model.validation import (
    Plan,
    beyond_training,
    cross_predict,
    cross_spreads,
    split_models,
)
from nearkin.core.predict.scores import ClassScores
from nearkin.core.warnings import ApiWarning
from nearkin.operations.context import Context
from nearkin.operations.prediction.conformal import coverage_warnings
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
        is_later, drifts = beyond_training(model, plan, positions, context)
        coverer, part, actual = model.coverer(is_later, context), output[rows], plan.actual[rows]
        if isinstance(part, ClassScores):
            place = {label: i for i, label in enumerate(model.table.task.classes)}
            places = np.array([place.get(label, -1) for label in plan.task.classes])
            masks = coverer.sets(part, level, places)
            hits[rows], sizes[rows] = _check_sets(masks, actual.astype(np.int64))
        else:
            own_spreads = None if spreads is None else spreads[rows]
            low, high = coverer.intervals(np.asarray(part), own_spreads, level, drifts).T
            hits[rows], sizes[rows] = ~((actual < low) | (actual > high)), high - low
    return Covered(hits, sizes), list(warnings.values())


def _check_sets(masks: Iterator[Bools], actual: Ints) -> tuple[Bools, Ints]:
    hits, sizes, done = [], [], 0
    for members in masks:
        hits.append(members[np.arange(len(members)), actual[done : done + len(members)]])
        sizes.append(members.sum(axis=1))
        done += len(members)
    return np.concatenate(hits), np.concatenate(sizes)
