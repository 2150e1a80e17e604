"""Finding the header of a CSV file or a sheet, which may lie under a title and span rows."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from statistics import median_high
from typing import NamedTuple

from nearkin.core.ingest.cells import MISSING
from nearkin.core.ingest.names import match_names
from nearkin.core.ingest.spelling import NO_NUMBER
from nearkin.core.table.dates import as_year
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, quote
from nearkin.formats.notes import HEAD_ROWS, NUMBER, Rows, filled, is_figure, is_rule, is_word
from nearkin.formats.options import FileOptions

# The header is looked for in this many rows.
TOP_ROWS = 600
_MAX_EXTRA_ROWS = 2
# Unlike "12 High St", "18-24" or a date, whose columns may well hold a word too.
_AMOUNT = re.compile(r"\W{0,4}\d[\d.,'\s]*([eE][+-]?\d+)?\W{0,3}")
_QUALTRICS, _SURVEY_MONKEY = '{"ImportId":', "Open-Ended Response"


class Header(NamedTuple):
    """The header takes the rows from `start` up to `stop`. Without one, both are the first row."""

    start: int
    stop: int
    names: list[str] | None


def find_header(top: Rows, options: FileOptions) -> Header:
    used = [position for position, row in enumerate(top) if any(map(str.strip, row))]
    if not used:
        below = f" below the {options.skip} that `skip` passes over" if options.skip else ""
        raise InvalidInputError(f"The file has no rows{below}; send a header and at least one row.")
    if not options.header:
        return Header(used[0], used[0], None)
    start = used[0]
    if options.skip is None:
        start = _with_expected_names(top, _below_title(top, used), options.expected)
    stop = start + 1 + _count_extra_rows(top[start + 1 : start + HEAD_ROWS])
    return Header(start, stop, _names(top[start:stop]))


def header_warnings(top: Rows, header: Header, place: str) -> list[ApiWarning]:
    """Say what was passed over around the header, which is at `place`."""
    warnings = []
    if title := next(filter(None, map(filled, top[: header.start])), None):
        warnings.append(title_warning(title[0], place))
    if extra := [cell for row in top[header.start + 1 : header.stop] for cell in filled(row)]:
        message = (
            f"The header at {place} takes {header.stop - header.start} rows, and the first gives "
            f"the names; the others, starting {quote(extra[0])}, are no data."
        )
        warnings.append(ApiWarning("header_rows", message))
    return warnings


def title_warning(text: str, place: str) -> ApiWarning:
    message = (
        f"The header was found at {place}, and the text above it, starting {quote(text)}, "
        "was passed over; set `skip` if that is wrong."
    )
    return ApiWarning("title_skipped", message)


def _has_number(row: Sequence[str]) -> bool:
    return any(map(NUMBER.fullmatch, filled(row)))


def _could_be_names(row: Sequence[str]) -> bool:
    """Return whether a row has only words, or words and then years."""
    numbers = [cell for cell in filled(row) if NUMBER.fullmatch(cell)]
    return not numbers or (all(map(as_year, numbers)) and is_word(filled(row)[0]))


def _below_title(top: Rows, used: list[int]) -> int:
    """Rows that fill fewer cells than usual are a title, if a row of names follows them."""
    counts = [len(filled(row)) for row in top]
    usual = max(median_high(counts[position] for position in own) for own in (used, used[-10:]))
    start = next(position for position in used if 2 * counts[position] > usual)
    # A note may fill most cells too, but then a full row of names follows before the data does.
    full = next(position for position in used if counts[position] >= usual)
    if start < full < used[-1] and _could_be_names(top[full]):
        is_last_of_words = full > used[1] and _has_number(top[full + 1])
        if not counts[full - 1] or (is_last_of_words and not any(map(_has_number, top[:full]))):
            start = full
    if _SURVEY_MONKEY in top[start]:
        return max(start - 1, used[0])
    return start if _could_be_names(top[start]) and start < used[-1] else used[0]


def _with_expected_names(top: Rows, start: int, expected: Sequence[str]) -> int:
    """Prefer the one row that has an `expected` name, if it lies where a header could."""
    if not expected or match_names(top[start], expected):
        return start
    names = match_names({cell for row in top for cell in row}, expected).keys()
    found = [position for position, row in enumerate(top[:-1]) if not names.isdisjoint(row)]
    if len(found) != 1 or not _could_be_names(top[own := found[0]]):
        return start
    is_apart = own < start or not filled(top[own - 1])
    return own if is_apart or (_has_number(top[own + 1]) and not _has_number(top[own])) else start


def _count_extra_rows(rows: Rows) -> int:
    """Count the first rows that go on with the header, such as questions, answers or units."""
    for n_rows in range(min(_MAX_EXTRA_ROWS, len(rows)), 0, -1):
        last, below = rows[n_rows - 1], [row for row in rows[n_rows:] if filled(row)]
        is_survey = _SURVEY_MONKEY in last or any(cell.startswith(_QUALTRICS) for cell in last)
        if is_survey or (n_rows == 1 and is_rule(last)):
            return n_rows
        if len(below) > 2 and all(_describes_columns(row, below) for row in rows[:n_rows]):
            return n_rows
    return 0


def _describes_columns(row: Sequence[str], below: Rows) -> bool:
    """Return whether a row has text over numbers, differs in another column, and fits in none."""
    n_over_numbers = n_different = 0
    for cell, column in zip(map(str.strip, row), zip_longest(*below, fillvalue=""), strict=False):
        counts = Counter(own for own in filled(column) if own.lower() not in MISSING)
        if not counts or cell.lower() in MISSING:
            continue
        if 2 * sum(map(is_figure, counts)) > len(counts):
            if is_figure(cell) or cell in counts:
                return False
            is_text = bool(cell) and not re.match(NO_NUMBER, cell)
            n_over_numbers += is_text and 2 * len([*filter(_AMOUNT.fullmatch, counts)]) > len(
                counts
            )
            n_different += is_text
        elif cell in counts:
            if len(counts) > 1:  # Forms export a tick box as a column of only its label.
                return False
        elif 2 * len(counts) <= counts.total():
            n_different += bool(cell) or counts.total() == len(column)
    return n_over_numbers > 0 and n_different > 1


def _names(rows: Rows) -> list[str]:
    """A name that spans several columns is joined to the label under it, from the second on."""
    if len(rows) == 1:
        return list(rows[0])
    names, spanning = [], ""
    for name, label in zip_longest(*(map(str.strip, row) for row in rows[:2]), fillvalue=""):
        is_spanned = label and name in ("", spanning)
        names.append(" - ".join(filled([spanning, label])) if is_spanned else name)
        spanning = name or spanning
    return names
