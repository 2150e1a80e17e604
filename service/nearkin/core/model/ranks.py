"""Reading the column that divides rows into periods, groups or segments."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.core.arrays import Ints
from nearkin.core.model.columns import ordering_of
from nearkin.core.runtime import Runtime
from nearkin.core.table.dates import as_year
from nearkin.core.table.ordering import MISSING_RANK, Ordering, rank_values, ranks_of
from nearkin.core.table.table import Table
from nearkin.errors import InvalidInputError, quote


class RankedColumn(NamedTuple):
    """A column's distinct `values`, ascending, and each row's index among them or MISSING_RANK."""

    ordering: Ordering
    values: NDArray[Any]
    ranks: Ints

    @property
    def missing(self) -> Ints:
        return np.flatnonzero(self.ranks == MISSING_RANK)


def rank_column(run: Runtime, table: Table, ordering: Ordering) -> RankedColumn:
    """Merge the ranks of the table's segments or shards."""

    def build() -> RankedColumn:
        parts = table.map(ranks_of, ordering, run.cache)
        purpose = f"Sorting {quote(ordering.column)}"
        with run.cache.reserve(3 * sum(part.nbytes for part in parts), purpose):
            values = np.unique(np.concatenate([part.values for part in parts]))
            ranks = [
                np.append(values.searchsorted(own), MISSING_RANK)[own_ranks.astype(np.int64)]
                for own, own_ranks in parts
            ]
            return RankedColumn(ordering, values, np.concatenate(ranks))

    return run.cached(table, ("ranked", ordering), build)


def read_times(run: Runtime, table: Table, name: str) -> RankedColumn:
    ordering = ordering_of(run, table, name, by_size=True)
    if ordering.kind == "text":
        raise InvalidInputError(
            f"`validation` orders the rows by {quote(name)}, which holds neither numbers nor "
            "dates; name another column, or write dates like 2020-12-31.",
            columns=[name],
        )
    return rank_column(run, table, ordering)


def first_rank_from(times: RankedColumn, start: str | float) -> int:
    """Return the rank of the first time that is not before `start`, which may be a year."""
    if times.ordering.kind == "date" and (year := as_year(start)):
        start = f"{year}-01-01"
    values = rank_values([start], times.ordering, "`validation.from`").values
    if not len(values):
        raise InvalidInputError(
            f"`validation.from` is {quote(start)}, which stands for a missing cell; send a "
            f"{times.ordering.kind}."
        )
    return int(times.values.searchsorted(values[0]))


def read_groups(run: Runtime, table: Table, name: str) -> RankedColumn:
    return rank_column(run, table, ordering_of(run, table, name, by_size=False))


def group_numbers(groups: RankedColumn) -> Ints:
    """Number the groups from 0, without gaps. A row with a missing cell is a group of its own."""
    numbers, missing = groups.ranks.copy(), groups.missing
    numbers[missing] = len(groups.values) + np.arange(len(missing))
    if not numbers.any():
        raise InvalidInputError(
            f"All rows have one value in {quote(groups.ordering.column)}, so no other group is "
            "left to train on; name another `group`.",
            columns=[groups.ordering.column],
        )
    return numbers


def shown_value(column: RankedColumn, rank: int) -> Any:
    """Return the value that has a rank, as a request would send it."""
    return _SHOWN[column.ordering.kind](column.values[rank])


def _number(value: Any) -> float:
    return int(value) if abs(value) < 2**63 and value == int(value) else float(value)


def _date(microseconds: Any) -> str:
    time = datetime(1970, 1, 1) + timedelta(microseconds=int(microseconds))
    return time.isoformat().removesuffix("T00:00:00")


_SHOWN: dict[str, Callable[[Any], Any]] = {"text": str, "number": _number, "date": _date}
