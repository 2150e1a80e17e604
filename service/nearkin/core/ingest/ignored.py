"""Ignored columns. They are stored without loss, in a type that JSON and CSV can represent."""

import json
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.ingest import spelling
from nearkin.core.ingest.cells import (
    STRING,
    RawColumn,
    first_present,
    is_list,
    is_number,
    is_string,
    one_array,
)
from nearkin.errors import InvalidInputError

_FAILURES = (pa.ArrowException, ValueError, OverflowError, KeyError, TypeError)


def read_ignored(raw: RawColumn) -> pa.Array:
    """Return the cells in their own type, or as text if that type cannot be shown."""
    values = one_array(raw.values.cast(STRING) if is_string(raw.values.type) else raw.values)
    return values if _is_showable(values) else as_text(values)


def read_ignored_as(raw: RawColumn, dtype: pa.DataType) -> pa.Array:
    """Convert the cells to the dataset's `dtype`. Raise an error if that would change any."""
    if raw.is_empty:
        return pa.nulls(len(raw.values), dtype)
    if dtype == STRING:
        return as_text(raw.values)
    if (values := _converted(raw, raw.values, dtype)) is not None:
        return values
    low, high = first_present(raw.values), len(raw.values)
    while high - low > 1:
        middle = (low + high) // 2
        fits = _converted(raw, raw.values.slice(low, middle - low), dtype) is not None
        low, high = (middle, high) if fits else (low, middle)
    reason = f"but the dataset holds {dtype} there; fix the cell, or leave the column out"
    raise raw.refuse(low, reason)


def as_text(values: pa.ChunkedArray) -> pa.Array:
    """Return any cells as strings. Nested values become JSON, and non-UTF-8 bytes become hex."""
    if not pa.types.is_nested(values.type):
        with suppress(*_FAILURES):
            return one_array(values.cast(STRING))
    try:
        return pa.array([_cell_text(cell) for cell in values.to_pylist()], STRING)
    except _FAILURES:
        raise InvalidInputError(
            f"A column of type {str(values.type)[:80]} cannot be kept; "
            "remove it, or convert it to strings."
        ) from None


def _cell_text(cell: object) -> str | None:
    if cell is None or isinstance(cell, bytes):
        return None if cell is None else cell.hex()
    return json.dumps(cell, ensure_ascii=False, separators=(",", ":"), default=str)


def _converted(raw: RawColumn, values: pa.ChunkedArray, dtype: pa.DataType) -> pa.Array | None:
    if raw.origin == "spelled":
        values = spelling.present(values, raw.missing)
        if raw.decimal == "," and is_number(dtype):
            values = pc.replace_substring(values, ",", ".")
    try:
        if values.null_count == len(values):
            return pa.nulls(len(values), dtype)
        if is_string(values.type) and pa.types.is_nested(dtype):
            converted = pa.array([json.loads(cell or "null") for cell in values.to_pylist()], dtype)
        else:
            converted = one_array(values.cast(dtype))
            changed = values.type != dtype and not is_string(values.type)
            if changed and not converted.cast(values.type).equals(one_array(values)):
                return None
    except (*_FAILURES, RecursionError):
        return None
    return converted if _is_showable(converted) else None


def _is_showable(values: pa.Array) -> bool:
    dtype = values.type
    if not pa.types.is_temporal(dtype):
        return _is_plain(dtype)
    try:  # Python has no year 10,000, no nanoseconds and not every time zone.
        pc.min_max(values).as_py()
        if getattr(dtype, "unit", None) == "ns":
            counts = values.cast(pa.int64())
            return bool(pc.multiply(pc.divide(counts, 1000), 1000).equals(counts))
    except _FAILURES:
        return False
    return True


def _is_plain(dtype: pa.DataType) -> bool:
    if is_list(dtype):
        return _is_plain(dtype.value_type)
    if pa.types.is_struct(dtype):
        names = {field.name for field in dtype}
        return 0 < len(names) == dtype.num_fields and all(_is_plain(f.type) for f in dtype)
    return is_number(dtype) or is_string(dtype) or bool(pa.types.is_boolean(dtype))
