"""The layout of a CSV file: its separator, its header and where its rows start."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

import pyarrow.compute as pc

from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, quote
from nearkin.formats.grid import HEAD_ROWS, filled, find_start, title_warnings
from nearkin.formats.options import FileOptions
from nearkin.formats.text import as_cell, line_at

# On a tie the earlier one wins: commas are common inside the cells of other files.
_SEPARATORS = "\t;,|"
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_HEAD_BYTES = 1 << 18
_MAX_FIELD = 2**31 - 1


@dataclass(frozen=True)
class Layout:
    """Rows have `width` cells and start at byte `offset`, on `first_line`. `head` is a preview."""

    delimiter: str
    header: list[str] | None
    width: int
    offset: int
    first_line: int
    head: list[list[str]]
    warnings: list[ApiWarning]


def find_layout(data: memoryview, options: FileOptions) -> Layout:
    skip, delimiter = options.skip or 0, _given_delimiter(options.delimiter)
    if declared := re.match(rb'"?sep=([\t -~])"?[,;]*[\r\n]', data):  # A line for Excel.
        skip, delimiter = max(skip, 1), delimiter or declared[1].decode()
    lines, offsets = _head_lines(data, skip)
    if delimiter is None:
        scores = {each: _agreement(lines, each) for each in _SEPARATORS}
        delimiter = max(scores, key=scores.__getitem__) if any(scores.values()) else ","
    rows, starts = _split(lines, delimiter)
    start = find_start(rows, options)
    first = start + options.header
    place = f"line {skip + starts[start] + 1}"
    body = [row for row in rows[first:] if filled(row)]
    width = _width(rows[start], body)
    header = (rows[start] + [""] * width)[:width] if options.header else None
    warnings = title_warnings(rows[:start], place)
    line = starts[first]
    return Layout(delimiter, header, width, offsets[line], skip + line + 1, body, warnings)


def tidy_quotes(data: memoryview, layout: Layout) -> memoryview:
    """Return the rows without spaces that pad a separator, and refuse a quote that is left open.

    The parser would take an open quote to run on over later rows, and so lose them.
    """
    body = data[layout.offset :]
    separator = re.escape(layout.delimiter.encode())
    quoted = rb'"(?:[^"]++|"")*+"'
    edge = rb"[%b\r\n]" % separator
    inside = rb"[^%b\r\n]" % separator
    padded = re.search(rb"%b [^\r\n]*[\r\n]*\Z" % separator, data[: layout.offset][-4096:])
    has_quotes = re.search(rb'"', body)
    if layout.delimiter != " " and (padded or (has_quotes and re.search(edge + rb' +"', body))):
        body = _unpadded(body, layout.delimiter, everywhere=bool(padded))
    if has_quotes:
        sound = rb'(?:[^"]++|(?<=%b)"|%b(?= *(?:%b|\Z)))*+' % (inside, quoted, edge)
        match = re.match(sound, body)
        if match and match.end() < len(body):
            text = bytes(body[match.end() :][:40]).decode(errors="ignore").splitlines()[0]
            line = layout.first_line + line_at(body, match.end()) - 1
            raise InvalidInputError(
                f"The cell {quote(text)} at line {line}"
                " opens a quote that does not close at its end; put the whole cell in quotes "
                "and double each quote inside it."
            )
    return body


def _unpadded(body: memoryview, delimiter: str, everywhere: bool) -> memoryview:
    """Remove the spaces around quoted cells, and with `everywhere` before the others too."""
    quoted = r'(?:("(?:[^"]|"")*") *)' + ("?" if everywhere else "")
    pattern = rf"([\x{ord(delimiter):02x}\r\n]|^) *{quoted}"
    text = pc.replace_substring_regex(as_cell(body), pattern, r"\1\2")
    return memoryview(text[0].as_buffer()).cast("B")


def _given_delimiter(delimiter: str | None) -> str | None:
    if delimiter in ("tab", "\\t"):
        return "\t"
    if delimiter is None or re.fullmatch(r"[\x01-\t\x0e-!#-~]", delimiter):
        return delimiter
    raise InvalidInputError(
        f"`delimiter` is {quote(delimiter)}; use one ASCII character, such as ';', or 'tab'."
    )


def _head_lines(data: memoryview, skip: int) -> tuple[list[str], list[int]]:
    """Return the first lines after `skip`, and the offsets at which they start and end."""
    lines, offsets = [], [0]
    for match in islice(_LINE.finditer(data), min(skip, len(data)), None):
        offsets[-1:] = match.span()
        lines.append(match[0].decode())
        if len(lines) >= 10 * HEAD_ROWS or (len(lines) > 8 and match.end() > _HEAD_BYTES):
            break
    return lines, offsets


def _split(lines: list[str], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """Return the first rows, and the lines on which they start and end."""
    csv.field_size_limit(_MAX_FIELD)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    rows, starts, n_filled = [], [0], 0
    for row in reader:
        rows.append(row)
        starts.append(reader.line_num)
        n_filled += any(row)
        if n_filled == HEAD_ROWS:
            break
    return rows, starts


def _agreement(lines: list[str], delimiter: str) -> int:
    """Return how many rows `delimiter` splits into the same number of cells, two or more."""
    if not any(delimiter in line for line in lines):
        return 0
    widths = Counter(len(row) for row in _split(lines, delimiter)[0] if filled(row))
    most = max((count for width, count in widths.items() if width > 1), default=0)
    return most if most >= widths[1] else 0


def _width(first: list[str], body: list[list[str]]) -> int:
    """Return the cells in a row: as in `first`, unless it differs by trailing separators only."""
    if not body:
        return len(first)
    usual = Counter(map(len, body)).most_common(1)[0][0]
    spare = [first[usual:], *(row[len(first) : usual] for row in body)]
    return len(first) if any(map(filled, spare)) else usual
