"""Scanning a workbook's XML for its sheets and their sizes, before a sheet is loaded.

fastexcel builds the whole rectangle around a sheet's cells and copies a shared string into every
cell that uses it, so a file of a few kilobytes can take gigabytes.
"""

import io
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from string import ascii_letters
from typing import NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np

from nearkin.core.arrays import Ints
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, TooLargeError, listing, quote
from nearkin.formats.options import ReadLimits
from nearkin.formats.workbook_repair import (
    NEW_ERROR,
    OTHER_RESULT,
    ZERO_RESULT,
    repaired,
    telling_formats,
)

_PIECE_BYTES = 1 << 22
_MAX_INDEX_BYTES = 1 << 24
# The memory for one cell: in fastexcel's grid, then as text and as a number.
CELL_BYTES = 128
_FILLED = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]+\d+)["'][^<>]*+(?<!/)>(?!</)""")
_LETTERS = ascii_letters.encode()
_CELL = re.compile(rb"<(?:\w+:)?c[\s/>]")
_UNPLACED = re.compile(rb"<(?:\w+:)?c(?![^<>]*\sr\s*=)[\s/>]")
_ROW = re.compile(rb"""<(?:\w+:)?row\b(?:[^<>]*?\sr\s*=\s*["'](\d+))?""")
_SHARED = re.compile(rb"""\st\s*=\s*["']s["'][^<>]*+>\s*<(?:\w+:)?v>(\d{1,18})<""")
_STRING_END = re.compile(rb"</(?:\w+:)?si\s*>|<(?:\w+:)?si\s*/>")
# A formula whose result is an empty string has the type "str".
_UNSAVED = rb'<c r="[A-Z]+(\d+)"(?![^<>]*t="str")[^<>]*><f\b[^<>]*>[^<>]*</f>(?:%b)?</c>'
_MERGED = re.compile(rb'<mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
_PATTERNS = {
    "unsaved": re.compile(rb"</f>(?:<v\s*/>|<v></v>)?</c>"),
    "merged": re.compile(rb"<mergeCell "),
    "hidden": re.compile(rb' hidden="(?:1|true)"'),
    "new_error": NEW_ERROR,
    "zero_result": re.compile(ZERO_RESULT),
    "other_result": OTHER_RESULT,
}

Merged = tuple[int, int, int]


class Sheet(NamedTuple):
    """The sheet to read from the workbook `content`. Rows and columns count from 0.

    `merged` has the column, the first row and the last row of each range of merged cells.
    `unsaved` has the rows with a formula whose result was not saved.
    """

    content: bytes
    name: str
    others: list[str]
    warnings: list[ApiWarning]
    merged: Sequence[Merged] = ()
    unsaved: Sequence[int] = ()


def inspect_workbook(data: memoryview, wanted: str | None, limits: ReadLimits) -> Sheet:
    """Choose a sheet and check that it fits."""
    with ZipFile(io.BytesIO(data)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise InvalidInputError(
                "The file is a zip archive but no xlsx workbook; unpack it, or save it as xlsx."
            )
        sheets = _sheets(archive)
        name = choose_sheet(sheets, wanted)
        path = sheets[name][0]
        shared = [entry for entry in archive.infolist() if "/worksheets/" not in entry.filename]
        n_bytes = 2 * sum(
            entry.file_size for entry in shared if entry.filename.endswith((".xml", ".rels"))
        )
        limits.check(n_bytes=n_bytes + archive.getinfo(path).file_size)
        codes = _measure(archive, path, limits, n_bytes)
        # A program that cannot calculate saves 0 for every formula, and asks for a calculation.
        is_uncalculated = "zero_result" in codes and "other_result" not in codes
        is_uncalculated = is_uncalculated and b"fullCalcOnLoad" in archive.read("xl/workbook.xml")
        has_styles = "xl/styles.xml" in archive.namelist()
        formats = telling_formats(_parse(archive, "xl/styles.xml")) if has_styles else {}
        if is_uncalculated or formats or "new_error" in codes:
            pieces = _pieces(archive, path)
            data = memoryview(repaired(archive, path, pieces, is_uncalculated, formats))
        has_more = is_uncalculated or codes & {"merged", "unsaved"}
        merged, unsaved = _locate(_pieces(archive, path) if has_more else (), is_uncalculated)
    message = f"Sheet {quote(name)} has hidden rows or columns, which were read like the others."
    warnings = [ApiWarning("hidden_cells", message)] if "hidden" in codes else []
    others = [other for other in sheets if other != name]
    return Sheet(bytes(data), name, others, warnings, merged, unsaved)


def _locate(pieces: Iterable[bytes], drop_zeros: bool) -> tuple[list[Merged], list[int]]:
    """Return `Sheet.merged` and `Sheet.unsaved`."""
    merged, unsaved = [], []
    no_result = rb"<v\s*/>|<v>0?</v>" if drop_zeros else rb"<v\s*/>|<v></v>"
    for piece in pieces:
        unsaved += [int(row) - 1 for row in re.findall(_UNSAVED % no_result, piece)]
        for letters, first, last in _MERGED.findall(piece):
            merged.append((_column_number(letters) - 1, int(first) - 1, int(last) - 1))
    return merged, unsaved


def _sheets(archive: ZipFile) -> dict[str, tuple[str, bool]]:
    """Map each worksheet's name to its path and to whether it is visible."""
    paths = {
        relation.get("Id"): posixpath.join("/xl", relation.get("Target", ""))[1:]
        for relation in _parse(archive, "xl/_rels/workbook.xml.rels")
        if relation.get("Type", "").endswith("/worksheet")
    }
    return {
        sheet.attrib["name"]: (paths[value], sheet.get("state", "visible") == "visible")
        for sheet in _parse(archive, "xl/workbook.xml").iterfind("{*}sheets/{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id") and value in paths
    }


def _parse(archive: ZipFile, path: str) -> ElementTree.Element:
    if archive.getinfo(path).file_size > _MAX_INDEX_BYTES:
        raise TooLargeError("The workbook's index is over 16 MB; copy the sheet to a new workbook.")
    return ElementTree.fromstring(archive.read(path))


def choose_sheet(sheets: dict[str, tuple[str, bool]], wanted: str | None) -> str:
    if wanted is not None:
        fitting = [name for name in sheets if name.casefold().strip() == wanted.casefold().strip()]
        if not fitting:
            raise InvalidInputError(
                f"`sheet` is {quote(wanted)}, but the workbook has no such sheet; "
                f"use one of {listing(sheets)}."
            )
        return wanted if wanted in sheets else fitting[0]
    if not sheets:
        raise InvalidInputError("The workbook has no sheet of cells; add one.")
    return max(sheets, key=lambda each: sheets[each][1])


def _measure(archive: ZipFile, path: str, limits: ReadLimits, n_bytes: int) -> set[str]:
    """Refuse a sheet that is too large, and return the names of the patterns that it holds."""
    lengths = _string_lengths(archive)
    n_rows = n_columns = n_cells = 0
    codes: set[str] = set()
    for piece in _pieces(archive, path):
        n_own = len(_CELL.findall(piece))
        n_rows, n_columns = _last_cell(piece, n_own, n_rows, n_columns)
        n_cells += n_own
        n_bytes += 3 * int(lengths.take(list(map(int, _SHARED.findall(piece))), mode="clip").sum())
        codes.update(code for code, pattern in _PATTERNS.items() if pattern.search(piece))
    try:
        n_bytes += CELL_BYTES * max(n_rows * n_columns, n_cells // 2)
        limits.check(n_columns=n_columns, n_bytes=n_bytes)
    except TooLargeError as error:
        raise TooLargeError(
            f"The sheet reaches row {n_rows:,} and column {n_columns:,}, so clear any stray cell "
            f"far from the table: t{str(error)[1:]}"
        ) from None
    return codes


def _last_cell(piece: bytes, n_cells: int, n_rows: int, n_columns: int) -> tuple[int, int]:
    """Return the last row and column in use, given those before `piece`, which has `n_cells`."""
    if places := _FILLED.findall(piece):
        addresses = b" ".join(places)
        n_rows = max(n_rows, *map(int, set(addresses.translate(None, _LETTERS).split())))
        letters = set(addresses.translate(None, b"0123456789").split())
        n_columns = max(n_columns, *map(_column_number, letters))
    # Cells and rows without an address follow the one before.
    if piece.count(b'<c r="') < n_cells and _UNPLACED.search(piece):
        rows = _ROW.split(piece)
        for number in rows[1::2]:
            n_rows = max(n_rows, int(number)) if number else n_rows + 1
        n_columns = max(n_columns, *(len(_CELL.findall(row)) for row in rows[::2]))
    return n_rows, n_columns


def _string_lengths(archive: ZipFile) -> Ints:
    """Return a bound on the length of each shared string, and a last entry of 0."""
    ends, offset = [0], 0
    for path in archive.namelist():
        if path.lower() == "xl/sharedstrings.xml":
            for piece in _pieces(archive, path):
                ends += [offset + match.end() for match in _STRING_END.finditer(piece)]
                offset += len(piece)
    return np.diff([*ends, ends[-1]])


def _pieces(archive: ZipFile, path: str) -> Iterator[bytes]:
    """Yield a member's XML in pieces that end with a cell or a string."""
    rest = b""
    with archive.open(path) as member:
        while more := member.read(max(_PIECE_BYTES, len(rest))):
            text = rest + more
            end = max(text.rfind(b"</c>") + 4, text.rfind(b":c>") + 3, text.rfind(b"si>") + 3)
            end = end if end > 3 else 0
            yield text[:end]
            rest = text[end:]
    yield rest


def _column_number(letters: bytes) -> int:
    return sum((code - 64) * 26**place for place, code in enumerate(letters.upper()[:8][::-1]))
