"""Columns that hold quantities although some of their cells are no plain numbers."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Bools
from nearkin.core.ingest import identifiers, spelling
from nearkin.core.ingest.cells import RawColumn, first_present, first_true

_UNIT = (
    "[mk]?g|lbs?|oz|[mck]?m|mi|ft|in|m[lL]|[lL]|cc|°[CF]?|k?Wh?|m?s|sec|min|h|mph|km/h|m²|sq ?ft|"
    "[kKMGT]B|b?hp|years|months|weeks|days|hours|kr|zł|Kč|SEK|NOK|DKK|PLN|CZK"
)
_SIGN = f"(?:{spelling.CURRENCY}|%|{_UNIT})"
ADVICE = (
    "but most of its cells are quantities; write them all as numbers in one unit, "
    "or list that cell under `missing`"
)
_MAX_LEVELS, _MAX_WORDS = 20, 5


def find_unclear_cell(raw: RawColumn, text: pa.Array) -> int | None:
    """Return a row that keeps measurements from being numbers, such as "<0.5" or "trace".

    A few recurring values, as in 1, 2 and "3+", are levels. So are digits that look like codes.
    """
    if spelling.share_with_digits(text) < 0.05 or identifiers.names_codes(raw.name):
        return None
    tally = pc.value_counts(text.drop_null())
    distinct, counts = tally.field("values"), tally.field("counts").to_numpy()
    number = rf"-?(0|[1-9]\d*|[1-9]\d?\d?([.,]\d{{3}})+)([{raw.decimal}]\d+)?"

    def match(pattern: str) -> Bools:
        return np.asarray(pc.match_substring_regex(distinct, pattern), np.bool_)

    is_quantity = match(rf"^{_SIGN}? ?{number} ?{_SIGN}?$")
    n_values, n_cells = is_quantity.sum(), counts[is_quantity].sum()
    if 2 * n_cells <= counts.sum() and n_values <= _MAX_LEVELS:
        return None
    is_whole, is_word = match(r"^\d+$"), ~is_quantity & ~match(rf"^[<>≤≥~]=? ?{number}$")
    is_measured = n_values > _MAX_WORDS or (n_values > 1 and (is_quantity & ~is_whole).any())
    is_varied = n_values > _MAX_LEVELS or (is_measured and 2 * n_values > n_cells)
    if not is_varied or is_word.sum() > _MAX_WORDS:
        return None
    if match(r"^(0\d+|[A-Z])$").any() and is_whole[is_quantity].all():
        return None
    other = spelling.parse_numbers(text, raw.decimal)[1]
    return None if other is None else first_true(other)


def shared_unit(text: pa.Array) -> str:
    """Return the unit that every cell ends in, or "" if there is none."""
    found = re.search(rf"\d\s?({_UNIT})$", text[first_present(text)].as_py() or "")
    return found[1] if found and spelling.all_match(text, rf"\d\s?{found[1]}$") else ""
