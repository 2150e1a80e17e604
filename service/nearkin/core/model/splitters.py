"""Splitters, which divide a table's rows into training rows and test rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.learned.copies import RowKeys, balanced_folds, first_copies
from nearkin.core.splits import Split
from nearkin.errors import InvalidInputError

# These stand in for leave-one-out where a row cannot be left out alone.
STAND_IN_FOLDS = 5
_SHARED_FOLDS = 10


class Splitter(Protocol):
    """Yields `n_splits` splits. No row is tested twice, and some may not be tested at all.

    `tested` has the ascending positions of all test rows. `min_train` is the fewest training rows
    that any test row has.
    """

    n_splits: int
    tested: Ints
    min_train: int

    def __iter__(self) -> Iterator[Split]: ...


@dataclass
class TrainOnAll:
    """One split, for a separate test dataset or for leave-one-out.

    Leave-one-out searches all rows, and drops each test row from its own neighbors afterwards.
    """

    tested: Ints
    min_train: int
    n_splits: int = 1

    def __iter__(self) -> Iterator[Split]:
        yield Split(None, self.tested)


class Folds:
    """Tests each fold against all rows outside it."""

    def __init__(self, n_rows: int, folds: list[Ints]) -> None:
        self._n_rows, self._folds, self.n_splits = n_rows, folds, len(folds)
        self.tested, self.min_train = np.sort(np.concatenate(folds)), n_rows - max(map(len, folds))

    def __iter__(self) -> Iterator[Split]:
        return (Split(np.delete(np.arange(self._n_rows), fold), fold) for fold in self._folds)


class AloneOrInFolds:
    """Leave-one-out for most rows. Those whose key is shared are tested in folds of whole keys."""

    def __init__(self, units: RowKeys, targets: Floats) -> None:
        found, n_rows = np.unique_all(units.keys), len(targets)
        is_shared = found.counts[found.inverse_indices] > 1
        shared, self._alone = np.flatnonzero(is_shared), np.flatnonzero(~is_shared)
        order = shared.searchsorted(units.order[is_shared[units.order]])
        fold_of = balanced_folds(RowKeys(units.keys[shared], order), targets[shared], _SHARED_FOLDS)
        self._folds = Folds(n_rows, [shared[fold_of == fold] for fold in np.unique(fold_of)])
        self.n_splits = self._folds.n_splits + bool(len(self._alone))
        self.tested, self.min_train = np.arange(n_rows), self._folds.min_train

    def __iter__(self) -> Iterator[Split]:
        if len(self._alone):
            yield Split(None, self._alone)
        yield from self._folds


class Listed:
    """Splits that are given one by one. Those without rows on a side are dropped."""

    def __init__(self, splits: Iterable[Split]) -> None:
        sized = [(own, len(own.train)) for own in splits if own.train is not None]
        if not (sized := [(own, size) for own, size in sized if size and len(own.test)]):
            raise _nothing_left()
        self._splits, self.min_train = [own for own, _ in sized], min(size for _, size in sized)
        self.n_splits = len(sized)
        self.tested = np.sort(np.concatenate([own.test for own in self._splits]))

    def __iter__(self) -> Iterator[Split]:
        return iter(self._splits)


def _nothing_left() -> InvalidInputError:
    return InvalidInputError(
        "With the copies of each row, or the rows of each group, kept together, no rows are left "
        "to train on or to test; add distinct rows, or use another `validation`."
    )


def numbered_folds(fold_of: Ints) -> Folds:
    """`fold_of` has each row's fold, or −1 for a row that is not tested."""
    if len(numbers := np.unique(fold_of)) < 2:
        raise _nothing_left()
    return Folds(len(fold_of), [np.flatnonzero(fold_of == n) for n in numbers if n >= 0])


def with_copies_together(folds: list[Ints], keys: RowKeys) -> Folds:
    """Move the copies of each row to where the first of them is."""
    fold_of = np.full(len(keys.keys), -1)
    for number, fold in enumerate(folds):
        fold_of[fold] = number
    return numbered_folds(fold_of[first_copies(keys.keys)])
