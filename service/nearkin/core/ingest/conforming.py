"""Typing cells to match the schema of an existing dataset."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from nearkin.core.arrays import Floats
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
    """Type rows to append. Rows without a target are dropped. Absent ignored columns are null."""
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
    """Read the `features` of a file's rows as queries, with the id column if it is there."""
    raws = _matched(cells, schema, features)
    names = [*features, *([schema.id.name] if schema.id and schema.id.name in raws else [])]
    block, warnings = read_queries(schema, {name: raws[name] for name in names}, len(cells))
    return block, [*cells.warnings, *warnings]


def read_queries(
    schema: Schema, raws: Mapping[str, RawColumn], n_rows: int, numbers: Floats | None = None
) -> tuple[Block, list[ApiWarning]]:
    """Type the cells of queries, whether they came in a file, as JSON or as tensors.

    Cells that already came as numbers need no typing, and can be passed as `numbers`, laid out like
    `Block.numbers`. Categories and ids that do not fit their column's dtype become strings. Ids
    may repeat or be missing.
    """
    typed, warnings = {}, list[ApiWarning]()
    for name, raw in raws.items():
        column = schema.by_name[name]
        if column.type == "id" and raw.origin == "spelled" and column.dtype == STRING:
            typed[name] = one_array(spelling.trimmed(raw.values).cast(STRING))
        elif column.type in ("category", "id"):
            if column.type == "category":
                _refuse_nested(raw)
            typed[name] = levels.read_leniently(raw, column.dtype)
        else:
            typed[name] = _read(raw, column, warnings)
    return assemble(schema, n_rows, typed, numbers), warnings


def _matched(cells: Cells, schema: Schema, required: Sequence[str]) -> dict[str, RawColumn]:
    """Return the columns of `cells`, keyed by the dataset's column names that they match."""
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
