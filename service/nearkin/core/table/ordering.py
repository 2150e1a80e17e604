"""Comparing a column's cells as numbers, as dates or as text, whatever type they are stored in."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import date
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.core.arrays import Singles
from nearkin.core.cache import Cache
from nearkin.core.table.dates import (
    AmbiguousDateError,
    DayOrder,
    as_year,
    day_order,
    is_date,
    is_native,
    microseconds,
    period,
)
from nearkin.core.table.levels import level_of
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.errors import InvalidInputError, quote

MISSING_RANK = -1

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
# Text such as $1,200 would sort wrongly as text. It counts as a number, and so is refused by name.
_AMOUNT = re.compile(r"\W*\d[\d.,' ]*([eE][+-]?\d+)?\W*")
_BYTES_PER_VALUE = 160


class Ordering(NamedTuple):
    """How the cells of `column` compare. `markers` spell a missing cell, in lower case."""

    column: str
    kind: Literal["number", "date", "text"]
    markers: frozenset[str] = frozenset()
    day_order: DayOrder = None


class Ranked(NamedTuple):
    """The distinct `values` of some cells in ascending order, and each cell's index among them.

    Numbers and dates are long doubles, which hold any 64-bit integer. The ranks are float32 for the
    search's vector code. That is exact, since a segment has fewer than 2²⁴ rows.
    """

    values: NDArray[Any]
    ranks: Singles

    @property
    def nbytes(self) -> int:
        size = _BYTES_PER_VALUE if self.values.dtype == object else self.values.itemsize
        return self.ranks.nbytes + size * len(self.values)


def find_ordering(table: Table, name: str, markers: frozenset[str], *, by_size: bool) -> Ordering:
    """Decide how a column compares. `by_size` means for less and greater, not only for equality.

    Strings compare as their first value suggests. `rank_cells` refuses later ones that disagree.
    """
    column = table.schema.by_name[name]
    is_number = pa.types.is_integer(column.dtype) or pa.types.is_floating(column.dtype)
    if is_native(column.dtype):
        return Ordering(name, "date", markers)
    if is_number and (by_size or column.type != "category"):
        return Ordering(name, "number", markers)
    if column.type not in ("ignore", "date"):  # Its missing cells were recognized when stored.
        markers = frozenset()
        if not by_size:
            return Ordering(name, "text")
    first = next(filter(None, table.map(_first_text, name, markers)), "")
    as_text, ordering = Ordering(name, "text", markers), None
    if column.type == "date":
        ordering = Ordering(name, "date", markers, column.day_order)
    elif is_date(first):
        order = next(filter(None, table.map(_day_order, name)), None)
        ordering = Ordering(name, "date", markers, order)
    elif _AMOUNT.fullmatch(first) and (by_size or "." in first):
        ordering = Ordering(name, "number", markers)
    # Any cells can be compared for equality, as text.
    is_usable = ordering is not None and (by_size or all(table.map(_fits, ordering)))
    return ordering if ordering and is_usable else as_text


def _fits(segment: Segment, ordering: Ordering) -> bool:
    try:
        rank_cells(segment.column(ordering.column), ordering, "")
    except InvalidInputError:
        return False
    return True


def _first_text(segment: Segment, name: str, markers: frozenset[str]) -> str | None:
    texts = (_text(cell.as_py(), markers) for cell in segment.column(name).unique())
    return next(filter(None, texts), None)


def _day_order(segment: Segment, name: str) -> DayOrder:
    return day_order(cell.strip() for cell in segment.column(name).unique().drop_null().to_pylist())


def ranks_of(segment: Segment, ordering: Ordering, cache: Cache) -> Ranked:
    def build() -> Ranked:
        cells, place = segment.column(ordering.column), f"Column {quote(ordering.column)}"
        with cache.reserve(_BYTES_PER_VALUE * len(cells), f"Sorting {quote(ordering.column)}"):
            return rank_cells(cells, ordering, place)

    return cache.get(segment, ordering, build)


def rank_cells(cells: pa.Array, ordering: Ordering, place: str) -> Ranked:
    """`place` names the cells in an error."""
    is_number = pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)
    if is_number and ordering.kind == "number":
        present = ~cells.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
        ranks = np.full(len(cells), MISSING_RANK, np.float32)
        values, ranks[present] = np.unique(cells.filter(present).to_numpy(), return_inverse=True)
        return Ranked(values.astype(np.longdouble), ranks)
    coded = pc.dictionary_encode(cells, null_encoding="encode")
    values, ranks = rank_values(coded.dictionary.to_pylist(), ordering, place)
    return Ranked(values, ranks[coded.indices.to_numpy()])


def rank_values(cells: Sequence[object], ordering: Ordering, place: str) -> Ranked:
    """Like `rank_cells`, for Python values."""
    read = [_value(cell, ordering, place) for cell in cells]
    distinct = sorted(set(read) - {None})
    rank_of = {None: MISSING_RANK} | {value: rank for rank, value in enumerate(distinct)}
    values = np.array(distinct, object if ordering.kind == "text" else np.longdouble)
    return Ranked(values, np.array([rank_of[value] for value in read], np.float32))


def rank_periods(cells: Sequence[object], ordering: Ordering, place: str) -> tuple[Ranked, Any]:
    """Like `rank_values` for dates that stand for periods. Also return where each period ends."""
    lasts: dict[int, int] = {}
    for cell in cells:
        if (text := _text(cell, ordering.markers)) is not None:
            if not as_year(text):
                _value(cell, ordering, place)  # For its error.
            first, last = period(text, ordering.day_order)
            lasts[first] = max(last, lasts.get(first, last))
    firsts = sorted(lasts)
    has_missing = any(_text(cell, ordering.markers) is None for cell in cells)
    ranks = np.arange(MISSING_RANK if has_missing else 0, len(firsts), dtype=np.float32)
    ends = np.array([lasts[first] for first in firsts], np.longdouble)
    return Ranked(np.array(firsts, np.longdouble), ranks), ends


def _text(cell: object, markers: frozenset[str]) -> str | None:
    text = unicodedata.normalize("NFC", (level_of(cell) or "").strip())
    if not text or cell != cell or text.lower() in markers:
        return None
    return text.lower() if text.lower() in ("true", "false") else text


def _value(cell: object, ordering: Ordering, place: str) -> Any:
    text = _text(cell, ordering.markers)
    if text is None or ordering.kind == "text":
        return text
    if ordering.kind == "number" and _NUMBER.fullmatch(text):
        return int(text) if text.lstrip("+-").isdecimal() and len(text) < 21 else float(text)
    kind = "plain number" if ordering.kind == "number" else "date"
    remedy = f"which is not a {kind}, although {quote(ordering.column)} is compared as one"
    try:
        if ordering.kind == "date":
            remedy += "; write it like 2020-12-31 or 2020-12-31T23:59:59Z"
            return microseconds(cell if isinstance(cell, date) else text, ordering.day_order)
    except AmbiguousDateError:
        remedy = (
            "in which either number could be the day, and no stored date settles it; write dates "
            "with the year first, like 2020-12-31"
        )
    except ValueError:
        pass
    raise InvalidInputError(f"{place} has {quote(text)}, {remedy}.")
