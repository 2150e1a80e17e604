"""Reading cells as numbers."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.ingest import identifiers, spelling
from nearkin.core.ingest.amounts import parse_amounts, refuse_doubtful_points
from nearkin.core.ingest.cells import (
    STRING,
    RawColumn,
    blank_out,
    count_present,
    first_present,
    first_true,
    is_number,
    is_string,
)
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError

MAX_EXACT = 2**53
MOSTLY = 0.9
_LONG_COLUMN = 1000
_OTHER_MARK = {".": ",", ",": "."}


def read_numbers(raw: RawColumn, advice: str = "") -> pa.ChunkedArray:
    """Return the cells as finite integers or floats, with null where missing.

    A cell that is not a number raises an error, whose message ends with `advice`.
    """
    if raw.is_empty:
        return pa.nulls(len(raw.values), pa.float64())
    if is_number(raw.values.type):
        return _finite(raw, _plain(raw.values))
    if raw.origin != "spelled":
        row = first_present(raw.values) if raw.origin == "typed" else raw.odd_row
        kind = "is no number" if raw.origin == "typed" else "differs in type from other cells"
        raise raw.refuse(row, f"which {kind}; send numbers, with null for a missing cell{advice}")
    numbers, other = _parse(raw, advice)
    if other is not None:
        raise raw.refuse(
            first_true(other) or 0,
            f"which is no number; fix or empty it, or list it under `missing`{advice}",
        )
    return _finite(raw, numbers)


def find_numbers(raw: RawColumn, advice: str) -> pa.ChunkedArray | None:
    """Return the column as `read_numbers` does if it holds numbers, or None if it does not.

    A column where nearly all cells are numbers is refused, because either reading could be wrong,
    unless its name and its other cells show that it holds codes.
    """
    if is_number(raw.values.type):
        return read_numbers(raw)
    if raw.origin != "spelled" or _has_many_words(raw):
        return None
    numbers, other = _parse(raw, advice)
    if not (n_numbers := count_present(numbers)):
        return None if count_present(spelling.present(raw.values, raw.missing)) else numbers
    if other is not None:
        is_mostly = n_numbers > MOSTLY * (n_numbers + pc.sum(other).as_py())
        if is_mostly and not _are_codes(raw, numbers, other):
            reason = (
                "but over 90% of its cells are numbers; fix or empty that cell, "
                f"or list it under `missing`{advice}"
            )
            raise raw.refuse(first_true(other) or 0, reason)
        return None
    refuse_doubtful_points(raw)
    if first_fraction(numbers) is None and _is_padded_code(raw, n_numbers):
        return None
    return _finite(raw, numbers)


def find_quoted_numbers(raw: RawColumn) -> RawColumn:
    """Return a column as spelled if its strings are all numbers, as some programs write JSON."""
    if raw.origin != "spelled" and not identifiers.names_codes(raw.name):
        with suppress(InvalidInputError):
            spelled = raw.as_spelled()
            if spelled is not raw and (numbers := find_numbers(spelled, "")) is not None:
                return spelled if count_present(numbers) else raw
    return raw


def _has_many_words(raw: RawColumn) -> bool:
    """Spare a long column of words or dates the parsing of every cell."""
    if len(raw.values) < _LONG_COLUMN or spelling.parse_numbers(raw.values[:64], ".")[1] is None:
        return False
    sample = raw.take(np.arange(0, len(raw.values), len(raw.values) // 256))
    others = (parse_amounts(sample, mark)[1] for mark in ".,")
    return all(other is not None and pc.mean(other).as_py() > 0.2 for other in others)


def _are_codes(raw: RawColumn, numbers: pa.ChunkedArray, other: pa.ChunkedArray) -> bool:
    """Return whether the column is like an `invoice` with C536379 among plain integers."""
    is_whole = identifiers.names_codes(raw.name) and first_fraction(numbers) is None
    return is_whole and spelling.all_match(raw.values.filter(other), r"\d")


def _is_padded_code(raw: RawColumn, n_numbers: int) -> bool:
    """Return whether leading zeros mark codes such as 02134, and do not just align an age of 08."""
    padded = raw.values.filter(spelling.zero_padded(raw.values))
    if not len(padded) or identifiers.names_quantity(raw.name):
        return False
    is_rare = n_numbers - len(padded) > MOSTLY * n_numbers
    is_aligned = is_rare and spelling.all_match(padded, r"^\s*[+-]?\d\d\s*$")
    return identifiers.names_codes(raw.name) or not is_aligned


def first_fraction(numbers: pa.ChunkedArray) -> int | None:
    """Return the first row whose number is not whole, or None."""
    if pa.types.is_integer(numbers.type):
        return None
    for part in (numbers.slice(0, 64), numbers):
        if (row := first_true(pc.not_equal(pc.floor(part), part))) is not None:
            return row
    return None


def largest(numbers: pa.ChunkedArray) -> float:
    """Return the largest absolute value, or 0 if there is none."""
    ends = pc.min_max(numbers).as_py()
    return 0 if ends["min"] is None else max(-ends["min"], ends["max"])


def are_exact_integers(numbers: pa.ChunkedArray) -> bool:
    return first_fraction(numbers) is None and largest(numbers) <= MAX_EXACT


def as_integers(raw: RawColumn, numbers: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Return `numbers`, which were read from `raw`, as int64 if that loses nothing, else None."""
    if pa.types.is_integer(numbers.type):
        return numbers.cast(pa.int64()) if largest(numbers) < 2**63 else None
    if first_fraction(numbers) is not None:
        return None
    if largest(numbers) < MAX_EXACT:
        return numbers.cast(pa.float64()).cast(pa.int64())
    if pa.types.is_floating(raw.values.type):
        return None
    return spelling.parse_integers(spelling.present(raw.values.cast(STRING), raw.missing))


def as_floats(numbers: pa.ChunkedArray) -> pa.ChunkedArray:
    return numbers.cast(pa.float64(), safe=False)


def rounding_warnings(raw: RawColumn, numbers: pa.ChunkedArray) -> list[ApiWarning]:
    """Warn if the column holds integers that float64 cannot represent exactly."""
    if pa.types.is_floating(raw.values.type) or largest(numbers) < MAX_EXACT:
        return []
    floats = as_floats(numbers).to_numpy(zero_copy_only=False)
    rows = np.flatnonzero(np.abs(floats) >= MAX_EXACT)[:1000]
    cells = raw.values.take(rows)
    cells = cells if is_string(cells.type) else cells.cast(STRING)
    for row, cell in zip(rows.tolist(), cells.to_pylist(), strict=True):
        digits = cell.strip().lstrip("+-0")
        if digits.isdecimal() and int(digits) != abs(int(floats[row])):
            message = (
                f"{raw.cell(row)}, which is rounded, as numbers keep about 16 digits; "
                "to keep every digit, make the column the `id`, a `category` or `ignore` it."
            )
            return [raw.warn("rounded_integers", message, row)]
    return []


def _plain(numbers: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_decimal(numbers.type):  # Casting through text rounds correctly.
        return numbers.cast(STRING).cast(pa.float64())
    return numbers.cast(pa.float32()) if pa.types.is_float16(numbers.type) else numbers


def _finite(raw: RawColumn, numbers: pa.ChunkedArray) -> pa.ChunkedArray:
    for marker in raw.markers or ():  # A marker such as -999 also stands for -999.0.
        with suppress(ValueError):
            value = float(marker.replace(raw.decimal, "."))
            numbers = blank_out(numbers, pc.equal(as_floats(numbers), value))
    if pa.types.is_integer(numbers.type) or pc.all(pc.is_finite(numbers)).as_py():
        return numbers
    if (row := first_true(pc.is_inf(numbers))) is not None:
        raise raw.refuse(row, "but numbers must be finite and below 1.8e308; fix or empty it")
    return blank_out(numbers, pc.is_nan(numbers))


def _parse(raw: RawColumn, advice: str) -> tuple[pa.ChunkedArray, pa.ChunkedArray | None]:
    """Parse numbers and amounts. Refuse a column that may have the other decimal mark."""
    numbers, other = parse_amounts(raw, raw.decimal)
    mark = _OTHER_MARK[raw.decimal]
    suspects = other
    is_open = raw.certainty != "known" and other is None and raw.decimal == "."
    # 1,250 reads both ways, unless a currency tells which country wrote it.
    if is_open and _may_have_commas(raw.values):
        suspects = pc.invert(pc.match_substring_regex(raw.values, "[$£]"))
    if suspects is None:
        return numbers, None
    suspects = pc.and_(suspects, pc.match_substring(raw.values, mark))
    if not pc.any(suspects).as_py():
        return numbers, other
    alternative, rest = parse_amounts(raw, mark)
    n_numbers = count_present(alternative)
    n_rest = 0 if rest is None else pc.sum(rest).as_py()
    row = first_true(pc.and_(suspects, pc.is_valid(alternative)))
    if row is not None and other is None and not n_rest:
        reason = "whose comma may group digits or be the decimal mark; set `decimal` to '.' or ','"
        raise raw.refuse(row, f"{reason} to say which is the decimal mark{advice}")
    if row is not None and other is not None and n_numbers > MOSTLY * (n_numbers + n_rest):
        reason = f"which is a number only if '{mark}' is the decimal mark; if so, set `decimal`"
        raise raw.refuse(row, f"{reason} to '{mark}', and if it groups digits, remove it{advice}")
    return numbers, other


def _may_have_commas(text: pa.ChunkedArray) -> bool:
    """Search the bytes behind the cells, which is far quicker than searching each cell."""
    buffers = (chunk.buffers()[2] for chunk in getattr(text, "chunks", [text]))
    return any(buffer and (np.frombuffer(buffer, np.uint8) == ord(",")).any() for buffer in buffers)
