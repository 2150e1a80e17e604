"""Cells to rows under the schema of an existing dataset."""

from collections.abc import Sequence

import pyarrow as pa

from nearkin.core.ingest import levels, numeric, spelling
from nearkin.core.ingest.assembly import assemble
from nearkin.core.ingest.cells import STRING, Cells, RawColumn, first_present, one_array
from nearkin.core.ingest.ignored import read_ignored_as
from nearkin.core.ingest.names import match_names
from nearkin.core.ingest.targets import conform_target, labelled_rows
from nearkin.core.ingest.vectors import read_vectors
from nearkin.core.table.block import Block
from nearkin.core.table.schema import Column, Schema
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, listing, quote


def conform(cells: Cells, schema: Schema) -> tuple[Block, list[ApiWarning]]:
    """Type rows to append. Those without a target are left out; absent ignored columns are null."""
    required = [column.name for column in schema.columns if column.type != "ignore"]
    raws = _matched(cells, schema, required)
    raw_target = raws.pop(schema.target.name)
    target = conform_target(raw_target, schema.target.dtype, schema.task)
    rows, left_out = labelled_rows(raw_target, target)
    warnings = [*cells.warnings, *left_out, *target.warnings]
    labels = target.values.drop_null()
    typed = {schema.target.name: labels}
    for column in schema.columns:
        if (raw := raws.get(column.name)) is not None:
            typed[column.name] = _read(raw if rows is None else raw.take(rows), column, warnings)
        elif column.type == "ignore":
            typed[column.name] = pa.nulls(len(labels), column.dtype)
    return assemble(schema, len(labels), typed), warnings


def conform_queries(
    cells: Cells, schema: Schema, features: Sequence[str]
) -> tuple[Block, list[ApiWarning]]:
    """Type `features` for every row to predict, and pass the id column through if it is there.

    Categories and ids that do not fit their column's dtype come as strings. Ids may repeat or be
    missing.
    """
    raws = _matched(cells, schema, features)
    warnings = list(cells.warnings)
    typed = {}
    for name in features:
        column = schema.by_name[name]
        if column.type == "category":
            _refuse_nested(raws[name])
            typed[name] = levels.read_leniently(raws[name], column.dtype)
        else:
            typed[name] = _read(raws[name], column, warnings)
    if schema.id and (raw := raws.get(schema.id.name)) is not None:
        if raw.origin == "spelled" and schema.id.dtype == STRING:
            typed[schema.id.name] = one_array(spelling.trimmed(raw.values).cast(STRING))
        else:
            typed[schema.id.name] = levels.read_leniently(raw, schema.id.dtype)
    return assemble(schema, len(cells), typed), warnings


def _matched(cells: Cells, schema: Schema, required: Sequence[str]) -> dict[str, RawColumn]:
    """Return the columns of `cells` under the dataset's names for them."""
    if not len(cells):
        raise cells.refuse("The table has no rows; send at least one")
    matches = match_names(cells.names, schema.by_name)
    unknown = [raw.name for raw in cells.columns if raw.name not in matches]
    found = set(matches.values())
    absent = [name for name in required if name not in found]
    if unknown:
        lacking = f", and lack {listing(absent)}" if absent else ""
        raise cells.refuse(
            f"The rows have columns that the dataset does not, {listing(unknown)}{lacking}; "
            f"use only {listing(schema.by_name, limit=40)}"
        )
    if absent:
        raise InvalidInputError(
            f"The rows lack {listing(absent)}; send each of these columns, "
            "with an empty cell or null where a value is missing."
        )
    numbers = {*schema.spans, *([schema.target.name] if schema.task == "regression" else [])}
    cells = cells.with_spelling({given for given, name in matches.items() if name not in numbers})
    raws: dict[str, RawColumn] = {}
    for raw in cells.columns:
        if (other := raws.setdefault(matches[raw.name], raw)) is not raw:
            raise InvalidInputError(
                f"Both {quote(other.name)} and {quote(raw.name)} stand for the column "
                f"{quote(matches[raw.name])}; keep one."
            )
    return raws


def _read(raw: RawColumn, column: Column, warnings: list[ApiWarning]) -> pa.ChunkedArray:
    if column.type == "number":
        numbers = numeric.read_numbers(raw)
        warnings += numeric.rounding_warnings(raw, numbers)
        return numbers
    if column.type == "vector":
        return read_vectors(raw, column.width)[0]
    if column.type == "id":
        return levels.read_ids(raw, column.dtype)
    if column.type == "ignore":
        return read_ignored_as(raw, column.dtype)
    _refuse_nested(raw)
    return levels.read_text(raw) if column.type == "text" else levels.read_as(raw, column.dtype)


def _refuse_nested(raw: RawColumn) -> None:
    if not raw.is_empty and (raw.origin == "nested" or pa.types.is_nested(raw.values.type)):
        raise raw.refuse(first_present(raw.values), "but it takes one value a row; send a string")
