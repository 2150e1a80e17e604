"""The rows that a request sends, and those that its reply lists."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pyarrow as pa

from nearkin.core.arrays import Ints
from nearkin.core.cleaning.cells import kind_of
from nearkin.core.ingest.json_queries import in_order, queries_from_json
from nearkin.core.table.block import Block
from nearkin.core.table.edits import check_sizes
from nearkin.core.table.schema import FEATURE_TYPES, ColumnType, Schema
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.errors import InvalidInputError, listing, quote
from nearkin.operations.context import Context
from nearkin.operations.embedding import embed_rows
from nearkin.operations.prediction.neighbors import check_columns
from nearkin.schemas.base import Reply

_BYTES_PER_SENT_CELL = 150


def chosen_columns(schema: Schema, asked: list[str] | None, kinds: Collection[str]) -> list[str]:
    """Return the columns that were `asked` for, or else all that are of these `kinds`."""
    usable = [name for name in schema.by_name if kind_of(schema, name) in kinds]
    wanted = f"columns of the types {listing(kinds)}"
    if not usable:
        raise InvalidInputError(f"This needs {wanted}, and the dataset has none; retype some.")
    if refused := [name for name in check_columns(schema, asked) if name not in usable]:
        raise InvalidInputError(
            f"`columns` has {listing(refused)}, but takes only {wanted}; choose from "
            f"{listing(usable, limit=40)}.",
            columns=refused,
        )
    return list(dict.fromkeys(asked or usable))


def as_records(schema: Schema, rows: Sequence[Any]) -> list[Reply]:
    """Return sent rows as objects by column name."""
    records, names = [], schema.feature_names
    for i, row in enumerate(rows):
        if not isinstance(row, dict):
            row = dict(zip(names, in_order(row, names, schema.plain, f"rows[{i}]"), strict=True))
        if unknown := [name for name in row if name not in schema.by_name]:
            raise InvalidInputError(
                f"`rows[{i}]` has {quote(unknown[0])}, which the dataset does not; its columns "
                f"are {listing(schema.by_name, limit=40)}.",
                rows=[i],
            )
        records.append(row)
    return records


def read_records(context: Context, table: Table, records: Sequence[Reply]) -> Segment:
    """Type sent rows, with the target as an ordinary column. Ids and ignored cells stay empty."""
    own, n_rows = table.schema, len(records)
    context.cache.require(_BYTES_PER_SENT_CELL * n_rows * len(own.columns), "Reading `rows`")
    columns = (replace(c.plain, type=cast(ColumnType, kind_of(own, c.name))) for c in own.columns)
    schema = Schema(tuple(columns), "none", own.markers)
    names = tuple(column.name for column in schema.columns if column.type in FEATURE_TYPES)
    whole = [dict.fromkeys(names) | record for record in records]
    block = queries_from_json(whole, schema, names, "rows", table.has_level)
    check_sizes(schema, block)
    empty = {name: pa.nulls(n_rows, schema.by_name[name].dtype) for name in schema.other_names}
    return Segment(schema, np.arange(n_rows), Block(block.numbers, empty | dict(block.others)))


def with_vectors(context: Context, table: Table, sent: Segment) -> Segment:
    """Embed the texts of sent rows as the table's are."""
    embedded = {column.name: column for column in table.schema.embedded}
    columns = tuple(embedded.get(column.name, column) for column in sent.schema.columns)
    schema = replace(sent.schema, columns=columns)
    return Segment(schema, sent.rows, embed_rows(context, schema, sent.block)[0])


def row_entries(table: Table, positions: Ints) -> list[Reply]:
    """Return the number and any id of the rows at `positions`, which may be in any order."""
    if not len(positions):
        return []
    distinct, back = np.unique(positions, return_inverse=True)
    rows, _, ids = table.row_metadata(distinct)
    if ids is None or ids.null_count:  # Those of sent rows are not read.
        return [{"row": row} for row in rows[back].tolist()]
    pairs = zip(rows[back].tolist(), ids.take(back).to_pylist(), strict=True)
    return [{"row": row, "id": key} for row, key in pairs]
