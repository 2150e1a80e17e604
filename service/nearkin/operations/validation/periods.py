"""Validation in time: each period is tested on strictly earlier rows."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from nearkin.core import splits
from nearkin.core.model.ranks import RankedColumn, first_rank_from
from nearkin.core.splits import Split
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, quote
from nearkin.schemas.validation import InTime


class Periods:
    """A `Splitter`. Rows without a time are neither tested nor trained on."""

    def __init__(self, times: RankedColumn, validation: InTime) -> None:
        self._ranks, self._ends = times.ranks, [*_cuts(times, validation), len(times.values)]
        self.n_splits, self.tested = (
            len(self._ends) - 1,
            np.flatnonzero(times.ranks >= self._ends[0]),
        )
        self.min_train = len(times.ranks) - len(self.tested) - len(times.missing)

    def __iter__(self) -> Iterator[Split]:
        ranks = self._ranks
        for start, stop in pairwise(self._ends):
            earlier, own = (ranks >= 0) & (ranks < start), (ranks >= start) & (ranks < stop)
            yield Split(np.flatnonzero(earlier), np.flatnonzero(own))


def _cuts(times: RankedColumn, validation: InTime) -> list[int]:
    """Return the rank of the time at which each tested period starts."""
    name = quote(validation.column)
    if len(times.values) < 2:
        raise InvalidInputError(
            f"{name} has fewer than two distinct times, so no row is later than another; name "
            "another column."
        )
    if validation.start is None:
        return splits.time_cuts(np.bincount(times.ranks[times.ranks >= 0]), validation.folds)
    cut = first_rank_from(times, validation.start)
    if not 0 < cut < len(times.values):
        raise InvalidInputError(
            f"{'Every' if cut else 'No'} time in {name} is before {quote(validation.start)}; "
            "`from` must leave earlier rows to train on and later ones to test."
        )
    return [cut]


def period_warnings(n_periods: int, validation: InTime) -> list[ApiWarning]:
    message = (
        f"Rows with equal times stay together, so {quote(validation.column)} gave {n_periods} "
        f"test periods instead of {validation.folds}."
    )
    is_short = validation.start is None and n_periods < validation.folds
    return [ApiWarning("fewer_periods", message, columns=(validation.column,))] if is_short else []
