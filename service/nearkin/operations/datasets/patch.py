"""Changing some cells of stored rows."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from nearkin.core.arrays import Bools, Ints
from nearkin.core.ingest import cells_from_records, conform
from nearkin.core.ingest.names import match_names
from nearkin.core.table import edits
from nearkin.core.table.block import Block
from nearkin.core.table.levels import level_of
from nearkin.core.table.schema import Column, Schema
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, listing, quote
from nearkin.operations.context import Context, Preconditions, find
from nearkin.operations.datasets.describe import describe
from nearkin.operations.datasets.edit import new_class_warnings, replace_rows
from nearkin.operations.datasets.selection import rows_numbered, rows_with_ids
from nearkin.operations.datasets.write import writing
from nearkin.operations.embedding import embed_rows
from nearkin.schemas.base import Reply
from nearkin.schemas.datasets import PatchRowsRequest
from nearkin.store.records import Dataset

_OUTCOME = "nothing was changed"


class _Patch(NamedTuple):
    """The new `cells` of the row that has a `number`, an `id` or both."""

    number: int | None
    id: str | None
    cells: dict[str, Any]


def patch_rows(
    context: Context, name: str, request: PatchRowsRequest, preconditions: Preconditions
) -> Reply:
    known = find(context.catalog.refresh().datasets, name, "dataset")
    preconditions.check(name, known.version)
    known.table.open(context.work)
    schema = known.table.schema
    patches = [_read_patch(row, schema, f"`rows[{i}]`") for i, row in enumerate(request.rows)]
    # Type and embed before taking the write lock, so that other writes need not wait for that.
    block, kept, warnings = _typed(context, known.table, patches)
    with writing(context, name, preconditions, "patch") as write:
        dataset = find(write.state.datasets, name, "dataset")
        if fits := dataset.table.schema == schema:
            rows = _row_numbers(dataset, patches)
            order = np.argsort(rows)
            kept = {column: keeps[order] for column, keeps in kept.items()}
            dataset = replace_rows(write, dataset, rows[order], block.take(order), kept)
    if not fits:  # The dataset was replaced meanwhile.
        return patch_rows(context, name, request, preconditions)
    return describe(context, dataset, warnings)


def _read_patch(row: dict[str, Any], schema: Schema, place: str) -> _Patch:
    given, number = dict(row), None
    is_wrapped = isinstance(given.get("values"), dict) and given.keys() <= {"row", "id", "values"}
    if is_wrapped or "row" not in schema.by_name:
        number = given.pop("row", None)
    key = given.pop("id", None) if is_wrapped or "id" not in schema.by_name else None
    given = given["values"] if is_wrapped else given
    names = match_names(list(given), schema.by_name)
    if unknown := [name for name in given if name not in names]:
        raise InvalidInputError(
            f"{place} has {listing(unknown)}, which the dataset does not; use only "
            f"{listing(schema.by_name, limit=40)}.",
            columns=unknown,
        )
    cells = {names[name]: cell for name, cell in given.items()}
    if len(cells) < len(given):
        raise InvalidInputError(f"{place} names a column twice; keep one spelling.")
    if schema.id is not None and (own := cells.pop(schema.id.name, None)) is not None:
        if key is not None and level_of(key) != level_of(own):
            raise InvalidInputError(
                f"{place} has the `id` {quote(key)}, but {quote(own)} in {quote(schema.id.name)}; "
                "an id cannot be changed, so send one of the two."
            )
        key = own
    if number is not None and (type(number) is not int or not 0 <= number < 2**63):
        raise InvalidInputError(f"{place} has the `row` {quote(number)}; send a row number.")
    if (number is None and key is None) or not cells:
        how = f"{quote(schema.id.name)} or `row`" if schema.id else "`row`"
        raise InvalidInputError(f"{place} must name its row by {how}, and have a cell to change.")
    return _Patch(number, level_of(key), cells)


def _typed(
    context: Context, table: Table, patches: list[_Patch]
) -> tuple[Block, dict[str, Bools], list[ApiWarning]]:
    """Return a row for each patch, and for each column the rows that have no new cell in it."""
    schema, warnings, n_rows = table.schema, [], len(patches)
    context.cache.require(n_rows * (24 * schema.width + 40 * len(schema.columns)), "The new cells")
    cells = cells_from_records([patch.cells for patch in patches], lambda i: f"`rows[{i}]`")
    kept = dict.fromkeys(schema.by_name, np.ones(n_rows, np.bool_))
    numbers, template = np.zeros((n_rows, schema.width)), schema.plain.columns
    others = {
        c.name: pa.nulls(n_rows, c.dtype) for c in template if c.name not in schema.plain.spans
    }
    for raw in cells.columns:
        kept[raw.name] = np.array([raw.name not in patch.cells for patch in patches])
        sent, alone = np.flatnonzero(~kept[raw.name]), _alone(schema, schema.by_name[raw.name])
        own_cells = replace(cells, columns=(raw.take(sent),), reread=None)
        own, more = conform(own_cells, alone.plain, table.has_level)
        edits.check_sizes(alone.plain, own)
        own, embedding = embed_rows(context, alone, own)
        warnings += more + embedding + (new_class_warnings(table, own) if alone.target_name else [])
        if raw.name in schema.spans:
            numbers[sent, schema.spans[raw.name]] = own.numbers
        if raw.name in others:
            others[raw.name] = own.others[raw.name].take(np.cumsum(~kept[raw.name]).clip(1) - 1)
    return Block(numbers, others), kept, warnings


def _alone(schema: Schema, column: Column) -> Schema:
    return Schema((column,), schema.task if column.type == "target" else "none", schema.markers)


def _row_numbers(dataset: Dataset, patches: list[_Patch]) -> Ints:
    rows = np.full(len(patches), -1)
    numbers = {i: patch.number for i, patch in enumerate(patches) if patch.number is not None}
    ids = {i: patch.id for i, patch in enumerate(patches) if patch.id is not None}
    rows[list(ids)] = rows_with_ids(dataset, list(ids.values()), _OUTCOME)
    for i in ids.keys() & numbers.keys():
        if rows[i] != numbers[i]:
            raise InvalidInputError(
                f"`rows[{i}]` has the `row` {numbers[i]}, but its id is that of row {rows[i]}; an "
                "id cannot be changed, so send one of the two."
            )
    rows[list(numbers)] = rows_numbered(dataset, list(numbers.values()), _OUTCOME)
    distinct, counts = np.unique(rows, return_counts=True)
    if counts.max() > 1:
        raise InvalidInputError(f"Row {distinct[counts.argmax()]} is named twice; send it once.")
    return rows
