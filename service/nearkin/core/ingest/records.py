"""Turning parsed JSON values into `Cells`."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.ingest.batches import as_matrix, cell_types
from nearkin.core.ingest.cells import STRING, Cells, Locate, RawColumn, row_at
from nearkin.core.ingest.names import check_names
from nearkin.errors import InvalidInputError, TooLargeError, quote

NONE = type(None)
NUMBERS = {int, float}
# Rows that share few keys would make a table far larger than the request that holds them.
MAX_ABSENT_CELLS = 10_000_000
MAX_ABSENT_PER_GIVEN = 20


def cells_from_records(rows: Sequence[Mapping[str, object]], locate: Locate = row_at) -> Cells:
    """Return a column for each key, in order of appearance. An absent key is a missing cell."""
    for position, row in enumerate(rows):
        if type(row) is not dict and not isinstance(row, Mapping):
            raise InvalidInputError(
                f"The value at {locate(position)} is no JSON object; "
                'send each row as {"column": value, …}.'
            )
    names = list(dict.fromkeys(chain.from_iterable(rows)))
    check_names(names)
    given = sum(map(len, rows))
    if len(rows) * len(names) - given > max(MAX_ABSENT_CELLS, MAX_ABSENT_PER_GIVEN * given):
        raise TooLargeError(
            f"The {len(rows):,} rows use {len(names):,} keys and share few of them; "
            "give every row the same keys."
        )
    is_whole = given == len(rows) * len(names)
    getters = (itemgetter(name) if is_whole else methodcaller("get", name) for name in names)
    columns = [
        _column(name, list(map(get, rows)), locate)
        for name, get in zip(names, getters, strict=True)
    ]
    if not is_whole:
        columns = [
            replace(raw, absent=np.array([raw.name not in row for row in rows]))
            if raw.values.null_count
            else raw
            for raw in columns
        ]
    return Cells(tuple(columns))


def cells_from_arrays(
    X: Sequence[Sequence[object]],
    y: Sequence[object] | None,
    names: Sequence[str] | None = None,
    target: str = "y",
) -> Cells:
    """Return the columns of `X`, named x0, x1, … by default, and then any `y`."""
    if y is not None and len(X) != len(y):
        raise InvalidInputError(
            f"X has {len(X):,} rows but y has {len(y):,} values; send one value for each row."
        )
    if names is None:
        names = [f"x{index}" for index in range(len(X[0]) if len(X) else 0)]
    check_names(names if y is None else [*names, target])
    for position, row in enumerate(X):
        if len(row) != len(names):
            raise InvalidInputError(
                f"Row {position} of X has {len(row):,} values where {len(names):,} are expected; "
                "give every row one value for each feature."
            )
    columns = _number_columns(X, names) or [
        _column(name, [row[index] for row in X], row_at) for index, name in enumerate(names)
    ]
    return Cells((*columns, *([] if y is None else [_column(target, list(y), row_at)])))


def _number_columns(X: Sequence[Sequence[object]], names: Sequence[str]) -> list[RawColumn] | None:
    """Convert all of `X` in one step, or return None unless float64 holds every cell exactly."""
    if not len(X) or not cell_types(X) <= NUMBERS:
        return None
    try:
        matrix = as_matrix(X, "F")
    except OverflowError:
        return None
    if not matrix.size or not -(2**53) < matrix.min() <= matrix.max() < 2**53:
        return None
    columns = []
    for index, name in enumerate(names):
        values = pa.array(matrix[:, index])
        if all(type(row[index]) is int for row in X):
            values = values.cast(pa.int64())
        columns.append(RawColumn(name, values))
    return columns


def _column(name: str, values: list[Any], locate: Locate) -> RawColumn:
    column = RawColumn(name, pa.nulls(len(values)), locate=locate)
    try:
        return _filled(column, values)
    except (ValueError, OverflowError, RecursionError, TypeError, pa.ArrowException):
        row = next((row for row, value in enumerate(values) if not _is_storable(value)), 0)
        value = values[row]
        shown = quote(value) if isinstance(value, float | str) else "a value that cannot be kept"
        raise InvalidInputError(
            f"Column {quote(name)} has {shown} at {locate(row)}; send finite numbers, "
            "valid Unicode and little nesting, with null for a missing cell.",
            columns=[name],
            rows=[row],
        ) from None


def _filled(column: RawColumn, values: list[Any]) -> RawColumn:
    kinds = set(map(type, values)) - {NONE}
    if not kinds:
        return column
    if kinds == {str} or kinds == {bool}:
        return replace(column, values=pa.array(values, STRING if str in kinds else pa.bool_()))
    if kinds <= NUMBERS:
        try:
            numbers = pa.array(values, pa.float64() if float in kinds else pa.int64())
        except (OverflowError, pa.ArrowInvalid):  # Keep every digit of a very long integer.
            return replace(column, values=_as_text(values), origin="spelled")
        _require_finite(numbers)
        return replace(column, values=numbers)
    if kinds == {list} and _hold_numbers(values):
        return replace(column, values=_vectors(values))
    if kinds <= {list, dict}:
        first = next(row for row, value in enumerate(values) if value is not None)
        return replace(column, values=_as_text(values), origin="nested", odd_row=first)
    return replace(column, values=_as_text(values), origin="mixed", odd_row=_odd_row(values))


def _hold_numbers(lists: list[Any]) -> bool:
    return set(map(type, chain.from_iterable(filter(None, lists)))) <= {*NUMBERS, NONE}


def _vectors(lists: list[Any]) -> pa.Array:
    dtype = pa.large_list(pa.float64())
    try:
        vectors = pa.array(lists, dtype)
    except pa.ArrowInvalid:  # Arrow does not round long integers by itself.
        rounded = [row and [None if x is None else float(x) for x in row] for row in lists]
        vectors = pa.array(rounded, dtype)
    _require_finite(vectors.values)
    return vectors


def _require_finite(numbers: pa.Array) -> None:
    if pc.all(pc.is_finite(numbers)).as_py() is False:
        raise ValueError("not finite")


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def _as_text(values: list[Any]) -> pa.Array:
    return pa.array([None if value is None else _text(value) for value in values], STRING)


def _is_storable(value: object) -> bool:
    try:
        _text(value).encode()
        return not isinstance(value, list) or all(
            math.isfinite(item) for item in value if isinstance(item, int)
        )
    except (ValueError, OverflowError, RecursionError, TypeError):
        return False


def _odd_row(values: list[Any]) -> int:
    """Return the first row whose JSON type is not the most common one."""
    kinds = [float if type(value) is int else type(value) for value in values]
    usual = max((kind for kind in dict.fromkeys(kinds) if kind is not NONE), key=kinds.count)
    return next((row for row, kind in enumerate(kinds) if kind not in (usual, NONE)), 0)
