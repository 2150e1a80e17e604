"""Reading cells as dates. They keep their spelling, unless their column would misread it."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Ints
from nearkin.core.ingest import spelling
from nearkin.core.ingest.cells import STRING, RawColumn, blank_out, count_present, one_array
from nearkin.core.ingest.identifiers import names_codes
from nearkin.core.ingest.ignored import as_text, read_ignored, read_ignored_as
from nearkin.core.ingest.numeric import MOSTLY, largest
from nearkin.core.table import dates
from nearkin.core.table.dates import DayOrder
from nearkin.core.table.schema import Column
from nearkin.core.warnings import MAX_LISTED_ROWS, ApiWarning
from nearkin.errors import InvalidInputError, quote

_PROBE_ROWS = 256
_DATE_NAME = re.compile(
    r"(?i:(^|[\W_])(date|datum|timestamp|dob)($|[\W_])|[\W_](at|on)$"
    r"|^(day|created|updated|opened|closed|joined)$)|[a-z]Date"
)
# Any count in range is a sheet's day, so only the name can show it. `sales_to_date` is an amount.
_DAYS_NAME = re.compile(
    r"(?!.*\w (to|at|on|by|per|since|until|from|of|for) ?date)(.* )?(date|datum|timestamp|dob)"
    r"( ?time| ?\d)?|date (of .*|\w+ed|due|paid|sold|from|to)|(last )?\w+ed (at|on)"
)
_PLACEHOLDER = rf"{spelling.NO_NUMBER}|^0000-00-00"
# A sort code or an invoice's number, such as 20-11-15 or 2021-02, reads as a date.
_SHORT = r"^[\d.-]{1,8}$"
_BIRTH_NAME = re.compile(r"(?i)birth|(^|[\W_])(born|d\.?o\.?b)($|[\W_])")
# What comes before and after a year of two digits, as in 3/4/53, 04MAR53:10:15 and Mar-53.
_BEFORE_YEAR = r"^(\d\d?[-/.]\d\d?[-/.]|\d\d?[- ]?[a-zA-Z]{3,9}[- ]?|[a-zA-Z]{3,9}-)"
_AFTER_YEAR = r"($|[ :T,]+\d\d?:)"
_SPELLING = "write it like 2020-12-31 or 2020-12-31T23:59:59Z"
# Seconds since 1970 do well as numbers, so they are dates only on request.
_LEAST_SECONDS = 1e9
_MOST_DAYS = 1e5
# From 1700 to 2300. A code such as 4711-01 is spelled like a month, but lies outside.
_USUAL_SECONDS = -8.6e9, 1.05e10


class Dates(NamedTuple):
    cells: pa.Array
    order: DayOrder
    warnings: list[ApiWarning]


def names_date(name: str) -> bool:
    return _DATE_NAME.search(name) is not None


def names_birth(name: str) -> bool:
    return _BIRTH_NAME.search(name) is not None


def _names_days(name: str) -> bool:
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).strip().lower()
    return _DAYS_NAME.fullmatch(words) is not None


def look_like_dates(text: pa.Array, name: str) -> bool:
    """Return whether nearly all strings are dates, under either order of day and month.

    Numbers such as 44197 and 20210101 count only in a column that is named like a date.
    """
    text = text.drop_null()
    probe = text.take(np.arange(0, len(text), max(1, len(text) // _PROBE_ROWS)))
    probe = _without_placeholders(probe).drop_null()
    if not len(probe) or "version" in name.lower():  # 1.2.10 reads as a date.
        return False
    if names_codes(name) and not names_date(name) and spelling.all_match(probe, _SHORT):
        return False
    numbers = spelling.parse_numbers(probe, ".")[0]
    are_numbers = 2 * count_present(numbers) > len(probe)
    if are_numbers and not (names_date(name) and largest(numbers) < _LEAST_SECONDS):
        return False
    if are_numbers and largest(numbers) < _MOST_DAYS and not _names_days(name):
        return False
    for cells, share in (probe[::16], 0), (probe, 0.5), (text, MOSTLY):
        cells = _without_placeholders(text).drop_null() if cells is text else cells
        found = dates.seconds(cells, "day first")
        if (is_unread := np.isnan(found)).any():
            found[is_unread] = dates.seconds(cells.filter(is_unread), "month first")
        if (n_dates := np.count_nonzero(~np.isnan(found))) <= share * len(cells):
            return False
        if share and n_dates == len(cells):  # `read_dates` checks the rest.
            break
    low, high = _USUAL_SECONDS
    return bool(10 * np.count_nonzero((low < found) & (found < high)) >= len(found))


def read_dates(raw: RawColumn, order: DayOrder) -> Dates:
    """Read a new column. Unless `order` is given, its cells must show it where it matters.

    A few cells may be no dates, such as typos. They are kept, and count as missing.
    """
    cells = _cells(raw)
    if cells.type == STRING:
        _refuse_split_century(raw, cells)
        shown = dates.orders_shown(cells)
        if order is None and len(shown) == 2:
            row = _unread(cells, "day first", "month first")[0]
            reason = "with the month first, and other dates with the day first; use one order"
            raise raw.refuse(row, reason)
        order = order or next(iter(shown), None)
    unread = _unread(cells, order)
    if not len(unread):
        return Dates(cells, order, [])
    misread = _unread(cells, order, "day first", "month first")
    if len(misread) or len(unread) >= (1 - MOSTLY) * count_present(cells):
        raise _refuse(raw, cells, int(misread[0] if len(misread) else unread[0]), order)
    return Dates(cells, order, [_unread_warning(raw, unread)])


def read_query_dates(
    raw: RawColumn,
    column: Column,
    order: DayOrder,
    is_known: Callable[[str], bool],
    warnings: list[ApiWarning],
) -> pa.Array:
    """Read cells for an existing column. One that is no date is refused, unless it `is_known`.

    Without a given `order` they have the column's, or else the one that they show.
    """
    cells, order = _cells(raw), order or column.day_order
    unread = _unread(cells, order)
    if len(unread) and not order and len(shown := dates.orders_shown(cells)) == 1:
        unread = _unread(cells, order := shown.pop())
        message = f"Column {quote(raw.name)} was read with the {order}, as its dates show."
        warnings.append(raw.warn("day_order", message))
    if len(unread):
        misread = _unread(cells, order, "day first", "month first")
        unknown = (row for row in unread.tolist() if not is_known(cells[row].as_py()))
        if (row := int(misread[0]) if len(misread) else next(unknown, None)) is not None:
            raise _refuse(raw, cells, row, order)
        warnings.append(_unread_warning(raw, unread))
    is_readable = order == column.day_order or cells.type != STRING
    return cells if is_readable else dates.without_order(cells, order)


def as_stored(raw: RawColumn, cells: pa.Array, column: Column) -> pa.Array:
    """Convert what `read_query_dates` returned to the column's dtype, without loss."""
    if cells.type == STRING and column.dtype != STRING:
        counts, is_missing = dates.microseconds_of(cells, column.day_order)
        if (is_lost := is_missing & cells.is_valid().to_numpy(zero_copy_only=False)).any():
            raise _refuse(raw, cells, int(is_lost.argmax()), column.day_order)
        cells = pa.array(counts, pa.timestamp("us"), mask=is_missing)
    return read_ignored_as(replace(raw, values=cells, origin="typed"), column.dtype)


def _cells(raw: RawColumn) -> pa.Array:
    cells = read_ignored(raw)
    if dates.is_native(cells.type):
        return cells
    text = as_text(cells)
    text = one_array(blank_out(text, pc.is_null(spelling.present(text, raw.missing))))
    if names_birth(raw.name):  # Nobody was born in a year that is still to come.
        years = "|".join(map(str, range(datetime.now(UTC).year % 100 + 1, dates.FIRST_SHORT_YEAR)))
        text = pc.replace_substring_regex(text, _with_year(years), r"\119\2\3")
    return _without_placeholders(text) if raw.markers is None else text


def _with_year(years: str) -> str:
    return f"{_BEFORE_YEAR}({years}){_AFTER_YEAR}"


def _refuse_split_century(raw: RawColumn, cells: pa.Array) -> None:
    """Refuse years such as 65 and 72 in one column, which would be read as 2065 and 1972."""
    probe = cells.take(np.arange(0, len(cells), 1 + len(cells) // (16 * _PROBE_ROWS)))
    late = probe.filter(pc.match_substring_regex(probe, _with_year(r"5\d|6[0-8]")))
    if len(late) and pc.any(pc.match_substring_regex(probe, _with_year(r"69|[78]\d"))).as_py():
        reason = "whose century is unclear; write the years with four digits"
        raise raw.refuse(pc.index(cells, late[0]).as_py(), reason)


def _without_placeholders(text: pa.Array) -> pa.Array:
    return blank_out(text, pc.match_substring_regex(text, _PLACEHOLDER))


def _unread(cells: pa.Array, order: DayOrder, *others: DayOrder) -> Ints:
    """Return the rows that are no date under `order`, but are under one of any `others`."""
    is_unread = np.isnan(dates.seconds(cells, order))
    if not is_unread.any():
        return np.zeros(0, np.int64)
    rows = np.flatnonzero(is_unread & cells.is_valid().to_numpy(zero_copy_only=False))
    fits = [~np.isnan(dates.seconds(cells.take(rows), other)) for other in others]
    return rows[np.any(fits, axis=0)] if others else rows


def _refuse(raw: RawColumn, cells: pa.Array, row: int, order: DayOrder) -> InvalidInputError:
    if not len(_unread(cells.slice(row, 1), order, "day first", "month first")):
        return raw.refuse(row, f"which is no date; {_SPELLING}, or leave it empty")
    reason = "in which either number could be the day, and the other dates do not settle which"
    if order:
        reason = f"but the column's dates have the {order}"
    return raw.refuse(row, f"{reason}; {_SPELLING}, or send a file with `day_first`")


def _unread_warning(raw: RawColumn, rows: Ints) -> ApiWarning:
    message = (
        f"{raw.cell(int(rows[0]))}, which is no date; such cells ({len(rows):,}) are kept as they "
        "are, and count as missing in a distance."
    )
    return raw.warn("not_a_date", message, *rows[:MAX_LISTED_ROWS].tolist())
