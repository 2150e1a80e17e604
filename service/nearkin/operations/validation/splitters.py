"""The splitter for each kind of validation."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core import splits
from nearkin.core.arrays import Ints
from nearkin.core.learned.copies import (
    RowKeys,
    balanced_folds,
)
from nearkin.core.model.ranks import group_numbers, read_groups, read_times
from nearkin.core.model.splitters import (
    STAND_IN_FOLDS,
    AloneOrInFolds,
    Folds,
    Listed,
    Splitter,
    TrainOnAll,
    numbered_folds,
    with_copies_together,
)
from nearkin.core.model.usage import keep_apart
from nearkin.core.table.levels import Level, level_of
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning, about_rows
from nearkin.errors import InvalidInputError, listing, quote
from nearkin.operations.context import Context
from nearkin.operations.validation.periods import Periods, period_warnings
from nearkin.schemas.validation import (
    Holdout,
    InTime,
    KFold,
    LeaveOneOut,
    OwnRows,
    SplitColumn,
)


def make_splitter(
    context: Context, table: Table, validation: OwnRows, units: RowKeys | None, *, refits: bool
) -> Splitter:
    """Rows with equal `units` stay on one side, unless the request's own column decides.

    A metric that `refits` cannot be learned for each row, so folds stand in for leave-one-out.
    """
    if isinstance(validation, InTime):
        periods = Periods(read_times(context, table, validation.column), validation)
        if units is None or not (validation.group or validation.copies):
            return periods
        return Listed(keep_apart(split, units) for split in periods)
    if isinstance(validation, LeaveOneOut):
        if units is not None and refits:
            return numbered_folds(balanced_folds(units, table.targets, STAND_IN_FOLDS))
        largest = 1 if units is None else int(np.unique_counts(units.keys).counts.max())
        if units is not None and validation.copies and largest > 1:
            return AloneOrInFolds(units, table.targets)
        return TrainOnAll(np.arange(table.n_rows), table.n_rows - largest)
    folds = _folds(context, table, validation)
    if units is None or isinstance(validation, SplitColumn) or validation.group is not None:
        return Folds(table.n_rows, folds)
    return with_copies_together(folds, units)


def split_warnings(
    context: Context, table: Table, validation: OwnRows, splitter: Splitter
) -> list[ApiWarning]:
    """Say where a column could not divide the rows as was asked."""
    if isinstance(validation, InTime):
        column = read_times(context, table, validation.column)
        warnings = period_warnings(splitter.n_splits, validation)
        code, outcome = "missing_time", "they were neither tested nor trained on"
    elif isinstance(validation, LeaveOneOut | Holdout) and validation.group is not None:
        column, warnings = read_groups(context, table, validation.group), []
        code, outcome = "missing_group", "each is a group of its own"
    else:
        return []
    if len(missing := column.missing):
        name = column.ordering.column
        message = f"{len(missing):,} rows have no value in {quote(name)}, so {outcome}."
        warnings.append(about_rows(code, message, table.row_metadata(missing).rows, [name]))
    return warnings


def _folds(context: Context, table: Table, split: Holdout | KFold | SplitColumn) -> list[Ints]:
    if isinstance(split, SplitColumn):
        return [_marked(table, split)]
    if isinstance(split, Holdout) and split.group is not None:
        numbers = group_numbers(read_groups(context, table, split.group))
        return splits.group_holdout(numbers, split.test_fraction, split.seed, split.stratify)
    labels = table.targets.astype(np.int64) if table.task.is_classification else None
    if isinstance(split, Holdout):
        return splits.holdout(table.n_rows, labels, split.test_fraction, split.seed, split.stratify)
    groups = None if split.group is None else _coded(table, split.group)[1]
    folds = splits.kfold(table.n_rows, labels, groups, split.folds, split.seed, split.stratify)
    if len(folds) < 2:
        raise InvalidInputError("Every group fell into one fold; send `stratify: false`.")
    return folds


def _marked(table: Table, split: SplitColumn) -> Ints:
    levels, codes = _coded(table, split.column)
    marked = np.flatnonzero(np.array([level == level_of(split.test) for level in levels])[codes])
    if not 0 < len(marked) < table.n_rows:
        raise InvalidInputError(
            f"{'Every' if len(marked) else 'No'} row has {quote(split.test)} in "
            f"{quote(split.column)}, whose values are {listing(levels)}; `test` must mark some "
            "rows and leave others for training.",
            columns=[split.column],
        )
    return marked


def _coded(table: Table, name: str) -> tuple[list[Level], Ints]:
    """Return a column's distinct values, sorted, and each row's index among them."""
    cells = table.column(name).combine_chunks()
    try:
        distinct = pc.unique(cells).sort()
        codes = pc.index_in(cells, value_set=distinct).to_numpy().astype(np.int64)
    except pa.ArrowException:
        raise InvalidInputError(
            f"Column {quote(name)} holds {cells.type}, which cannot mark rows; use a column of "
            "strings or numbers.",
            columns=[name],
        ) from None
    return list(map(level_of, distinct.to_pylist())), codes
