"""Reading cells as categories, text and ids."""

from contextlib import suppress
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.ingest import spelling
from nearkin.core.ingest.cells import (
    STRING,
    RawColumn,
    blank_out,
    first_present,
    first_true,
    is_number,
    is_string,
    one_array,
)
from nearkin.core.ingest.ignored import as_text
from nearkin.core.ingest.numeric import (
    MAX_EXACT,
    as_floats,
    as_integers,
    first_fraction,
    read_numbers,
)
from nearkin.errors import InvalidInputError

_KINDS = {
    STRING: "strings",
    pa.int64(): "integers",
    pa.float64(): "numbers",
    pa.bool_(): "true and false",
}


def read_strings(raw: RawColumn) -> pa.Array:
    """Return the cells as strings. They are trimmed and normalized, and null where missing."""
    if is_string(raw.values.type):
        missing = raw.missing if raw.origin == "spelled" else raw.markers or ()
        return one_array(spelling.composed(spelling.present(raw.values, missing)).cast(STRING))
    values = raw.values
    if pa.types.is_floating(values.type):
        values = read_numbers(raw)
    return as_text(values)


def read_text(raw: RawColumn) -> pa.Array:
    """Like `read_strings`, but keep surrounding spaces."""
    if not is_string(raw.values.type):
        return read_strings(raw)
    missing = raw.missing if raw.origin == "spelled" else raw.markers or ()
    text = blank_out(raw.values, pc.is_null(spelling.present(raw.values, missing)))
    return one_array(spelling.composed(text).cast(STRING))


def read_category(raw: RawColumn) -> pa.Array:
    """Return the cells as strings, int64, float64 or booleans, whichever they are."""
    if raw.origin == "spelled":
        return _spelled_category(read_strings(raw), raw.decimal)
    dtype = raw.values.type
    if pa.types.is_boolean(dtype):
        return one_array(raw.values)
    if pa.types.is_floating(dtype):
        return one_array(as_floats(read_numbers(raw)))
    if pa.types.is_integer(dtype) and (integers := as_integers(raw, raw.values)) is not None:
        return one_array(integers)
    return read_strings(raw)


def read_as(raw: RawColumn, dtype: pa.DataType) -> pa.Array:
    """Return the cells as `dtype`: strings, int64, float64 or booleans."""
    if raw.is_empty:
        return pa.nulls(len(raw.values), dtype)
    if dtype == STRING:
        return read_strings(raw)
    reason = f"but the dataset holds {_KINDS[dtype]} there; fix the cell, or replace the dataset"
    if dtype == pa.bool_():
        return one_array(_booleans(raw, reason))
    numbers = read_numbers(raw, ", or replace the dataset")
    if dtype == pa.float64():
        return one_array(as_floats(numbers))
    row = first_true(spelling.zero_padded(raw.values)) if raw.origin == "spelled" else None
    if row is not None:
        raise raw.refuse(row, f"which its leading zero makes a string, {reason}")
    if (integers := as_integers(raw, numbers)) is None:
        row = first_fraction(numbers)
        size = pc.abs(as_floats(numbers))
        raise raw.refuse(pc.index(size, pc.max(size)).as_py() if row is None else row, reason)
    return one_array(integers)


def read_leniently(raw: RawColumn, dtype: pa.DataType) -> pa.Array:
    """Return the cells as `dtype` if all fit it, else as strings.

    In that case, cells that fit are formatted as `dtype` values, so they still match their level.
    """
    if raw.origin == "typed" and raw.values.type == STRING:
        return one_array(raw.values)
    with suppress(InvalidInputError):
        return read_as(raw, dtype)
    text = read_strings(raw)
    if is_string(raw.values.type) and raw.origin == "typed":
        return text
    if dtype == pa.bool_():
        return pc.coalesce(spelling.parse_booleans(text).cast(STRING), text)
    numbers = blank_out(spelling.parse_numbers(text, raw.decimal)[0], spelling.zero_padded(text))
    if dtype == pa.int64():
        inexact = pc.greater_equal(pc.abs(numbers), MAX_EXACT)
        numbers = blank_out(numbers, pc.or_(inexact, pc.not_equal(pc.floor(numbers), numbers)))
    return pc.coalesce(numbers.cast(dtype).cast(STRING), text)


def read_ids(raw: RawColumn, dtype: pa.DataType | None = None) -> pa.Array:
    """Return unique int64 or string keys, none of them missing."""
    if raw.origin in ("mixed", "nested") or pa.types.is_nested(raw.values.type):
        raise raw.refuse(raw.odd_row, "but ids must be all integers or all strings")
    if raw.origin == "spelled" and dtype in (None, STRING):
        ids = one_array(spelling.trimmed(raw.values).cast(STRING))
        if dtype is None:
            whole = spelling.present(ids, raw.missing)
            if (
                spelling.all_match(whole, r"^-?\d+(\.0)?$")
                and pc.any(pc.ends_with(whole, ".0")).as_py()
            ):
                whole = pc.replace_substring(whole, ".0", "")  # As pandas writes ids beside gaps.
            ids = ids if (integers := spelling.parse_integers(whole)) is None else integers
    elif is_string(raw.values.type) and dtype in (None, STRING):
        ids = as_text(raw.values)
    elif dtype is not None:
        ids = read_as(raw, dtype)
    else:
        ids = _typed_ids(raw)
    if (row := first_true(pc.is_null(ids))) is not None:
        raise raw.refuse(row, "but as the `id` column it needs a key in every row")
    encoded = ids.dictionary_encode()
    if len(encoded.dictionary) < len(ids):
        row = first_true(pc.not_equal(encoded.indices, pa.arange(0, len(ids)))) or 0
        earlier = raw.locate(encoded.indices[row].as_py())
        reason = f"and also at {earlier}, but ids must be unique; fix one of the two rows"
        raise replace(raw, values=ids).refuse(row, reason)
    return ids


def _typed_ids(raw: RawColumn) -> pa.Array:
    if is_number(raw.values.type):
        integers = as_integers(raw, read_numbers(raw))
        if integers is not None:
            return one_array(integers)
    return read_strings(raw)


def _spelled_category(text: pa.Array, decimal: str) -> pa.Array:
    booleans = spelling.parse_booleans(text)
    if booleans.null_count == text.null_count < len(text):
        return booleans
    if (integers := spelling.parse_integers(text)) is not None:
        return integers
    # Codes such as 1.10, 01.5 or 1e3 would change as numbers, so they stay strings.
    if spelling.all_match(text, rf"^-?(0|[1-9]\d{{0,6}})([{decimal}](0|\d{{0,7}}[1-9]))?$"):
        return spelling.parse_numbers(text, decimal)[0]
    return text


def _booleans(raw: RawColumn, reason: str) -> pa.ChunkedArray:
    if pa.types.is_boolean(raw.values.type):
        return raw.values
    if raw.origin != "spelled":
        raise raw.refuse(max(raw.odd_row, first_present(raw.values)), reason)
    text = spelling.present(raw.values, raw.missing)
    booleans = spelling.parse_booleans(text)
    if (row := first_true(pc.and_(pc.is_valid(text), pc.is_null(booleans)))) is not None:
        raise raw.refuse(row, reason)
    return booleans
