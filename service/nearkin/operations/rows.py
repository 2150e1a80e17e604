"""A dataset's rows, as a page or as a file."""

from collections.abc import Iterator
from functools import reduce
from typing import Literal

import pyarrow as pa

from nearkin.core.ingest import to_arrow, widen
from nearkin.core.table.table import Table
from nearkin.formats import write_file
from nearkin.operations.context import Context
from nearkin.schemas.base import Reply
from nearkin.schemas.datasets import RowsQuery

DEFAULT_PAGE = 100
_PIECE_BYTES = 2**25


def page_rows(context: Context, table: Table, query: RowsQuery) -> Reply:
    start, stop = _range(table, query.offset, DEFAULT_PAGE if query.limit is None else query.limit)
    per_row = table.schema.width + len(table.schema.columns) - len(table.schema.spans)
    context.check_reply_size((stop - start) * per_row, "lower `limit`, or ask for a `format`")
    rows = []
    if start < stop:
        page = table.slice(start, stop)
        values = to_arrow(table.schema, page.block).to_pylist()
        rows = [{"row": n, "values": v} for n, v in zip(page.rows.tolist(), values, strict=True)]
    return {"rows": rows, "total": table.n_rows, "warnings": []}


def export_rows(
    table: Table, query: RowsQuery, format: Literal["csv", "parquet", "arrow"]
) -> Iterator[bytes]:
    start, stop = _range(table, query.offset, table.n_rows if query.limit is None else query.limit)
    size = max(1, _PIECE_BYTES * table.n_rows // table.nbytes)

    def pieces() -> Iterator[pa.Table]:
        schema = reduce(widen, (segment.block for segment in table.segments), table.schema)
        if start == stop:
            yield to_arrow(schema, table.slice(0, 1).block).slice(0, 0)
        for first in range(start, stop, size):
            yield to_arrow(schema, table.slice(first, min(first + size, stop)).block)

    return write_file(pieces(), format)


def _range(table: Table, offset: int, limit: int) -> tuple[int, int]:
    return min(offset, table.n_rows), min(offset + limit, table.n_rows)
