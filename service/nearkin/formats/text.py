"""Converting bytes to UTF-8, and finding line numbers in them."""

import codecs
import re

import numpy as np
import pyarrow as pa
import webencodings

from nearkin.errors import InvalidInputError, quote
from nearkin.formats.options import ReadLimits

_STRETCH = 1 << 22
_ADVICE = (
    "set `encoding` to the one that it was saved in, such as utf-16, cp1252 (Western European), "
    "cp1250 (Central European), cp1251 (Cyrillic), cp1256 (Arabic), cp932 (Japanese Shift-JIS), "
    "gb18030 or big5 (Chinese), or cp949 (Korean)"
)


def as_utf8(data: memoryview, encoding: str | None, limits: ReadLimits) -> memoryview:
    """Return valid UTF-8 without a byte-order mark. UTF-8 itself is checked but not copied."""
    try:
        if encoding is not None or not _is_utf8(data):
            limits.check(n_bytes=3 * len(data))
            data = memoryview(_decoded(data, encoding).encode())
    except UnicodeDecodeError as error:
        name = encoding or error.encoding.upper()
        raise InvalidInputError(
            f"The file is not {name} text at line {line_at(data, error.start)}; {_ADVICE}."
        ) from None
    except (LookupError, ValueError):
        raise InvalidInputError(
            f"The file cannot be read with the encoding {quote(encoding)}; {_ADVICE}."
        ) from None
    if re.match(rb"[^\n]?\0", data):
        raise InvalidInputError(f"The file has NUL bytes in its first line; {_ADVICE}.")
    return data[3:] if bytes(data[:3]) == codecs.BOM_UTF8 else data


def count_bytes(data: memoryview, wanted: bytes) -> list[int]:
    """Return how often each byte of `wanted` occurs."""
    codes = np.frombuffer(data, np.uint8)
    parts = [codes[start : start + _STRETCH] for start in range(0, len(codes), _STRETCH)]
    return [sum(int(np.count_nonzero(part == code)) for part in parts) for code in wanted]


def line_at(data: memoryview, offset: int) -> int:
    """Return the line, from 1, that holds the byte at `offset`."""
    return 1 + max(count_bytes(data[:offset], b"\n\r"))


def as_cell(data: memoryview) -> pa.Array:
    """Return the bytes, unchecked and uncopied, as an array of one string."""
    offsets = pa.py_buffer(np.array([0, len(data)], np.int64))
    return pa.LargeStringArray.from_buffers(1, offsets, pa.py_buffer(data))


def _decoded(data: memoryview, encoding: str | None) -> str:
    """Without an `encoding`, a byte-order mark says which it is."""
    if encoding:
        return str(data, encoding)
    return str(webencodings.decode(bytes(data), "utf-8", "strict")[0])


def _is_utf8(data: memoryview) -> bool:
    try:
        as_cell(data).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
