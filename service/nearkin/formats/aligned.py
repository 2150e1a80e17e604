"""Text whose columns are separated by runs of spaces, as R and older datasets write it."""

import re
from collections import Counter

import pyarrow.compute as pc

from nearkin.formats.notes import NUMBER
from nearkin.formats.text import as_cell

_CELL = r'(?:"(?:[^"\r\n]|"")*"|[^ \t\r\n]+)'


def looks_aligned(lines: list[str]) -> bool:
    """Return whether spaces split the lines into a table, and not merely a text into words."""
    rows = [row for line in lines if (row := re.findall(_CELL, line))]
    if len(rows) < 2 and not (rows and all(map(NUMBER.fullmatch, rows[0]))):
        return False
    width, count = Counter(map(len, reversed(rows))).most_common(1)[0]
    has_row_names = len(rows[0]) == width - 1 > 1
    if width < 2 or not (len(rows[0]) == width or has_row_names) or count < 0.9 * (len(rows) - 1):
        return False
    return any(NUMBER.fullmatch(cell) or cell[0] == '"' for row in rows for cell in row)


def with_tabs(data: memoryview) -> memoryview:
    """Return the text with one tab between cells. Spaces within quotes stay."""
    text = pc.replace_substring_regex(as_cell(data), rf"[ \t]*({_CELL})[ \t]*", "\\1\t")
    text = pc.replace_substring_regex(text, r"\t([\r\n]|$)", r"\1")
    return memoryview(text[0].as_buffer()).cast("B")
