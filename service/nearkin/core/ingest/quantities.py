"""Columns that hold quantities although some of their cells are no plain numbers."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Bools
from nearkin.core.ingest import identifiers, spelling
from nearkin.core.ingest.amounts import MAGNITUDE
from nearkin.core.ingest.cells import RawColumn, first_present, first_true

_UNIT = (
    "[mk]?g|lbs?|oz|[mck]?m|mi|ft|in|m[lL]|[lL]|cc|°[CF]?|k?Wh?|m?s|sec|min|h|mph|km/h|m²|sq ?ft|"
    "[kKMGT]B|b?hp|years|months|weeks|days|hours|kr|zł|Kč|SEK|NOK|DKK|PLN|CZK"
)
_WORD = "[a-zA-Zµ°][a-zA-Z/²³]{0,11}"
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

    sign = f"(?:{'|'.join([spelling.CURRENCY, '%', _UNIT, *_other_units(distinct, number)])})"
    is_quantity = match(rf"^({sign}? ?{number} ?{sign}?|{spelling.CURRENCY}{number}{MAGNITUDE})$")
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


def _other_units(distinct: pa.Array, number: str) -> list[str]:
    """Return the few words that follow many different numbers, as in "23.4 kmpl" and "9.50 Cr".

    Seats such as 12A and times such as 9.30 pm are no quantities.
    """
    cells = distinct.filter(pc.match_substring_regex(distinct, rf"^{number}( ?{_WORD})?$"))
    if len(cells) <= _MAX_LEVELS:
        return []
    words = pc.replace_substring_regex(cells, r"^[-\d., ]+", "").unique()
    words = words.filter(pc.not_equal(words, ""))
    if len(words) > _MAX_WORDS or spelling.all_match(words, "(?i)^[ap]m$"):
        return []
    is_set_off = len(words) == 1 and spelling.all_match(cells, " ")
    has_fractions = pc.any(pc.match_substring_regex(cells, r"\d[.,]\d")).as_py()
    return list(words.to_pylist()) if is_set_off or has_fractions else []


def shared_unit(text: pa.Array) -> str:
    """Return the unit that follows a number in every cell, or "" if there is none."""
    found = re.search(rf"\d\s?({_UNIT}|{_WORD})$", text[first_present(text)].as_py() or "")
    return found[1] if found and spelling.all_match(text, rf"^[-+\d.,\s]+{found[1]}$") else ""
