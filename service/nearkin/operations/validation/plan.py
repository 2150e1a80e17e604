"""Turning a request's `validation` into a plan of splits."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from nearkin.core.arrays import Ints
from nearkin.core.ingest.identifiers import used_by
from nearkin.core.ingest.names import match_names
from nearkin.core.learned.copies import RowKeys
from nearkin.core.model.ranks import read_times
from nearkin.core.model.splitters import Splitter, TrainOnAll
from nearkin.core.model.targets import voting_rows
from nearkin.core.model.usage import units_of
from nearkin.core.model.validation import Plan, plan_within
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning, about_rows
from nearkin.errors import InvalidInputError
from nearkin.operations.context import Context
from nearkin.operations.models.binding import Binding, require_target
from nearkin.operations.validation.auto import choose_validation, in_words
from nearkin.operations.validation.overlap import training_rows_among
from nearkin.operations.validation.splitters import make_splitter, split_warnings
from nearkin.operations.validation.test_dataset import as_queries, match_targets
from nearkin.schemas.validation import (
    Auto,
    InTime,
    KFold,
    LeaveOneOut,
    OtherDataset,
    OwnRows,
    ValidationObject,
)
from nearkin.store.records import Dataset

# scikit-learn's stratified split peaks at 80 bytes a row, besides the targets that it is given.
_BYTES_PER_ROW = 96
# Test rows in time are cut into up to this many runs, whose differences show the drift.
_RUNS, _LEAST_RUN = 8, 5
_TRAINING_ERROR = "The training rows themselves were predicted, so this is the training error."
_FOLDS_INSTEAD = ApiWarning(
    "folds_for_leave_one_out",
    "A learned metric has seen the labels, so folds were tested in place of leave-one-out, each "
    "with a metric learned from the others. A model of all rows usually does a little better.",
)

FeatureSets = tuple[tuple[str, ...], ...]


def plan_validation(
    context: Context, bindings: Sequence[Binding], validation: ValidationObject
) -> Plan:
    """Plan one validation for all `bindings`, which have the same dataset."""
    dataset = replace(bindings[0].dataset, table=bindings[0].table)
    is_auto = isinstance(validation, Auto)
    feature_sets = tuple(sorted({binding.spec.features for binding in bindings}))
    is_learned, tested = any(binding.spec.is_learned for binding in bindings), dataset
    if isinstance(validation, OtherDataset):
        other = context.dataset(validation.name)
        tested = dataset if other is bindings[0].dataset else _labelled(context, other, bindings[0])
    context.require_for_each_row(tested.table, _BYTES_PER_ROW, "Validating on")
    if isinstance(validation, Auto):
        validation = choose_validation(context, bindings)
    reason = in_words(validation, is_learned=is_learned, is_auto=is_auto)
    if isinstance(validation, OtherDataset):
        plan = _plan_other(context, dataset, tested, feature_sets)
        reason = _TRAINING_ERROR if tested is dataset else reason
    else:
        plan = _plan_own(context, dataset.table, validation, feature_sets, is_learned)
    if plan.refits and isinstance(validation, LeaveOneOut) and not is_auto:
        plan = replace(plan, warnings=[*plan.warnings, _FOLDS_INSTEAD])
    sent = validation.model_dump(by_alias=True, exclude_unset=True)
    about_features = used_by(bindings[0].spec.features, dataset.warnings)
    shown = {**plan.shown, "validation": sent, "validation_reason": reason}
    return replace(plan, warnings=[*plan.warnings, *about_features], shown=shown)


def _labelled(context: Context, tested: Dataset, binding: Binding) -> Dataset:
    """Return a test dataset's rows that have a target, which is its own unless one was named."""
    name, task = binding.spec.target, binding.spec.task
    if name is None:
        require_target(tested)
    else:
        name = match_names([name], tested.table.schema.by_name).get(name, name)
    return replace(tested, table=voting_rows(tested.table, name, task, context))


def _plan_other(
    context: Context, training: Dataset, tested: Dataset, feature_sets: FeatureSets
) -> Plan:
    splitter = TrainOnAll(np.arange(tested.table.n_rows), training.table.n_rows)
    rows, targets, ids = tested.table.row_metadata(splitter.tested)
    task, targets, warnings = match_targets(training, tested, targets)
    actual = targets.astype(np.int64) if task.is_classification else targets
    tables, key = (training.table, tested.table), ("other", feature_sets)
    plan = Plan(*tables, splitter, task, actual, rows, ids, key, "new", warnings=warnings)
    convert = partial(as_queries, context, training.table, tested)
    plan = replace(plan, as_queries=convert, independent=True)
    if tested is training:
        return plan
    features = tuple(dict.fromkeys(name for own in feature_sets for name in own))
    is_known = context.cached(tables, key, lambda: training_rows_among(plan, features, context))
    if is_known.all():
        raise InvalidInputError(
            f"Every row of {tested.name!r} is a row of {training.name!r} too, so none is left to "
            f"test; use other rows, or name {training.name!r} itself for the training error."
        )
    if n_known := int(is_known.sum()):
        message = f"{n_known:,} test rows are training rows too, so they were left out."
        warnings = [*warnings, about_rows("test_rows_in_training", message, rows[is_known])]
        kept = np.flatnonzero(~is_known)
        plan = replace(plan, splitter=replace(splitter, tested=kept), warnings=warnings)
        plan = replace(plan, actual=actual[kept], rows=rows[kept], ids=ids and ids.take(kept))
    return replace(plan, shown={"n_in_training": n_known})


def _plan_own(
    context: Context, table: Table, validation: OwnRows, feature_sets: FeatureSets, is_learned: bool
) -> Plan:
    group, copies = getattr(validation, "group", None), getattr(validation, "copies", False)
    refits = is_learned and (group is not None or getattr(validation, "refit", True))
    key = repr(validation), refits, feature_sets if refits or copies else None

    def build() -> tuple[Splitter, Ints | None]:
        units = units_of(table, feature_sets, context, group=group, copies=copies, refits=refits)
        splitter = make_splitter(context, table, validation, units, refits=refits)
        related = units if copies or group is not None else None
        return splitter, _clusters(context, table, validation, splitter, related)

    splitter, clusters = context.cache.get(table, key, build)
    plan = plan_within(table, splitter, key, "new")
    warnings = split_warnings(context, table, validation, splitter)
    if isinstance(validation, LeaveOneOut) and not refits:
        plan = replace(plan, role="left out", group=None if copies else group)
    is_pooled = splitter.n_splits > 1 or isinstance(validation, LeaveOneOut | KFold)
    plan = replace(plan, clusters=clusters, in_time=isinstance(validation, InTime))
    return replace(plan, refits=refits, independent=not is_pooled, warnings=warnings)


def _clusters(
    context: Context, table: Table, validation: OwnRows, splitter: Splitter, units: RowKeys | None
) -> Ints | None:
    if isinstance(validation, InTime):
        ranks = read_times(context, table, validation.column).ranks[splitter.tested]
        n_runs = min(_RUNS, len(ranks) // _LEAST_RUN)
        runs = np.sort(ranks).searchsorted(ranks) * n_runs // len(ranks)
        return runs if len(np.unique(runs)) > 2 else None
    if units is None:
        return None
    clusters = np.unique_inverse(units.keys[splitter.tested]).inverse_indices
    # A few copies change no interval by much.
    return clusters if clusters.max() < 0.99 * len(clusters) - 1 else None
