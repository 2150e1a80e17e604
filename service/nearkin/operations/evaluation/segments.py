"""`by` in `/evaluate`: dividing the test rows into segments."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from nearkin.core.arrays import Ints
from nearkin.core.model.columns import check_column, ordering_of
from nearkin.core.model.ranks import RankedColumn, rank_column, shown_value
from nearkin.core.table.ordering import MISSING_RANK, Ordering, rank_values
from nearkin.core.table.table import Table
from nearkin.errors import InvalidInputError
from nearkin.operations.context import Context

MAX_SEGMENTS = 200
# A number with no more distinct values than this is not binned.
_FEW_VALUES = 10


class Breakdown(NamedTuple):
    """Each segment's value, and each test row's segment."""

    values: list[Any]
    of_row: Ints


def segments_of_column(
    context: Context, table: Table, name: str, tested: Ints, bins: int
) -> Breakdown:
    check_column(table.schema, name, "by")
    column = table.schema.by_name[name]
    is_level = column.type == "category" or (
        column.type == "target" and table.task.is_classification
    )
    by_size = not is_level or pa.types.is_integer(column.dtype)
    ordering = ordering_of(context, table, name, by_size=by_size)
    try:
        ranked = rank_column(context, table, ordering)
    except InvalidInputError:
        if ordering.kind != "number":
            raise
        # Codes such as "12" and "12b" are text, although the first looks like a number.
        ranked = rank_column(context, table, ordering._replace(kind="text"))
    ranked = ranked._replace(ranks=ranked.ranks[tested])
    return _divide(ranked, None if is_level else bins, pa.types.is_boolean(column.dtype))


def segments_of_values(values: list[Any], bins: int) -> Breakdown:
    kinds = set(map(type, values)) - {type(None)}
    ordering = Ordering("by", "number" if kinds <= {int, float} else "text")
    distinct, ranks = rank_values(values, ordering, "`by`")
    return _divide(RankedColumn(ordering, distinct, ranks.astype(np.int64)), bins, kinds == {bool})


def _divide(column: RankedColumn, bins: int | None, is_boolean: bool) -> Breakdown:
    """Equal values share a segment. Rows with a missing cell make the last one."""
    is_present, kind = column.ranks != MISSING_RANK, column.ordering.kind
    ranks = np.sort(column.ranks[is_present])
    firsts = lasts = distinct = np.unique(ranks)
    is_binned = False
    if bins is not None and kind != "text" and len(distinct) > max(bins, _FEW_VALUES):
        # A bin ends at a quantile and includes it, as in pandas' `qcut`.
        lasts, is_binned = np.unique(ranks[(len(ranks) - 1) * np.arange(1, bins + 1) // bins]), True
        firsts = distinct[np.append(0, distinct.searchsorted(lasts[:-1]) + 1)]
    if len(lasts) > MAX_SEGMENTS:
        raise InvalidInputError(
            f"`by` has {len(lasts):,} values among the test rows and the limit is {MAX_SEGMENTS}; "
            "use a coarser column."
        )

    def show(rank: int) -> Any:
        return shown_value(column, rank) == "true" if is_boolean else shown_value(column, rank)

    values = [
        [show(low), show(high)] if is_binned else show(low)
        for low, high in zip(firsts, lasts, strict=True)
    ]
    of_row = np.where(is_present, lasts.searchsorted(column.ranks), len(values))
    return Breakdown(values if is_present.all() else [*values, None], of_row)
