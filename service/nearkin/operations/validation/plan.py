"""Turning a request's `validation` into a plan of splits."""

from dataclasses import replace
from functools import partial

import numpy as np

from nearkin.core.ingest.identifiers import used_by
from nearkin.core.model.spec import ModelSpec
from nearkin.core.model.splitters import TrainOnAll
from nearkin.core.model.validation import Plan, plan_within
from nearkin.core.warnings import ApiWarning
from nearkin.operations.context import Context
from nearkin.operations.models.binding import Binding, require_target
from nearkin.operations.validation.splitters import (
    OwnRows,
    make_learning_splitter,
    make_splitter,
    split_warnings,
)
from nearkin.operations.validation.test_dataset import as_queries, match_targets
from nearkin.schemas.validation import KFold, LeaveOneOut, OtherDataset, ValidationObject
from nearkin.store.records import Dataset

# scikit-learn's stratified split peaks at 80 bytes a row, besides the targets that it is given.
_BYTES_PER_ROW = 96


def plan_validation(
    context: Context, binding: Binding, validation: ValidationObject, *rivals: ModelSpec
) -> Plan:
    """Plan a validation of a model, which suits its `rivals` on the same dataset too."""
    if isinstance(validation, OtherDataset):
        plan = _plan_other(context, binding.dataset, context.dataset(validation.name))
    else:
        plan = _plan_own(context, binding.dataset, validation, (binding.spec, *rivals))
    about_features = used_by(binding.spec.features, binding.dataset.warnings)
    return replace(plan, warnings=[*plan.warnings, *about_features])


def _plan_other(context: Context, training: Dataset, tested: Dataset) -> Plan:
    require_target(tested)
    context.require_for_each_row(tested.table, _BYTES_PER_ROW, "Validating on")
    splitter = TrainOnAll(np.arange(tested.table.n_rows), training.table.n_rows)
    rows, targets, ids = tested.table.row_metadata(splitter.tested)
    task, targets, warnings = match_targets(training, tested, targets)
    actual = targets.astype(np.int64) if task.is_classification else targets
    plan = Plan(training.table, tested.table, splitter, task, actual, rows, ids, "other", "new")
    convert = partial(as_queries, context, training.table, tested)
    return replace(plan, as_queries=convert, independent=True, warnings=warnings)


def _plan_own(
    context: Context, dataset: Dataset, validation: OwnRows, specs: tuple[ModelSpec, ...]
) -> Plan:
    table, feature_sets = dataset.table, None
    context.require_for_each_row(table, _BYTES_PER_ROW, "Validating on")
    if refits := any(spec.is_learned for spec in specs):
        feature_sets = tuple(sorted({spec.features for spec in specs}))
        splitter = make_learning_splitter(context, table, feature_sets, validation)
    else:
        splitter = make_splitter(context, table, validation)
    plan = plan_within(table, splitter, (repr(validation), feature_sets), "new")
    warnings = split_warnings(context, table, validation, splitter)
    if isinstance(validation, LeaveOneOut) and refits:
        message = (
            f"A learned metric has seen the labels, so {splitter.n_splits} folds were tested in "
            "place of leave-one-out, each with a metric learned from the others. A model of all "
            "rows usually does a little better."
        )
        warnings.append(ApiWarning("folds_for_leave_one_out", message))
    elif isinstance(validation, LeaveOneOut):
        plan = replace(plan, role="left out", group=validation.group)
    independent = splitter.n_splits == 1 and not isinstance(validation, LeaveOneOut | KFold)
    return replace(plan, refits=refits, independent=independent, warnings=warnings)
