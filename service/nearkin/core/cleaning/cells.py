"""A column's cells as plain numbers, and the values that the column could hold."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from nearkin.core.arrays import Floats
from nearkin.core.table.levels import Level, count_levels
from nearkin.core.table.schema import Schema
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table

_MOST_DECIMALS = 6


def kind_of(schema: Schema, name: str) -> str:
    """Return a column's type, with the target as a number or a category."""
    if (kind := schema.by_name[name].plain.type) != "target":
        return kind
    return "number" if schema.task == "regression" else "category"


def numbers_of(rows: Segment, name: str) -> Floats:
    """Return a column of numbers, or of dates as days, with NaN in its gaps."""
    if rows.schema.by_name[name].type == "date":
        return rows.days(name)
    return np.asarray(rows.column(name).to_numpy(zero_copy_only=False), np.float64)


def amounts_of(rows: Segment, name: str) -> Floats:
    """Like `numbers_of`, without the gaps and the markers."""
    numbers = numbers_of(rows, name)
    return numbers[~(np.isnan(numbers) | np.isin(numbers, rows.schema.by_name[name].markers))]


def levels_of(rows: Segment, name: str) -> pa.Array:
    """Return a column with each level spelled as a model knows it."""
    cells, column = rows.column(name), rows.schema.by_name[name]
    if not column.spellings:
        return cells
    coded = cells.dictionary_encode()
    return pa.array(map(column.spelled, coded.dictionary.to_pylist()), cells.type).take(
        coded.indices
    )


def as_stored(table: Table, name: str, levels: Sequence[Any]) -> list[Any]:
    """Return each level's commonest spelling. A model's may be that of an earlier upload."""
    column, counts = table.schema.by_name[name], Counter[Level]()
    for own in table.map(_spelling_counts, name) if column.spellings else ():
        counts.update(own)
    ordered = sorted(filter(None, counts), key=lambda spelling: (counts[spelling], spelling))
    commonest = {column.spelled(spelling): spelling for spelling in ordered}
    return [commonest.get(level, level) for level in levels]


def _spelling_counts(rows: Segment, name: str) -> dict[Level, int]:
    return count_levels(rows.column(name))


class Span(NamedTuple):
    """The range of a column's numbers, and their most decimals or None if those are many."""

    low: float
    high: float
    decimals: int | None

    @staticmethod
    def of(table: Table, name: str) -> "Span":
        lows, highs, decimals = zip(*table.map(_span, name), strict=True)
        return Span(min(lows), max(highs), None if None in decimals else max(decimals))

    def nearest(self, numbers: Floats) -> list[float] | list[int]:
        """Return the nearest numbers that the column could hold."""
        numbers = numbers.clip(self.low, self.high)
        numbers = numbers if self.decimals is None else numbers.round(self.decimals)
        return list(map(int, numbers)) if self.decimals == 0 else list(numbers.tolist())


def _span(rows: Segment, name: str) -> Span:
    known = amounts_of(rows, name)
    is_exact = abs(known).max(initial=0) < 2**53
    tried = range(_MOST_DECIMALS + 1 if is_exact else 0)
    decimals = next((n for n in tried if (known.round(n) == known).all()), None)
    return Span(float(known.min(initial=np.inf)), float(known.max(initial=-np.inf)), decimals)
