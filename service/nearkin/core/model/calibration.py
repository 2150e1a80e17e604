"""Calibrating label sets and intervals on the errors for rows that a model did not train on.

Those rows are kept from the training rows as new ones will be: see `usage`.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from nearkin.core import splits
from nearkin.core.arrays import Ints
from nearkin.core.evaluation.conformal import Calibration, LabelCalibration, NumberCalibration
from nearkin.core.features.encoding import digest
from nearkin.core.learned.copies import RowKeys, balanced_folds, feature_hashes, row_keys
from nearkin.core.learned.cost import cost_of
from nearkin.core.model.fitted import FittedModel
from nearkin.core.model.later import Later
from nearkin.core.model.ranks import read_times
from nearkin.core.model.spec import ModelSpec
from nearkin.core.model.splitters import (
    STAND_IN_FOLDS,
    AloneOrInFolds,
    Folds,
    Listed,
    numbered_folds,
    with_copies_together,
)
from nearkin.core.model.usage import Usage, copy_keys, keep_apart, units_of, usage_of
from nearkin.core.model.validation import (
    Plan,
    cross_predict,
    cross_spreads,
    leave_each_out,
    plan_within,
)
from nearkin.core.predict.scores import ClassScores
from nearkin.core.runtime import Runtime
from nearkin.core.splits import Split
from nearkin.core.table.table import Table
from nearkin.errors import InvalidInputError

# Leave-one-out can take quadratic time, so larger tables are calibrated on a holdout. The holdout
# is large enough to get the coverage right to about one percentage point.
MAX_LEAVE_ONE_OUT_ROWS = 100_000
HELD_OUT_ROWS = 10_000
# Up to this many rows, a metric is learned without each fold of groups, and beyond it without one.
_MAX_ROWS_FOR_ALL_FOLDS = 5_000
_BYTES_PER_ROW = 96
# A sample is drawn anew each time that the table has grown by this factor.
_STEP = 1.05

Planner = Callable[[Table, ModelSpec, Runtime], Plan | None]


def calibrated(model: FittedModel, run: Runtime) -> FittedModel:
    """Return a model whose answers have label sets or intervals."""
    table, spec = model.table, model.spec
    if spec.k >= table.n_rows:
        raise InvalidInputError(
            "`coverage` predicts each row from the others, so k must be below the "
            f"{table.n_rows} rows, but it is {spec.k}; lower k or add rows."
        )
    run.require_for_each_row(table, _BYTES_PER_ROW, "Validating on")
    if spec.calibration == "leave_one_out":
        return replace(model, calibration=_measure(_each_row, table, spec, run))
    of_groups = _measure_refitted(_new_groups, table, spec, run) if table.schema.group else None
    model = replace(model, calibration=of_groups or _measure_each_row(table, spec, run))
    time = table.schema.time
    if time is None or _has_drifts(model, time):
        return model
    times = read_times(run, table, time)
    if len(times.values) < 2:
        return model
    measure = partial(_measure_refitted, _later_rows, table, spec)
    return replace(model, later=Later(times.ordering, times.values[-1], measure))


def _has_drifts(model: FittedModel, time: str) -> bool:
    """A metric that learned numbers from a date has measured its errors on later rows itself."""
    is_date = time in model.spec.features and model.table.schema.by_name[time].type == "date"
    return is_date and model.adjuster is not None and not model.task.is_classification


def _growth(table: Table, n_learned: int) -> float:
    """Return how much the table has grown since a fit, rounded down to whole steps."""
    return float(_STEP ** int(np.log(max(table.n_rows / n_learned, 1)) / np.log(_STEP)))


def _measure_each_row(table: Table, spec: ModelSpec, run: Runtime) -> Calibration | None:
    """Scoring every row is slow, so under a learned metric appended rows count only in steps."""
    if (learned := spec.learned) is None or learned.n_rows > table.n_rows:
        return _measure(_each_row, table, spec, run)
    first = np.arange(int(learned.n_rows * _growth(table, learned.n_rows)))
    return _measure_on(_each_row, table, first, spec, run)


def _measure_refitted(
    planner: Planner, table: Table, spec: ModelSpec, run: Runtime
) -> Calibration | None:
    """A metric is learned anew for this test. It takes only as many rows as `spec` learned from.

    So appended rows do not make it learn again.
    """
    if (learned := spec.learned) is None:
        return _measure(planner, table, spec, run)
    first = np.arange(min(learned.n_rows, table.n_rows))
    if cost_of(table, spec.features, table.n_rows).n_rows == learned.n_rows:
        # It learned from a sample, so this one must reach nearly to the last rows too.
        first = (first * _growth(table, learned.n_rows)).astype(np.int64)
    return _measure_on(planner, table, first, spec, run)


def _measure_on(
    planner: Planner, table: Table, first: Ints, spec: ModelSpec, run: Runtime
) -> Calibration | None:
    """The result is kept with the learned metric, and serves while the rows `first` stay."""
    if table.task.classes and len(np.unique(table.targets[first])) < len(table.task.classes):
        first = np.arange(table.n_rows)
    columns = list(filter(None, [*spec.inputs, table.schema.time, table.schema.group]))
    columns += [*(spec.where or ()), *filter(None, [spec.row_weights])]

    def content() -> bytes:
        hashes = feature_hashes(table, list(dict.fromkeys(columns)))
        return digest(hashes[first].tobytes(), table.targets[first], repr(table.schema).encode())

    def build() -> list[Calibration | None]:
        if len(first) == table.n_rows:
            return [_measure(planner, table, spec, run)]
        with run.cache.reserve(table.held_bytes, "Splitting the dataset"):
            (part := table.take(first)).open(run.at(table).work)
            return [_measure(planner, part, spec, run)]

    key = planner, spec.key, spec.adaptive
    return run.cached(spec.learned, (key, run.cached(table, ("content", key), content)), build)[0]


def _measure(planner: Planner, table: Table, spec: ModelSpec, run: Runtime) -> Calibration | None:
    def build() -> list[Calibration | None]:
        plan = planner(table, spec, run)
        return [None if plan is None else _calibrate(plan, spec, run)]

    key = "conformal", planner, spec.key, spec.adaptive, spec.calibration
    return run.cached(table, key, build)[0]


def _calibrate(plan: Plan, spec: ModelSpec, run: Runtime) -> Calibration:
    spec = spec.with_k(plan.max_k) if spec.k > plan.max_k else spec
    predictions, _ = cross_predict(spec, plan, run)
    has_votes = predictions.has_votes()
    output, actual = predictions.output[has_votes], plan.actual[has_votes]
    if isinstance(output, ClassScores):
        return LabelCalibration.of(output, np.asarray(actual, np.int64), spec.adaptive)
    spreads = cross_spreads(spec, plan, predictions, run)[has_votes] if spec.adaptive else None
    calibration = NumberCalibration.of(output, np.asarray(actual, np.float64), spreads)
    is_bounded = spec.calibration == "as_used" and plan.training.target_summary.low[0] >= 0
    return replace(calibration, least=0) if is_bounded else calibration


def _units(table: Table, spec: ModelSpec, run: Runtime) -> tuple[Usage, RowKeys | None]:
    usage = usage_of(table, [spec.features], run)
    kept = {"copies": usage.copies, "refits": False}
    return usage, units_of(table, [spec.features], run, group=usage.group, **kept)


def _later_rows(table: Table, spec: ModelSpec, run: Runtime) -> Plan | None:
    usage, units = _units(table, spec, run)
    if usage.times is None:
        return None
    ranks = usage.times.ranks
    later = np.flatnonzero(ranks >= usage.cut)
    split = Split(np.flatnonzero((ranks >= 0) & (ranks < usage.cut)), later)
    train, test = keep_apart(split, units) if units else split
    if train is None or not (len(train) and len(test)):
        return None
    splitter = Listed([Split(train, test[:: len(test) // HELD_OUT_ROWS + 1])])
    return replace(plan_within(table, splitter, "later", "new"), refits=spec.is_learned)


def _new_groups(table: Table, spec: ModelSpec, run: Runtime) -> Plan | None:
    usage, units = _units(table, spec, run)
    if usage.group is None or units is None or len(np.unique(units.keys)) < 2:
        return None
    n_folds = max(STAND_IN_FOLDS, table.n_rows // HELD_OUT_ROWS)
    fold_of = balanced_folds(units, table.targets, n_folds)
    if table.n_rows > (_MAX_ROWS_FOR_ALL_FOLDS if spec.is_learned else MAX_LEAVE_ONE_OUT_ROWS):
        fold_of[fold_of > 0] = -1
    plan = plan_within(table, numbered_folds(fold_of), "groups", "new")
    return replace(plan, refits=spec.is_learned)


def _each_row(table: Table, spec: ModelSpec, run: Runtime) -> Plan:
    """A learned metric is tested as it is, on its rows' out-of-fold scores."""
    n_rows, keys, is_exact = table.n_rows, _copies(table, spec), False
    if spec.calibration == "as_used" and keys is None:
        keys, is_exact = copy_keys(table, spec.features, run), True
    if n_rows > MAX_LEAVE_ONE_OUT_ROWS:
        held = splits.holdout(n_rows, None, HELD_OUT_ROWS / n_rows, 0, False)
        splitter = with_copies_together(held, keys) if keys else Folds(n_rows, held)
    elif keys and is_exact:
        return plan_within(table, AloneOrInFolds(keys, table.targets), "copies apart", "left out")
    elif keys:
        splitter = numbered_folds(balanced_folds(keys, table.targets, STAND_IN_FOLDS))
    else:
        return leave_each_out(table, np.arange(n_rows))
    role: Literal["stored", "new"] = "stored" if spec.is_learned else "new"
    return plan_within(table, splitter, spec.calibration, role)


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
