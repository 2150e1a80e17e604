"""Recognizing missing cells, numbers and booleans in text."""

import unicodedata
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.ingest.cells import MISSING, STRING, WORDS, blank_out, is_nothing, one_array

UNSIGNED = r"(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"

_NUMBER = rf"^[+-]?({UNSIGNED}|(?i:inf|infinity))$"
# These are explicit ranges, because a Unicode class such as \pL takes milliseconds on every call.
SPACES = r"\s\x{a0}\x{2000}-\x{200b}\x{202f}\x{3000}"
CURRENCY = "[$¢£¥₠-₿]"
# In a column of numbers, these mark a missing cell too.
NO_NUMBER = (
    r"^\s*([-–—.*:_/…]+|\.[a-z]|None|NaT|#[A-Z_]+[!?]"
    r"|(?i:n[./]?[ad]\.?|nan|<na>|missing|unknown))\s*$"
)
_PROBE_ROWS, _SAMPLE_ROWS = 64, 256


def trimmed(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the cells without surrounding spaces, and null where nothing is left."""
    text = pc.utf8_trim_whitespace(text)
    return blank_out(text, is_nothing(text))


def narrowed(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the cells with ASCII in place of any full-width digits and signs."""
    if pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        return text
    is_wide = pc.match_substring_regex(text, "[０-９]")
    return pc.if_else(is_wide, pc.utf8_normalize(text, "NFKC"), text)


def spells_missing(text: pa.ChunkedArray, missing: tuple[str, ...] = MISSING) -> pa.ChunkedArray:
    lower = pc.ascii_lower if all(map(str.isascii, missing)) else pc.utf8_lower
    found = pc.is_in(lower(text), pa.array(missing, text.type))
    if missing is MISSING and pc.any(found).as_py():
        return pc.and_not(found, pc.is_in(text, pa.array(WORDS, text.type)))
    return found


def present(text: pa.ChunkedArray, missing: tuple[str, ...] = MISSING) -> pa.ChunkedArray:
    """Return the trimmed cells, with null for every spelling of a missing cell."""
    text = trimmed(text)
    return blank_out(text, spells_missing(text, missing))


def composed(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the cells in Unicode form NFC, so that an accent has one spelling."""
    if pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        return text
    if not pc.any(pc.match_substring_regex(text, r"[\pM\x{1100}-\x{11FF}]")).as_py():
        return text
    encoded = one_array(text.cast(STRING)).dictionary_encode()
    levels = [unicodedata.normalize("NFC", level) for level in encoded.dictionary.to_pylist()]
    return pa.array(levels, STRING).take(encoded.indices)


def parse_numbers(
    text: pa.ChunkedArray, decimal: str, missing: tuple[str, ...] = MISSING
) -> tuple[pa.ChunkedArray, pa.ChunkedArray | None]:
    """Return float64 cells (null unless a number), and a mask of invalid cells or None if none."""
    if decimal == "." and missing is MISSING:
        with suppress(pa.ArrowInvalid):
            text.slice(0, _PROBE_ROWS).cast(pa.float64())  # A long cast is slow to fail.
            numbers = text.cast(pa.float64())
            return blank_out(numbers, pc.is_nan(numbers)), None
    text = pc.replace_substring(narrowed(present(text, missing)), "−", "-")
    if decimal == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", "_"), ",", ".")
    other = pc.fill_null(pc.invert(pc.match_substring_regex(text, _NUMBER)), False)
    return blank_out(text, other).cast(pa.float64()), other if pc.any(other).as_py() else None


def parse_integers(text: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Return int64 cells if all are canonical integers (no "+", no leading zero), else None."""
    if not all_match(text, r"^(0|-?[1-9]\d{0,18})$"):
        return None
    try:
        return text.cast(pa.int64())
    except pa.ArrowInvalid:
        return None


def parse_booleans(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return `true` and `false`, in any letter case, as booleans, and the rest as null."""
    position = pc.index_in(pc.ascii_lower(text), pa.array(["false", "true"], text.type))
    return position.cast(pa.bool_())


def zero_padded(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a mask of the numbers that are written with a leading zero, such as 01."""
    text = narrowed(text)
    zero, one = pa.scalar("0", text.type), pa.scalar("1", text.type)
    mask = pc.and_(pc.less(text, one), pc.not_equal(text, zero))  # Far quicker than the pattern.
    if pc.any(mask).as_py():
        mask = pc.match_substring_regex(text, r"^\s*[+-]?0\d")
    return pc.fill_null(mask, False)


def all_match(text: pa.ChunkedArray, pattern: str) -> bool:
    """Return whether every non-null cell matches `pattern`, and there is at least one."""
    if pc.all(pc.match_substring_regex(text.slice(0, _PROBE_ROWS), pattern)).as_py() is False:
        return False
    return bool(pc.all(pc.match_substring_regex(text, pattern)).as_py())


def share_with_digits(text: pa.ChunkedArray) -> float:
    """Estimate the share of cells that have a digit, among those that are not missing."""
    sample = present(text.take(np.arange(0, len(text), 1 + len(text) // _SAMPLE_ROWS)))
    sample = sample.filter(pc.invert(pc.match_substring_regex(sample, NO_NUMBER)))
    share = pc.mean(pc.match_substring_regex(sample, "[0-9０-９]")).as_py()
    return 1.0 if share is None else float(share)
