"""Rows of a CSV file or a sheet that are not data: footnotes and repeated headers."""

import re
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
import pyarrow.compute as pc

from nearkin.core.arrays import Ints
from nearkin.core.ingest import Cells
from nearkin.core.warnings import ApiWarning
from nearkin.errors import quote

NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
MAX_NOTE_ROWS = 100
HEAD_ROWS = 60
_MAX_LEVEL_WORDS = 4
_NOTE_START = re.compile(r"\s*([*#†©]|\w+: |\(\d+ rows?\b)")
_SOURCE = re.compile(r"\s*(source|note)s?: ", re.IGNORECASE)

Rows = Sequence[Sequence[str]]


def filled(row: Sequence[str]) -> list[str]:
    return list(filter(None, map(str.strip, row)))


def is_rule(row: Sequence[str]) -> bool:
    """Return whether a row is a drawn line, such as ------."""
    cells = filled(row)
    return not "".join(cells).strip("-=_") and any(len(cell) > 3 for cell in cells)


def is_word(cell: str) -> bool:
    return re.search(r"[^\W\d_]", cell) is not None and not is_figure(cell)


def is_figure(cell: str) -> bool:
    """Return whether a cell starts as a number, an amount or a date does."""
    return re.match(r"\W{0,4}\d", cell) is not None


def find_block_of_notes(tail: Rows, head: Rows, width: int) -> int | None:
    """Return where notes start among the last rows: at a gap or a rule, and then a cell on its own.

    No row of them has a number where the first rows do, or has many cells if they have none. A cell
    that also starts a row of the table is a row with gaps.
    """
    columns = map(filled, zip_longest(*head, fillvalue=""))
    numeric = [j for j, own in enumerate(columns) if 2 * sum(map(is_figure, own)) > len(own)]
    start, levels = None, {row[0] for row in (*head, *tail) if 2 * len(filled(row)) > width}
    for position in range(len(tail) - 1, 0, -1):
        row, cells = tail[position], filled(tail[position])
        fitting = [j for j in numeric if j < len(row) and is_figure(row[j])]
        if (fitting and fitting != [0]) or (len(cells) >= min(width, 3) and fitting == numeric):
            break
        is_heading = len(cells) == 1 < width and is_word(row[0]) and row[0] not in levels
        if (is_heading and _is_gap(tail[position - 1])) or (start == position + 1 and _is_gap(row)):
            start = position
    return start


def _is_gap(row: Sequence[str]) -> bool:
    return not filled(row) or is_rule(row)


def is_prose(cell: str) -> bool:
    """Return whether a cell has three words or more, or starts as a note does."""
    is_note = len(cell.split()) > 2 or _NOTE_START.match(cell) is not None
    return is_note and re.search(r"[^\W\d_]{3}", cell) is not None


def first_text(rows: Rows, start: int) -> tuple[int, str]:
    """Return the position and the first cell of the first row from `start` on that has any."""
    return next((i, cells[0]) for i in range(start, len(rows)) if (cells := filled(rows[i])))


def footnote_warning(text: str, place: str) -> ApiWarning:
    message = (
        f"The text from {place} on, starting {quote(text)}, was passed over as a footnote; "
        "fill in its other cells if it is data."
    )
    return ApiWarning("footnote_skipped", message)


def find_footnote(cells: Cells, only_under_numbers: bool) -> tuple[int, list[ApiWarning]]:
    """Return the number of rows above any footnote, and a warning about it.

    A footnote is a run of last rows that are at least half empty and hold no number, from the
    first one that reads as a note. Its commas may fill a row, if it starts with "Source:" or
    "Note:" under numbers. With `only_under_numbers`, words that could be a row's cell are no note.
    """
    n_rows, width = len(cells), len(cells.columns)
    run: list[list[str]] = []
    for position in range(n_rows - 1, max(n_rows - 1 - MAX_NOTE_ROWS, 0), -1):
        values = (raw.values[position].as_py() for raw in cells.columns)
        row = ["" if value is None else str(value) for value in values]
        is_full = 2 * len(filled(row)) > width or any(map(NUMBER.fullmatch, filled(row)))
        if is_full and not (_SOURCE.match(row[0]) and _are_numbers(_above(cells, 0, position))):
            break
        run.insert(0, row)
    end = n_rows - len(run)
    for first, row in enumerate(run):
        if _is_note(row, cells, end, only_under_numbers):
            # A heading such as "Notes" belongs to the note.
            while first and not filled(run[first - 1][1:]):
                first -= 1
            shown, text = first_text(run, first)
            return end + first, [footnote_warning(text, cells.columns[0].locate(end + shown))]
    return n_rows, []


def _is_note(row: list[str], cells: Cells, end: int, only_under_numbers: bool) -> bool:
    """Tell a note from a row with gaps, such as one that has only "New York City" and a label."""
    used = [index for index, cell in enumerate(row) if cell.strip()]
    if not used or used[-1] - used[0] >= len(used) or not is_prose(text := row[used[0]]):
        return False
    above, n_words = _above(cells, used[0], end), len(text.split())
    if not above or not _stands_out(n_words, above):
        return False
    is_sentence = len(used) == 1 and n_words > _MAX_LEVEL_WORDS
    reads_as_note = is_sentence or _NOTE_START.match(text) is not None
    return (reads_as_note and not only_under_numbers) or _are_numbers(above)


def _above(cells: Cells, index: int, end: int) -> list[object]:
    return list(cells.columns[index].values.slice(0, min(end, HEAD_ROWS)).drop_null().to_pylist())


def _are_numbers(cells: list[object]) -> bool:
    """Return whether most cells are numbers, dates or amounts, which have no letters."""
    return 2 * sum(not re.search(r"[^\W\d_]", str(cell)) for cell in cells) > len(cells)


def _stands_out(n_words: int, cells: list[object]) -> bool:
    """Return whether a cell of `n_words` is out of place among `cells`, which are not free text."""
    longest = max(len(str(cell).split()) for cell in cells)
    return longest <= _MAX_LEVEL_WORDS and (longest == 1 or n_words >= 2 * longest)


def find_repeated_headers(cells: Cells) -> Ints:
    """Return the rows in which every named column holds its own name."""
    named = [raw for raw in cells.columns if not raw.unnamed]
    is_text = all(raw.origin == "spelled" for raw in named)
    if len(named) < 2 or not is_text or all(NUMBER.fullmatch(raw.name) for raw in named):
        return np.zeros(0, np.int64)
    rows = None
    for raw in reversed(named):
        values = raw.values if rows is None else raw.values.take(rows)
        same = pc.fill_null(pc.equal(pc.utf8_trim(values, " \t\ufeff"), raw.name), False)
        found = np.flatnonzero(same.to_numpy(zero_copy_only=False))
        rows = found if rows is None else rows[found]
        if not len(rows):
            break
    assert rows is not None
    return rows
