"""The dialect of a CSV file: its separator, its header and where its rows start."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice, takewhile

import pyarrow.compute as pc

from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, quote
from nearkin.formats.aligned import looks_aligned
from nearkin.formats.headers import TOP_ROWS, find_header, header_warnings
from nearkin.formats.notes import (
    HEAD_ROWS,
    MAX_NOTE_ROWS,
    NUMBER,
    filled,
    find_block_of_notes,
    first_text,
    footnote_warning,
    is_prose,
)
from nearkin.formats.options import FileOptions
from nearkin.formats.text import as_cell, line_at

# On a tie the earlier one wins: commas are common inside the cells of other files.
_SEPARATORS = "\t;,|"
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_HEAD_BYTES = 1 << 18
_TAIL_BYTES = 1 << 14
_COMMENTS = re.compile(rb'(?:[\r\n]*+"?#[^\r\n]*+)++[\r\n]++([^\r\n]+)')
_MAX_FIELD = 2**31 - 1


@dataclass(frozen=True)
class Dialect:
    """Rows have `width` cells and start at byte `offset`, on `first_line`. `head` is a preview."""

    delimiter: str
    header: list[str] | None
    width: int
    offset: int
    first_line: int
    head: list[list[str]]
    warnings: list[ApiWarning]
    quote: str


def count_comment_lines(data: memoryview, options: FileOptions) -> int:
    """Count the first lines that start with #. The last may be the header, as numpy writes it."""
    if options.skip is not None or not (found := _COMMENTS.match(data)):
        return 0
    lines = [line.decode() for line in bytes(data[: found.start(1)]).splitlines()]
    last = max(position for position, line in enumerate(lines) if line)
    following = found[1].decode()
    mark = max(_SEPARATORS, key=following.count)
    has_number = any(map(NUMBER.fullmatch, filled(following.split(mark))))
    if lines[last].count(mark) == following.count(mark) and (has_number or not last):
        return last if options.header or not lines[last].startswith("# ") else len(lines)
    return len(lines)


def is_aligned(data: memoryview, options: FileOptions) -> bool:
    """Return whether runs of spaces separate the columns."""
    if options.delimiter is not None:
        return options.delimiter == "whitespace"
    lines = _head_lines(data, options.skip or 0)[0]
    unquoted = [re.sub(r'"[^"]*"', "x", line) for line in lines]
    return not any(_agreement(unquoted, each) for each in _SEPARATORS) and looks_aligned(lines)


def find_dialect(data: memoryview, options: FileOptions) -> Dialect:
    skip, delimiter = options.skip or 0, _given_delimiter(options.delimiter)
    if declared := re.match(rb'"?sep=([\t -~])"?[,;]*[\r\n]', data):  # A line for Excel.
        skip, delimiter = max(skip, 1), delimiter or declared[1].decode()
    lines, offsets = _head_lines(data, skip)
    mark = _quote_mark(lines, data[offsets[0] :], delimiter or _SEPARATORS)
    if delimiter is None:
        scores = {each: _agreement(lines, each, mark) for each in _SEPARATORS}
        delimiter = max(scores, key=scores.__getitem__) if any(scores.values()) else ","
    rows, starts = _split(lines, delimiter, mark)
    start, stop, names = header = find_header(rows, options)
    if options.holds_queries and not options.header:
        start = stop = next((i for i in range(start) if len(rows[i]) > 1), start)
    warnings = header_warnings(rows, header, f"line {skip + starts[start] + 1}")
    body, line = list(islice(filter(filled, rows[stop:]), HEAD_ROWS)), starts[stop]
    if names and _has_row_names(names, body, lines[line:], delimiter):
        names.insert(0, "")
    width = _width(names or rows[start], body)
    names = names and (names + [""] * width)[:width]
    return Dialect(delimiter, names, width, offsets[line], skip + line + 1, body, warnings, mark)


def _quote_mark(lines: list[str], data: memoryview, separators: str) -> str:
    """Return the apostrophe if it encloses cells and opens no others, else the usual quote.

    `lines` are the start of `data`. A few such cells may be chance, so then all rows must agree.
    """
    ends, text = f"{re.escape(separators)}\r\n", "\n" + "".join(lines) + "\n"
    quoted = r"'(?:[^'\r\n]|'')*+' *"
    rest, n_quoted = re.subn(rf"(?<=[{ends}]) *{quoted}(?=[{ends}])", "", text)
    if not n_quoted or re.search(rf"[{ends}] *['\"]", rest):
        return '"'
    single, double = (max(_agreement(lines, each, mark) for each in separators) for mark in "'\"")
    if single < double:
        return '"'
    sound = rf"(?: *+(?:{quoted}|(?!['\"])[^{ends}]*+)(?:[{ends}]|\Z))*+"
    return "'" if 2 * n_quoted >= len(lines) or re.fullmatch(sound.encode(), data) else '"'


def _has_row_names(
    header: list[str], body: list[list[str]], lines: list[str], delimiter: str
) -> bool:
    """Return whether each row starts with a name that has no place in the header, as R writes.

    Between commas, the names must be quoted: there the extra cell is more often a decimal comma.
    """
    if not body or any(len(row) != len(header) + 1 for row in body):
        return False
    is_named = len({row[0] for row in body}) == len(body) and any(row[-1].strip() for row in body)
    return is_named and (delimiter in " \t" or lines[0].startswith('"'))


def cut_footnote(body: memoryview, dialect: Dialect) -> tuple[memoryview, list[ApiWarning]]:
    """Remove a last block of notes, or last lines of prose that lack the table's width."""
    lines = list(_LINE.finditer(body, max(len(body) - _TAIL_BYTES, 0)))[1:][-MAX_NOTE_ROWS:]
    # A line with an odd number of quotes starts or ends a cell of several lines.
    lines = list(takewhile(lambda line: not line[0].count(dialect.quote.encode()) % 2, lines[::-1]))
    lines.reverse()
    tail = [_split([line[0].decode()], dialect.delimiter, dialect.quote)[0][0] for line in lines]
    block = find_block_of_notes(tail, dialect.head, dialect.width)
    end = len(tail) if block is None else block
    for position in range(end - 1, -1, -1):
        if cells := filled(tail[position]):
            if len(tail[position]) == dialect.width or not _is_note(cells, dialect):
                break
            end = position
    if end == len(tail):
        return body, []
    shown, text = first_text(tail, end)
    place = f"line {dialect.first_line + line_at(body, lines[shown].start()) - 1}"
    return body[: lines[end].start()], [footnote_warning(text, place)]


def line_of_row(body: memoryview, dialect: Dialect, row: int) -> int:
    """Return the line on which a row starts, where blank lines are no rows."""
    lines = (match[0].decode() for match in _LINE.finditer(body))
    reader = csv.reader(lines, delimiter=dialect.delimiter, quotechar=dialect.quote)
    n_lines = 0
    for cells in reader:
        if (row := row - (len(cells) > 1)) < 0:
            break
        n_lines = reader.line_num
    return dialect.first_line + n_lines


def _is_note(cells: list[str], dialect: Dialect) -> bool:
    """Tell a note from a row that was cut short or has a stray separator."""
    if dialect.width == 1 or not is_prose(cells[0]):
        return False
    longest = max(
        (len(row[0].split()) for row in dialect.head if len(row) == dialect.width), default=0
    )
    if len(cells[0].split()) >= 2 * longest or re.match(r"[*#]|\w+:", cells[0]):
        return True
    return len(cells) == 1 < dialect.width - 1


def tidy_quotes(data: memoryview, dialect: Dialect) -> memoryview:
    """Return the rows without spaces that pad a separator, and refuse a quote that is left open.

    The parser would take an open quote to run on over later rows, and so lose them.
    """
    body = data[dialect.offset :]
    separator = re.escape(dialect.delimiter.encode())
    mark = dialect.quote.encode()
    quoted = rb'"(?:[^"]++|"")*+"'.replace(b'"', mark)
    edge = rb"[%b\r\n]" % separator
    inside = rb"[^%b\r\n]" % separator
    padded = re.search(rb"%b [^\r\n]*[\r\n]*\Z" % separator, data[: dialect.offset][-4096:])
    has_quotes = re.search(mark, body)
    if dialect.delimiter != " " and (
        padded or (has_quotes and re.search(edge + b" +" + mark, body))
    ):
        body = _unpadded(body, dialect, everywhere=bool(padded))
    if has_quotes:
        sound = rb'(?:[^"]++|(?<=%b)"|%b(?= *(?:%b|\Z)))*+'.replace(b'"', mark) % (
            inside,
            quoted,
            edge,
        )
        match = re.match(sound, body)
        if match and match.end() < len(body):
            text = bytes(body[match.end() :][:40]).decode(errors="ignore").splitlines()[0]
            line = dialect.first_line + line_at(body, match.end()) - 1
            raise InvalidInputError(
                f"The cell {quote(text)} at line {line}"
                " opens a quote that does not close at its end; put the whole cell in quotes "
                "and double each quote inside it."
            )
    return body


def _unpadded(body: memoryview, dialect: Dialect, everywhere: bool) -> memoryview:
    """Remove the spaces around quoted cells, and with `everywhere` before the others too."""
    quoted = r'(?:("(?:[^"]|"")*") *)'.replace('"', dialect.quote) + ("?" if everywhere else "")
    pattern = rf"([\x{ord(dialect.delimiter):02x}\r\n]|^) *{quoted}"
    text = pc.replace_substring_regex(as_cell(body), pattern, r"\1\2")
    return memoryview(text[0].as_buffer()).cast("B")


def _given_delimiter(delimiter: str | None) -> str | None:
    if delimiter in ("tab", "\\t"):
        return "\t"
    if delimiter is None or re.fullmatch(r"[\x01-\t\x0e-!#-~]", delimiter):
        return delimiter
    raise InvalidInputError(
        f"`delimiter` is {quote(delimiter)}; use one ASCII character, such as ';', "
        "or 'tab' or 'whitespace'."
    )


def _head_lines(data: memoryview, skip: int) -> tuple[list[str], list[int]]:
    """Return the first lines after `skip`, and the offsets at which they start and end."""
    lines, offsets = [], [0]
    for match in islice(_LINE.finditer(data), min(skip, len(data)), None):
        offsets[-1:] = match.span()
        lines.append(match[0].decode())
        if len(lines) >= TOP_ROWS or (len(lines) > 8 and match.end() > _HEAD_BYTES):
            break
    return lines, offsets


def _split(lines: list[str], delimiter: str, mark: str) -> tuple[list[list[str]], list[int]]:
    """Return the first rows, and the lines on which they start and end."""
    csv.field_size_limit(_MAX_FIELD)
    reader = csv.reader(
        lines, delimiter=delimiter, quotechar=mark, skipinitialspace=delimiter != " "
    )
    rows, starts = [], [0]
    for row in reader:
        rows.append(row)
        starts.append(reader.line_num)
    return rows, starts


def _agreement(lines: list[str], delimiter: str, mark: str = '"') -> int:
    """Return how many rows `delimiter` splits into the same number of cells, two or more."""
    if not any(delimiter in line for line in lines):
        return 0
    widths = [len(row) for row in _split(lines, delimiter, mark)[0] if any(map(str.strip, row))]
    most = max(Counter(width for width in widths if width > 1).values(), default=0)
    ends_as_table = len(set(widths[-10:])) == 1  # A long preamble may outnumber the rows.
    return most if most >= widths.count(1) or (ends_as_table and widths[-1] > 1) else 0


def _width(first: list[str], body: list[list[str]]) -> int:
    """Return the cells in a row: as in `first`, unless it differs by trailing separators only."""
    if not body:
        return len(first)
    usual = Counter(map(len, body)).most_common(1)[0][0]
    spare = [first[usual:], *(row[len(first) : usual] for row in body)]
    return len(first) if any(map(filled, spare)) else usual
