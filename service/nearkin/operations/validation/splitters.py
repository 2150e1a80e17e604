"""The splitter for each kind of validation."""

from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core import splits
from nearkin.core.arrays import Ints
from nearkin.core.learned.copies import (
    RowKeys,
    balanced_folds,
    feature_hashes,
    join_copies,
    row_keys,
)
from nearkin.core.model.splitters import (
    STAND_IN_FOLDS,
    Folds,
    Splitter,
    TrainOnAll,
    numbered_folds,
    with_copies_together,
)
from nearkin.core.table.levels import Level, level_of
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning, about_rows
from nearkin.errors import InvalidInputError, listing, quote
from nearkin.operations.context import Context
from nearkin.operations.validation.columns import group_numbers, read_groups, read_times
from nearkin.operations.validation.periods import Periods, period_warnings
from nearkin.schemas.validation import (
    Holdout,
    InTime,
    KFold,
    LeaveOneOut,
    SplitColumn,
)

# The validations that test a dataset on its own rows.
OwnRows = LeaveOneOut | Holdout | KFold | InTime | SplitColumn


def make_learning_splitter(
    context: Context,
    table: Table,
    feature_sets: tuple[tuple[str, ...], ...],
    validation: OwnRows,
) -> Splitter:
    """Return the splits for a metric that is learned anew in each.

    One fit for each row would take too long, so folds stand in for leave-one-out. Copies of a row
    go where the first of them goes, unless the request's own column decides the split. Rows are
    copies if they are so under any of the `feature_sets`.
    """
    if isinstance(validation, SplitColumn | InTime) or (
        validation.group is not None and not isinstance(validation, LeaveOneOut)
    ):
        return make_splitter(context, table, validation)

    def build() -> Splitter:
        targets = table.targets
        if validation.group is None:
            keys = reduce(
                join_copies, (row_keys(feature_hashes(table, f), targets) for f in feature_sets)
            )
        else:
            groups = group_numbers(read_groups(context, table, validation.group))
            keys = RowKeys(groups.astype(np.uint64), np.lexsort((targets, groups)))
        if isinstance(validation, LeaveOneOut):
            return numbered_folds(balanced_folds(keys, targets, STAND_IN_FOLDS))
        return with_copies_together(_folds(context, table, validation), keys)

    return context.cache.get(table, (repr(validation), feature_sets), build)


def make_splitter(context: Context, table: Table, validation: OwnRows) -> Splitter:
    if isinstance(validation, LeaveOneOut):
        n_left_out = 1
        if validation.group is not None:
            groups = group_numbers(read_groups(context, table, validation.group))
            n_left_out = int(np.bincount(groups).max())
        return TrainOnAll(np.arange(table.n_rows), table.n_rows - n_left_out)
    if isinstance(validation, InTime):
        return Periods(read_times(context, table, validation.column), validation)
    return context.cache.get(
        table, repr(validation), lambda: Folds(table.n_rows, _folds(context, table, validation))
    )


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
