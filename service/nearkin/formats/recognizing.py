"""Telling a file's format from its first bytes."""

import re

import webencodings

from nearkin.errors import InvalidInputError
from nearkin.formats.options import Format

_SIGNATURES: dict[Format, bytes] = {
    "parquet": rb"PAR1[\x00-\x08\x10-\x1f]",
    "arrow": rb"ARROW1\0\0|\xff\xff\xff\xff",
    "ods": rb"(?s)PK\x03\x04.{26}mimetypeapplication/vnd.oasis",
    "xlsx": rb"(?s)PK\x03\x04(?!.{26}mimetype)",
    "xls": rb"\xd0\xcf\x11\xe0",
    "npy": rb"\x93NUMPY",
    "sav": rb"\$FL[23]@\(#\)",
    "dta": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "xpt": rb"HEADER RECORD\*{7}LIB",
    "sas7bdat": rb"\0{12}\xc2\xea\x81\x60",
    "arff": rb"(?i)(?:\s|%[^\r\n]*+)*+@relation\s",
    "libsvm": rb"[-+]?[\d.]+(?: +\d+:[-+\d.eE]+){2,} *[\r\n]",
}
_JSON = r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:'
_JSON_LINES = r"\s*\{[^\r\n]*\} *[\r\n]+\s*\{"
_COMPRESSED = rb"\x1f\x8b|\x28\xb5\x2f\xfd|\xfd7zXZ|BZh\d1AY|7z\xbc\xaf|Rar!\x1a"
_NOT_TABLES = {
    "an image": rb"(?s)\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP",
    "a sound or a video": rb"(?s)ID3[\x02-\x04]|OggS\0|RIFF....(WAVE|AVI )|\0...ftyp",
    "a PDF document": rb"%PDF-",
    "an HTML or XML document": rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|table|\?xml)[\s>]",
    "a database": rb"SQLite format 3\0|\0\x01\0\0Standard (Jet|ACE)",
    "an HDF5 or MATLAB file": rb"\x89HDF|MATLAB \d\.\d MAT",
    "a saved R object": rb"RD[AX]\d\n|X\n\0\0\0",
    "a Python pickle": rb"\x80[\x02-\x05]",
}


def recognize(data: memoryview, given: Format | None) -> Format:
    """Return the file's format, which must be the `given` one if there is any."""
    start = bytes(data[:16384])
    if not start:
        raise InvalidInputError("The file is empty; send a header and at least one row.")
    if re.match(_COMPRESSED, start):
        raise InvalidInputError(
            "The file is compressed, but not once by gzip or zip; unpack it first."
        )
    for kind, signature in _NOT_TABLES.items():
        if re.match(signature, start):
            raise InvalidInputError(
                f"The file is {kind}, which cannot be read as a table; "
                "send the rows as CSV, xlsx or Parquet."
            )
    shown = next((name for name, own in _SIGNATURES.items() if re.match(own, start)), None)
    if given in (None, "csv") and re.match(_JSON, text := webencodings.decode(start, "utf-8")[0]):
        shown = "jsonl" if re.match(_JSON_LINES, text) else "json"
    if given and shown not in (None, given) and (shown, given) != ("xlsx", "ods"):
        raise InvalidInputError(
            f"The file looks like {shown} but was sent as {given}; set `format` to {shown}."
        )
    return given or shown or "csv"
