"""Rewriting the cells of an xlsx sheet that the reader would refuse or misread."""

import io
import re
from collections.abc import Iterable, Mapping
from functools import partial
from xml.etree.ElementTree import Element
from zipfile import ZipFile

# Excel has added errors such as #SPILL!, and the reader refuses a sheet with one that it lacks.
NEW_ERROR = re.compile(
    rb"""(\st=["']e["'][^<>]*+(?<!/)>(?:<(?:\w+:)?f\b[^<>]*+>(?:[^<>]*+</(?:\w+:)?f>)?)?<(?:\w+:)?v>)"""
    rb"(?!#(?:DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)<)[^<]++"
)
ZERO_RESULT = b"</f><v>0</v>"
OTHER_RESULT = re.compile(rb"</f><v>(?!0?</v>)")
_DURATION = re.compile(r"(?i)\[(h+|m+|s+)\].*|mm?:ss(\.0+)?")
_BUILT_IN = {"45": "mm:ss", "46": "[h]:mm:ss", "47": "mm:ss.0"}
_STYLED = rb'<c( r="\w+")? s="(%b)"(?: t="n")?>(?:<f\b[^>]*>(?:[^<]*</f>)?)?<v>(-?\d[\d.eE+-]*)</v>'


def telling_formats(styles: Element) -> dict[bytes, str]:
    """Return the number formats that make a cell a code or a duration, by their style's number."""
    own = styles.iterfind("{*}numFmts/{*}numFmt")
    codes = _BUILT_IN | {each.get("numFmtId", ""): each.get("formatCode", "") for each in own}
    used = (codes.get(xf.get("numFmtId", ""), "") for xf in styles.iterfind("{*}cellXfs/{*}xf"))
    plain = (code.partition(";")[0].replace("\\", "") for code in used)
    return {
        b"%d" % style: code
        for style, code in enumerate(plain)
        if re.fullmatch("00[-0]{0,30}", code) or _DURATION.fullmatch(code)
    }


def repaired(
    archive: ZipFile,
    path: str,
    pieces: Iterable[bytes],
    drop_zeros: bool,
    formats: Mapping[bytes, str],
) -> bytes:
    """Return the workbook with only the sheet at `path`, whose XML is in `pieces`.

    New kinds of error become #N/A. With `drop_zeros`, formulas lose a saved result of 0. Under
    `formats`, codes get their leading zeros and durations become seconds.
    """
    sink = io.BytesIO()
    with ZipFile(sink, "w") as copy:
        for name in dict.fromkeys(archive.namelist()):
            if name.endswith((".xml", ".rels")) and "/worksheets/" not in name and name != path:
                copy.writestr(name, archive.read(name))
        with copy.open(path, "w", force_zip64=True) as sheet:
            for piece in pieces:
                piece = NEW_ERROR.sub(rb"\1#N/A", piece)
                piece = piece.replace(ZERO_RESULT, b"</f>") if drop_zeros else piece
                if formats:
                    piece = re.sub(_STYLED % b"|".join(formats), partial(_shown, formats), piece)
                sheet.write(piece)
    return sink.getvalue()


def _shown(formats: Mapping[bytes, str], cell: re.Match[bytes]) -> bytes:
    place, code, value = cell[1] or b"", formats[cell[2]], cell[3]
    if _DURATION.fullmatch(code):
        return b"<c%b><v>%r</v>" % (place, round(float(value) * 86_400, 3))
    if not value.isdigit() or len(value) > code.count("0"):
        return cell[0]
    text = code.replace("0", "{}").format(*value.decode().zfill(code.count("0")))
    return b'<c%b t="str"><v>%b</v>' % (place, text.encode())
