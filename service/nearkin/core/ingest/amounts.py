"""Numbers as people write them: 1,250.75, $12.50, €2.5M, 12% and (30)."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.ingest import spelling
from nearkin.core.ingest.cells import RawColumn, blank_out, first_present, first_true, is_string

_GAP = rf"[{spelling.SPACES}]*"
_MONEY = rf"(?:(?:US|R|[AC])?{spelling.CURRENCY}|USD|EUR|GBP|CHF)"
_EXPONENTS = {"k": 3, "K": 3, "m": 6, "M": 6, "B": 9, "bn": 9}
MAGNITUDE = f"{_GAP}({'|'.join(_EXPONENTS)})"
_SAMPLE_ROWS = 64


def _pattern(decimal: str) -> str:
    group = "," if decimal == "." else r"\."
    whole = (
        rf"0|[1-9]\d*|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
        rf"|[1-9]\d{{0,2}}(?:['’\x{{a0}}\x{{2009}}\x{{202f}} ]\d{{3}})+"
    )
    digits = rf"(?:(?:{whole})(?:[{decimal}]\d+)?|[{decimal}]\d+)"
    size = rf"(?:{_MONEY}{_GAP}{digits}(?:{MAGNITUDE})?|{digits}(?:{_GAP}(?:{_MONEY}|%))?)"
    negative = rf"\({size}\)|{_MONEY}{_GAP}(?:[-+−]{_GAP}{digits}|\({digits}\))"
    trailing = rf"(?:{whole})[{decimal}]\d+-"  # Without a fraction it may be a grade, such as 2-.
    zero = rf"{_MONEY}{_GAP}[-–]|[-–]{_GAP}{_MONEY}"  # As accountants write it.
    return rf"^(?:(?:[-+−]{_GAP})?{size}|{negative}|{trailing}|{zero})$"


def parse_amounts(raw: RawColumn, decimal: str) -> tuple[pa.ChunkedArray, pa.ChunkedArray | None]:
    """Like `spelling.parse_numbers`, but also read amounts. 12% is 0.12 and (30) is −30.

    Amounts in several units are not comparable, so they do not count as numbers. Cells such as
    "-" are missing, unless the user has named other markers.
    """
    numbers, other = spelling.parse_numbers(raw.values, decimal, raw.missing)
    if other is None:
        return numbers, None
    if raw.markers is None:
        is_marker = pc.match_substring_regex(raw.values, spelling.NO_NUMBER)
        other = pc.and_not(other, pc.fill_null(is_marker, False))
        if not pc.any(other).as_py():
            return numbers, None
    text = spelling.narrowed(blank_out(pc.utf8_trim_whitespace(raw.values), pc.invert(other)))
    # A column of words is the usual case, and is not worth a pass with the long pattern.
    sample = text.slice(first_true(other) or 0, _SAMPLE_ROWS)
    if not pc.any(pc.match_substring_regex(sample, _pattern(decimal))).as_py():
        return numbers, other
    is_amount = pc.fill_null(pc.match_substring_regex(text, _pattern(decimal)), False)
    text = blank_out(text, pc.invert(is_amount))
    signs = pc.replace_substring_regex(text, rf"[-+−–().,'’\d{spelling.SPACES}]+", "")
    meanings = {own: _split(own) for own in signs.unique().drop_null().to_pylist()}
    units = {unit for unit, _ in meanings.values()}
    has_plain = "" in units or pc.any(pc.not_equal(numbers, 0)).as_py()
    if len(units - {""}) > 1 or ("%" in units and has_plain):
        return numbers, other
    digits = pc.replace_substring(
        pc.replace_substring_regex(text, rf"[^\d{decimal}]+", ""), ",", "."
    )
    digits = pc.utf8_lpad(digits, 1, "0")
    for sign, (_, exponent) in meanings.items():
        if exponent:  # An exponent rounds once, where a product would round twice.
            scaled = pc.replace_substring_regex(digits, "^(.+)$", rf"\1e{exponent}")
            digits = pc.if_else(pc.equal(signs, sign), scaled, digits)
    sizes = digits.cast(pa.float64())
    amounts = pc.if_else(pc.match_substring_regex(text, "[-−(]"), pc.subtract(0.0, sizes), sizes)
    other = pc.and_not(other, is_amount)
    return pc.coalesce(numbers, amounts), other if pc.any(other).as_py() else None


def _split(sign: str) -> tuple[str, int]:
    """Return the unit and the power of ten of what stands around an amount's digits, such as $M."""
    for ending, exponent in _EXPONENTS.items():
        if sign.endswith(ending):
            return sign.removesuffix(ending), exponent
    return sign, -2 if sign == "%" else 0


def without_unit(raw: RawColumn, unit: str) -> RawColumn:
    """Return the cells as spelled numbers, with "39" for "39 mm" if `unit` is mm."""
    if unit and is_string(raw.values.type):
        raw = replace(raw, values=pc.replace_substring_regex(raw.values, rf"{unit}\s*$", ""))
    return raw.as_spelled()


def first_doubtful_point(text: pa.ChunkedArray) -> int | None:
    """Return the first row with a point if every point may group digits, as in 1.200 beside 950."""
    dotted = pc.match_substring(text, ".")
    may_group = spelling.all_match(text.filter(dotted), r"^[^\d.]*[1-9]\d{0,2}\.\d{3}\D*$")
    return first_true(dotted) if may_group else None


def refuse_doubtful_points(raw: RawColumn) -> None:
    """Refuse points that may group digits, if semicolons or a currency suggest that they do."""
    if raw.certainty == "known" or raw.origin != "spelled":
        return
    usual = "in a file with semicolons"
    if raw.certainty != "doubtful":
        sample = raw.values.slice(first_present(raw.values), _SAMPLE_ROWS)
        if not pc.any(pc.match_substring_regex(sample, r"€|EUR|R\$")).as_py():
            return
        usual = "with this currency"
    if (row := first_doubtful_point(raw.values)) is not None:
        raise raw.refuse(
            row,
            f"whose point may group digits, as is usual {usual}; "
            "set `decimal` to ',' if it does, or to '.' if it is the decimal mark",
        )
