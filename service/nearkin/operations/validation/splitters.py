"""The test positions of a validation that splits the dataset itself."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core import splits
from nearkin.core.arrays import Ints
from nearkin.core.table.levels import Level, level_of
from nearkin.core.table.table import Table
from nearkin.errors import InvalidInputError, listing, quote
from nearkin.operations.context import Context
from nearkin.schemas.validation import Holdout, KFold, SplitColumn


@dataclass(frozen=True, eq=False)
class _Folds:
    folds: list[Ints]

    @property
    def nbytes(self) -> int:
        return sum(fold.nbytes for fold in self.folds)


def plan_folds(context: Context, table: Table, split: Holdout | KFold | SplitColumn) -> list[Ints]:
    """Return one fold, or several that cover the table, each of ascending positions."""
    return context.cache.get(table, repr(split), lambda: _Folds(_folds(table, split))).folds


def _folds(table: Table, split: Holdout | KFold | SplitColumn) -> list[Ints]:
    if isinstance(split, SplitColumn):
        return [_marked(table, split)]
    labels = None if table.classes is None else table.targets.astype(np.int64)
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
            "rows and leave others for training."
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
            "strings or numbers."
        ) from None
    return list(map(level_of, distinct.to_pylist())), codes
