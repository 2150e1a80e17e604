"""Queries sent as JSON rows. Each value must have the JSON type that its column takes."""

from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from nearkin.core.ingest.batches import as_matrix, cell_types
from nearkin.core.ingest.cells import RawColumn
from nearkin.core.ingest.conforming import read_queries
from nearkin.core.ingest.matching import HasLevel, no_levels
from nearkin.core.table.block import Block
from nearkin.core.table.levels import level_of
from nearkin.core.table.schema import Column, Schema
from nearkin.errors import InvalidInputError, listing, quote

_NULL = type(None)
_NUMBERS = {int, float, _NULL}
_ALLOWED: dict[str, tuple[set[type], str]] = {
    "number": ({*_NUMBERS, str}, "a number"),
    "category": ({*_NUMBERS, str, bool}, "a string, a number or a boolean"),
    "text": ({str, _NULL}, "a string"),
    "date": ({*_NUMBERS, str}, 'a string such as "2020-12-31"'),
}


def queries_from_json(
    rows: Sequence[Any],
    schema: Schema,
    names: tuple[str, ...],
    field: str = "rows",
    has_level: HasLevel = no_levels,
) -> Block:
    """Read rows that are objects by column name, or arrays in the order of `names`."""
    if (
        names == schema.numeric_names
        and not schema.markers
        and all(type(row) is list and len(row) == schema.width for row in rows)
        and len(names) in (1, schema.width)
        and cell_types(rows) <= _NUMBERS
    ):
        return Block(as_matrix(rows), {})
    ordered = [in_order(row, names, schema, f"{field}[{i}]") for i, row in enumerate(rows)]
    numbers, raws = np.full((len(rows), schema.width), np.nan), {}
    for j, column in enumerate(map(schema.by_name.__getitem__, names)):
        cells = list(map(itemgetter(j), ordered))
        if column.type == "vector":
            numbers[:, schema.spans[column.name]] = as_matrix(_vectors(cells, column, field))
            continue
        kinds, expected = _ALLOWED.get(column.type, _ALLOWED["category"])
        if not (sent := set(map(type, cells))) <= kinds:
            row = next(i for i, cell in enumerate(cells) if type(cell) not in kinds)
            raise _wrong_cell(field, row, column, cells[row], expected)
        if column.type == "number" and str not in sent:
            numbers[:, schema.spans[column.name].start] = np.array(cells, np.float64)
        else:
            raws[column.name] = raw_levels(column.name, cells)
    try:
        return read_queries(schema, raws, len(rows), numbers, has_level)[0]
    except InvalidInputError as error:
        columns, at = error.about["columns"], error.about["rows"]
        if not at or (column := schema.by_name[columns[0]]).type != "number":
            raise
        cell = raws[column.name].values[at[0]].as_py()
        raise _wrong_cell(field, at[0], column, cell, "a number") from None


def raw_levels(name: str, cells: Iterable[object]) -> RawColumn:
    """Return Python values of any mix of types as a column of strings."""
    return RawColumn(name, pa.array(list(map(level_of, cells)), pa.large_string()))


def in_order(row: object, names: Sequence[str], schema: Schema, place: str) -> list[object]:
    """Return a row's cells in the order of `names`. An error calls the row `place`."""
    if isinstance(row, dict):
        try:
            return [row[name] for name in names]
        except KeyError:
            absent = listing(name for name in names if name not in row)
            if unknown := [name for name in row if name not in schema.by_name]:
                absent += f", and has {listing(unknown)}, which the dataset does not"
            raise InvalidInputError(
                f"`{place}` lacks {absent}; give every feature, with null for a missing value."
            ) from None
    if not isinstance(row, list):
        raise InvalidInputError(
            f"`{place}` is {quote(row)}, but a row is an object or an array; for one row, send "
            "an array that holds it."
        )
    is_one_vector = len(names) == 1 and schema.by_name[names[0]].type == "vector"
    if is_one_vector and (len(row) != 1 or type(row[0]) in (int, float)):
        return [row]  # The row is the vector itself.
    if len(row) == len(names):
        return row
    if row and all(f"x{j}" in schema.by_name for j in range(len(row))):
        # Columns without names are known by their position, also if some of them are ignored.
        cells = {f"x{j}": cell for j, cell in enumerate(row)}
        ignored = {column.name for column in schema.columns if column.type == "ignore"}
        if cells.keys() - ignored == set(names):
            return [cells[name] for name in names]
    raise InvalidInputError(
        f"`{place}` has {len(row)} values but there are {len(names)} features; give one for each "
        f"of {listing(names)}."
    )


def _vectors(cells: list[Any], column: Column, field: str) -> list[list[float | None]]:
    for row, cell in enumerate(cells):
        if cell is not None and not (
            type(cell) is list and len(cell) == column.width and set(map(type, cell)) <= _NUMBERS
        ):
            raise _wrong_cell(field, row, column, cell, f"an array of {column.width} numbers")
    return [[None] * column.width if cell is None else cell for cell in cells]


def _wrong_cell(field: str, row: int, column: Column, cell: Any, expected: str) -> Exception:
    came = f"an array of {len(cell)} values" if isinstance(cell, list) else quote(cell)
    return InvalidInputError(
        f"`{field}[{row}]` has {came} for {quote(column.name)}, which is a {column.type} column; "
        f"send {expected}, or null if it is missing.",
        columns=[column.name],
        rows=[row],
    )
