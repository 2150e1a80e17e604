"""The memory that xls and ods workbooks take. Their reader loads every sheet when it opens one."""

import io
import re
import struct
from xml.etree import ElementTree
from zipfile import ZipFile

from nearkin.formats.options import ReadLimits
from nearkin.formats.workbook_scan import CELL_BYTES

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_SPACES = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}c"
# The record in which an xls sheet declares its first and last row and column.
_DIMENSIONS = re.compile(rb"\x00\x02\x0e\x00(..\0\0..[\0\1]\0.\0.[\0\1])\0\0", re.DOTALL)


def check_xls(data: memoryview, limits: ReadLimits) -> None:
    sizes = (struct.unpack("<IIHH", record) for record in _DIMENSIONS.findall(data))
    n_cells = sum(n_rows * n_columns for _, n_rows, _, n_columns in sizes)
    limits.check(n_bytes=4 * len(data) + CELL_BYTES * n_cells)


def check_ods(data: memoryview, limits: ReadLimits) -> None:
    """Count the cells up to each sheet's last filled one. One element may stand for millions."""
    with ZipFile(io.BytesIO(data)) as archive:
        n_bytes = 2 * sum(e.file_size for e in archive.infolist() if e.filename.endswith(".xml"))
        limits.check(n_bytes=n_bytes)
        row = n_rows = n_columns = 0
        with archive.open("content.xml") as content:
            for _, element in ElementTree.iterparse(content):
                if element.tag == f"{_TABLE}table-row":
                    repeats = _repeats(element, "rows")
                    width, text_bytes = _measure_row(element)
                    row, n_bytes = row + repeats, n_bytes + 3 * repeats * text_bytes
                    n_rows, n_columns = row if width else n_rows, max(n_columns, width)
                    limits.check(n_bytes=n_bytes + CELL_BYTES * n_rows * n_columns)
                    element.clear()
                elif element.tag == f"{_TABLE}table":
                    n_bytes += CELL_BYTES * n_rows * n_columns
                    row = n_rows = n_columns = 0


def _measure_row(row: ElementTree.Element) -> tuple[int, int]:
    """Return the last filled column of a row, and the length of its text."""
    column = width = text_bytes = 0
    for cell in row:
        repeats = _repeats(cell, "columns")
        column += repeats
        if len(cell) or any("value" in key for key in cell.attrib):
            spaces = sum(abs(int(part.get(_SPACES, 0))) for part in cell.iter())
            length = spaces + sum(map(len, (*cell.itertext(), *cell.attrib.values())))
            width, text_bytes = column, text_bytes + repeats * length
    return width, text_bytes


def _repeats(element: ElementTree.Element, what: str) -> int:
    return abs(int(element.get(f"{_TABLE}number-{what}-repeated", 1)))
