"""Rewriting the cells of an xlsx sheet that the reader would refuse or misread."""

import io
import re
from collections.abc import Iterable
from zipfile import ZipFile

# Excel has added errors such as #SPILL!, and the reader refuses a sheet with one that it lacks.
NEW_ERROR = re.compile(
    rb"""(\st=["']e["'][^<>]*+(?<!/)>(?:<(?:\w+:)?f\b[^<>]*+>(?:[^<>]*+</(?:\w+:)?f>)?)?<(?:\w+:)?v>)"""
    rb"(?!#(?:DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)<)[^<]++"
)
ZERO_RESULT = b"</f><v>0</v>"
OTHER_RESULT = re.compile(rb"</f><v>(?!0?</v>)")


def repaired(archive: ZipFile, path: str, pieces: Iterable[bytes], drop_zeros: bool) -> bytes:
    """Return the workbook with only the sheet at `path`, whose XML is in `pieces`.

    New kinds of error become #N/A. With `drop_zeros`, formulas lose a saved result of 0.
    """
    sink = io.BytesIO()
    with ZipFile(sink, "w") as copy:
        for name in dict.fromkeys(archive.namelist()):
            if name.endswith((".xml", ".rels")) and "/worksheets/" not in name and name != path:
                copy.writestr(name, archive.read(name))
        with copy.open(path, "w", force_zip64=True) as sheet:
            for piece in pieces:
                piece = NEW_ERROR.sub(rb"\1#N/A", piece)
                sheet.write(piece.replace(ZERO_RESULT, b"</f>") if drop_zeros else piece)
    return sink.getvalue()
