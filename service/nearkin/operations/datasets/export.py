"""A dataset's rows, as a page or as a file."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pyarrow as pa

from nearkin.core.ingest import to_arrow, widen
from nearkin.core.table.schema import Column, Schema
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.formats import write_file
from nearkin.operations.context import Context
from nearkin.schemas.base import Reply
from nearkin.schemas.datasets import RowsQuery

DEFAULT_PAGE = 100


def page_rows(context: Context, table: Table, query: RowsQuery) -> Reply:
    start, stop = _range(table, query.offset, DEFAULT_PAGE if query.limit is None else query.limit)
    per_row = sum(column.plain.width for column in table.schema.columns)
    context.check_reply_size((stop - start) * per_row, "lower `limit`, or ask for a `format`")
    rows = []
    if start < stop:
        page = table.fetch(np.arange(start, stop))
        values = to_arrow(table.schema, page.block).to_pylist()
        rows = [{"row": n, "values": v} for n, v in zip(page.rows.tolist(), values, strict=True)]
    return {"rows": rows, "total": table.n_rows, "warnings": []}


def export_rows(
    context: Context, table: Table, query: RowsQuery, format: Literal["csv", "parquet", "arrow"]
) -> Iterator[bytes]:
    start, stop = _range(table, query.offset, table.n_rows if query.limit is None else query.limit)
    size = table.rows_within(context.piece_bytes)
    # Read the shards before the reply starts, while a missing one can still be reported as an
    # error.
    schema = _widest(table)

    def pieces() -> Iterator[pa.Table]:
        if start == stop:
            yield to_arrow(schema, table.fetch(np.arange(1)).block).slice(0, 0)
        for first in range(start, stop, size):
            yield to_arrow(schema, table.fetch(np.arange(first, min(first + size, stop))).block)

    return write_file(pieces(), format)


def _widest(table: Table) -> Schema:
    """Return the schema, with a column widened to float64 if any segment's values need that."""
    choices = zip(table.schema.columns, *table.map(_widened), strict=True)
    columns = (next((c for c in found if c != own), own) for own, *found in choices)
    return Schema(tuple(columns), table.schema.task)


def _widened(segment: Segment) -> tuple[Column, ...]:
    return widen(segment.schema, segment.block).columns


def _range(table: Table, offset: int, limit: int) -> tuple[int, int]:
    return min(offset, table.n_rows), min(offset + limit, table.n_rows)
