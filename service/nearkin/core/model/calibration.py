"""Calibrating label sets and intervals on the errors for rows that a model did not train on."""

from dataclasses import replace

import numpy as np

from nearkin.core import splits
from nearkin.core.evaluation.conformal import Calibration, LabelCalibration, NumberCalibration
from nearkin.core.learned.copies import RowKeys, balanced_folds, feature_hashes, row_keys
from nearkin.core.model.fitted import FittedModel
from nearkin.core.model.spec import ModelSpec
from nearkin.core.model.splitters import (
    STAND_IN_FOLDS,
    Folds,
    numbered_folds,
    with_copies_together,
)
from nearkin.core.model.validation import (
    Plan,
    cross_predict,
    cross_spreads,
    leave_each_out,
    plan_within,
)
from nearkin.core.predict.scores import ClassScores
from nearkin.core.runtime import Runtime
from nearkin.core.table.table import Table
from nearkin.errors import InvalidInputError

# Leave-one-out can take quadratic time, so larger tables are calibrated on a holdout. The holdout
# is large enough to get the coverage right to about one percentage point.
MAX_LEAVE_ONE_OUT_ROWS = 100_000
HELD_OUT_ROWS = 10_000
_BYTES_PER_ROW = 96


def calibrated(model: FittedModel, run: Runtime) -> FittedModel:
    """Return a model whose answers have label sets or intervals."""
    table, spec = model.table, model.spec
    key = "conformal", spec.key, spec.adaptive, spec.calibration
    return replace(model, calibration=run.cached(table, key, lambda: _measure(table, spec, run)))


def _measure(table: Table, spec: ModelSpec, run: Runtime) -> Calibration:
    if spec.k >= table.n_rows:
        raise InvalidInputError(
            "`coverage` predicts each row from the others, so k must be below the "
            f"{table.n_rows} rows, but it is {spec.k}; lower k or add rows."
        )
    run.require_for_each_row(table, _BYTES_PER_ROW, "Validating on")
    plan = _plan(table, spec)
    spec = spec.with_k(plan.max_k) if spec.k > plan.max_k else spec
    predictions, _ = cross_predict(spec, plan, run)
    has_votes = predictions.has_votes()
    output, actual = predictions.output[has_votes], plan.actual[has_votes]
    if isinstance(output, ClassScores):
        return LabelCalibration.of(output, np.asarray(actual, np.int64), spec.adaptive)
    spreads = cross_spreads(spec, plan, predictions, run)[has_votes] if spec.adaptive else None
    calibration = NumberCalibration.of(output, np.asarray(actual, np.float64), spreads)
    is_bounded = spec.calibration == "bounded" and table.target_summary.low[0] >= 0
    return replace(calibration, least=0) if is_bounded else calibration


def _plan(table: Table, spec: ModelSpec) -> Plan:
    """A learned metric is tested as it is, on its rows' out-of-fold scores."""
    n_rows, keys = table.n_rows, _copies(table, spec)
    if n_rows > MAX_LEAVE_ONE_OUT_ROWS:
        held = splits.holdout(n_rows, None, HELD_OUT_ROWS / n_rows, 0, False)
        splitter = with_copies_together(held, keys) if keys else Folds(n_rows, held)
    elif keys:
        splitter = numbered_folds(balanced_folds(keys, table.targets, STAND_IN_FOLDS))
    else:
        return leave_each_out(table, np.arange(n_rows))
    return plan_within(table, splitter, "calibration", "stored" if spec.is_learned else "new")


def _copies(table: Table, spec: ModelSpec) -> RowKeys | None:
    """Return the rows' keys, if so many are copies that they must stay on one side of a split.

    Under a learned metric that is over 1%. Otherwise over 10% must have been copied, targets and
    all, rather than drawn anew: rows that happen to repeat features often differ in their targets.
    """
    targets = table.targets
    keys, order = found = row_keys(feature_hashes(table, spec.features), targets)
    if spec.is_learned:
        return found if len(np.unique(keys)) < 0.99 * table.n_rows else None
    same_features = keys[order][1:] == keys[order][:-1]
    n_copies = int(np.sum(same_features & (np.diff(targets[order]) == 0)))
    has_folds = table.n_rows - same_features.sum() >= STAND_IN_FOLDS
    is_repeated = n_copies > max(0.1 * table.n_rows, 0.95 * same_features.sum())
    return found if has_folds and is_repeated else None
