"""Train/test splits. They come from scikit-learn, so a notebook can reproduce them by seed."""

import math
from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Ints
from nearkin.errors import InvalidInputError


class Split(NamedTuple):
    """Ascending row positions. `train` is None if every row is a training row."""

    train: Ints | None
    test: Ints


def holdout(
    n_rows: int, labels: Ints | None, fraction: float, seed: int, stratify: bool | None
) -> list[Ints]:
    """Return a list of one fold: the ascending test positions. `labels` is None for regression."""
    from sklearn.model_selection import train_test_split

    n_test = math.ceil(fraction * n_rows)
    if n_test >= n_rows:
        raise InvalidInputError(
            f"A `test_fraction` of {fraction:g} tests all {n_rows} rows and leaves none for "
            "training; use a smaller one."
        )
    obstacle = _stratify_obstacle(labels, 2)
    if labels is not None and not obstacle and labels.max() >= min(n_test, n_rows - n_test):
        obstacle = f"one part has fewer rows than the {labels.max() + 1} classes"
    strata = labels if _stratified(stratify, obstacle) else None
    _, test = train_test_split(
        np.arange(n_rows), test_size=fraction, random_state=seed, stratify=strata
    )
    return [np.sort(test)]


def group_holdout(groups: Ints, fraction: float, seed: int, stratify: bool | None) -> list[Ints]:
    """Like `holdout`, for a `fraction` of the `groups`, which are numbered from 0 without gaps."""
    from sklearn.model_selection import GroupShuffleSplit

    _stratified(stratify, "a holdout of whole groups cannot keep the class proportions")
    if math.ceil(fraction * (n_groups := int(groups.max()) + 1)) >= n_groups:
        raise InvalidInputError(
            f"A `test_fraction` of {fraction:g} tests all {n_groups} groups and leaves none for "
            "training; use a smaller one."
        )
    splitter = GroupShuffleSplit(1, test_size=fraction, random_state=seed)
    return [next(splitter.split(groups, groups=groups))[1]]


def time_cuts(counts: Ints, folds: int) -> list[int]:
    """Return the index of the time at which each of up to `folds` test periods starts.

    `counts` has the number of rows at each of two or more ascending times. The cuts are those of
    scikit-learn's `TimeSeriesSplit`, each moved to the nearest place between two times.
    """
    n_rows, places = int(counts.sum()), np.cumsum(counts)[:-1]
    wanted = n_rows - max(1, n_rows // (folds + 1)) * np.arange(1, folds + 1)
    nearest = np.searchsorted((places[:-1] + places[1:]) / 2, wanted)
    return sorted(set((nearest + 1).tolist()))


def kfold(
    n_rows: int,
    labels: Ints | None,
    groups: Ints | None,
    folds: int,
    seed: int,
    stratify: bool | None,
) -> list[Ints]:
    """Return each fold's ascending test positions. `groups` are numbered from 0, without gaps."""
    from sklearn import model_selection as selection

    n_units, units = (n_rows, "rows") if groups is None else (int(groups.max()) + 1, "groups")
    if folds > n_units:
        raise InvalidInputError(
            f"`folds` is {folds} but there are only {n_units} {units}; use no more folds than that."
        )
    stratified = _stratified(stratify, _stratify_obstacle(labels, folds))
    if groups is None:
        kind = selection.StratifiedKFold if stratified else selection.KFold
    else:
        kind = selection.StratifiedGroupKFold if stratified else selection.GroupKFold
    splits = kind(folds, shuffle=True, random_state=seed).split(np.empty(n_rows), labels, groups)
    return [np.sort(test) for _, test in splits if len(test)]


def _stratify_obstacle(labels: Ints | None, least: int) -> str | None:
    """Return why the rows cannot be stratified with `least` rows per class, or None."""
    if labels is None:
        return "the target is a number, with no classes"
    smallest = np.bincount(labels).min()
    return f"a class has only {smallest} of the {least} rows needed" if smallest < least else None


def _stratified(wanted: bool | None, obstacle: str | None) -> bool:
    if wanted and obstacle:
        raise InvalidInputError(f"`stratify` is true but {obstacle}; leave it out or send false.")
    return wanted is not False and not obstacle
