"""Weka's ARFF files, whose header declares each column's type."""

import csv
import io
import re

import numpy as np
import pyarrow as pa

from nearkin.core.ingest import Cells, RawColumn
from nearkin.core.ingest.cells import STRING
from nearkin.core.ingest.names import check_names
from nearkin.errors import InvalidInputError, quote
from nearkin.formats.options import FileOptions, ReadLimits
from nearkin.formats.text import as_utf8, count_bytes

# What Python takes for a parsed cell.
_CELL_BYTES = 100


def read_arff(data: memoryview, options: FileOptions, limits: ReadLimits) -> Cells:
    from scipy.io import arff

    n_cells = sum(count_bytes(data, b",\t\n"))
    limits.check(n_bytes=6 * len(data) + _CELL_BYTES * n_cells)
    text = str(as_utf8(data, options.encoding), "utf-8")
    # Every cell of a nominal column is stored at the length of the longest declared value.
    lines = (line for line in io.StringIO(text, None) if line.lstrip().startswith("@"))
    widest = sum(max(map(len, line.split(","))) for line in lines if "{" in line)
    limits.check(n_bytes=widest * max(count_bytes(data, b"\n\r")))
    try:
        records, header = arff.loadarff(io.StringIO(_with_double_quotes(text), None))
    except (OSError, ValueError, IndexError, StopIteration, RuntimeError, csv.Error) as error:
        raise InvalidInputError(
            f"The file cannot be read as arff ({quote(str(error), 160)}); check `format`. "
            "It must have whole, "
            "dense rows of numeric, date and ASCII nominal attributes, so save others as CSV."
        ) from None
    _refuse_long_rows(text, len(header.names()))
    limits.check(n_rows=len(records), n_columns=len(header.names()))
    names = [name.strip("'\"") for name in header.names()]
    check_names(names)
    columns = []
    for name, key, kind in zip(names, header.names(), header.types(), strict=True):
        cells = records[key]
        if kind == "nominal":
            levels = pa.array(cells, pa.large_binary() if not len(cells) else None, cells == b"?")
            columns.append(
                RawColumn(name, levels.cast(STRING), "spelled", declared="category", markers=())
            )
        elif kind in ("numeric", "date"):
            cells = cells.astype("datetime64[s]" if kind == "date" else np.float64)
            columns.append(RawColumn(name, pa.array(cells, from_pandas=True)))
        else:
            raise InvalidInputError(f"The attribute {quote(name)} is {kind}; remove it.")
    return Cells(tuple(columns))


def _with_double_quotes(text: str) -> str:
    """Requote the rows. The library takes the quote from the first row, which may have none."""
    start = re.search(r"(?im)^[ \t]*@data\b", text)
    if start is None or '"' in (rows := text[start.end() :]):
        return text
    cell = r"(?<=[,\t\r\n]) *'([^'\r\n]*)' *(?![^,\t\r\n])"
    return text[: start.end()] + re.sub(cell, r'"\1"', rows)


def _refuse_long_rows(text: str, width: int) -> None:
    """Refuse a row with too many cells, which the library would drop without a word."""
    for number, line in enumerate(io.StringIO(text, None), 1):
        if line.count(",") >= width and not line.lstrip().startswith(("@", "%")):
            plain = re.sub(r"""'[^']*'|"[^"]*"|%.*""", "x", line).rstrip().rstrip(",")
            if plain.count(",") >= width:
                raise InvalidInputError(
                    f"The row at line {number}, {quote(line.strip())}, has more cells than the "
                    f"{width:,} attributes; fix it, and remove any weight."
                )
