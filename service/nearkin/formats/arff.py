"""Weka's ARFF files, whose header declares each column's type."""

import re
from dataclasses import replace
from datetime import datetime

import pyarrow as pa

from nearkin.core.ingest import Cells, RawColumn
from nearkin.core.ingest.cells import STRING
from nearkin.core.ingest.names import check_names
from nearkin.core.ingest.numeric import read_numbers
from nearkin.errors import InvalidInputError, quote
from nearkin.formats.options import FileOptions, ReadLimits
from nearkin.formats.text import as_utf8, count_bytes

# What Python takes for a parsed cell.
_CELL_BYTES = 100
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{|\w+)\s*({_QUOTED}|[^\s%]*)")
_CELL = re.compile(rf"%.*|({_QUOTED}|[^,\s%]+(?: +[^,\s%]+)*)")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_JAVA_FIELDS = {"yyyy": "%Y", "yy": "%y", "MMM": "%b", "MM": "%m", "dd": "%d"}
_JAVA_FIELDS |= {"HH": "%H", "mm": "%M", "ss": "%S", "SSS": "%f", "'": ""}


def read_arff(data: memoryview, options: FileOptions, limits: ReadLimits) -> Cells:
    limits.check(n_bytes=6 * len(data) + _CELL_BYTES * sum(count_bytes(data, b",\t\r\n")))
    lines = map(
        str.strip, re.split(r"\r\n?|\n", str(as_utf8(data, options.encoding, limits), "utf-8"))
    )
    numbered = ((n, line) for n, line in enumerate(lines, 1) if line and line[0] != "%")
    attributes, rows, places = [], [], []
    for _, line in numbered:
        if line.lower().startswith("@data"):
            break
        if declared := _ATTRIBUTE.match(line):
            attributes.append(declared.groups())
    else:
        raise InvalidInputError("The file has no line @data, as arff does; check `format`.")
    for number, line in numbered:
        row = list(filter(None, _CELL.findall(line)))
        if len(row) != len(attributes) or line[0] == "{":
            raise InvalidInputError(
                f"The row at line {number}, {quote(line)}, does not have one cell for each of the "
                f"{len(attributes):,} attributes; write it densely, and remove any weight."
            )
        rows.append(row)
        places.append(number)
    limits.check(n_rows=len(rows), n_columns=len(attributes))
    columns = []
    for j, (name, kind, pattern) in enumerate(attributes):
        cells = pa.array([None if row[j] == "?" else _unquoted(row[j]) for row in rows], STRING)
        raw = RawColumn(_unquoted(name), cells, locate=lambda row: f"line {places[row]}")
        columns.append(_as_declared(raw, kind.lower(), _unquoted(pattern)))
    check_names([raw.name for raw in columns])
    return Cells(tuple(columns))


def _unquoted(cell: str) -> str:
    if len(cell) < 2 or cell[0] not in "'\"" or cell[-1] != cell[0]:
        return cell
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), cell[1:-1])


def _as_declared(raw: RawColumn, kind: str, pattern: str) -> RawColumn:
    """`pattern` is the spelling of a date, in Java's notation. Without one, a date is ISO."""
    if kind == "{":
        return replace(raw, origin="spelled", declared="category", markers=())
    if kind in ("numeric", "real", "integer"):
        return replace(raw, values=read_numbers(raw.as_spelled()))
    if kind not in ("string", "date"):
        raise InvalidInputError(f"The attribute {quote(raw.name)} is {quote(kind)}; remove it.")
    if kind == "string" or not pattern or pattern.startswith("yyyy-MM-dd"):
        return raw
    spelling = re.sub("|".join(_JAVA_FIELDS), lambda field: _JAVA_FIELDS[field[0]], pattern)
    moments = []
    for row, cell in enumerate(raw.values.to_pylist()):
        try:
            moments.append(cell and datetime.strptime(cell, spelling))
        except (ValueError, re.error):
            reason = f"which cannot be read as {quote(pattern)}; write dates as yyyy-MM-dd"
            raise raw.refuse(row, reason) from None
    return replace(raw, values=pa.array(moments, pa.timestamp("us")))
