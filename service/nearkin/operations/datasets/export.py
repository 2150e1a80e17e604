"""A dataset's rows, as a page or as a file."""

from collections.abc import Generator, Iterator
from typing import Literal

import numpy as np
import pyarrow as pa

from nearkin.core.arrays import Ints
from nearkin.core.budget import Ledger
from nearkin.core.ingest import to_arrow, widen
from nearkin.core.table.schema import Column, Schema
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.formats import write_file
from nearkin.operations.context import Context
from nearkin.operations.datasets.selection import select_rows
from nearkin.schemas.base import Reply
from nearkin.schemas.datasets import RowsQuery
from nearkin.store.records import Dataset

DEFAULT_PAGE = 100
# A row of a page is two dicts, and each of its values is a Python object.
_ROW_BYTES, _VALUE_BYTES = 500, 80
# Converting values to Python holds the GIL, so a page is converted this many at a time.
_BATCH_VALUES = 2**18
_PIECE_BYTES, _SHARDED_PIECE_BYTES = 2**21, 2**23
# A download holds a piece as rows and as an Arrow table, and three copies of its text, which is
# up to three times as long.
_PIECES_HELD = 11


def page_rows(context: Context, dataset: Dataset, query: RowsQuery) -> Reply:
    table, selected = dataset.table, _selected(context, dataset, query)
    usual = max(DEFAULT_PAGE, len(query.row) + len(query.id))
    wanted = selected[query.offset :][: usual if query.limit is None else query.limit]
    per_row = sum(column.plain.width for column in table.schema.columns)
    remedy = "lower `limit`, or ask for a `format`"
    context.check_reply_size(len(wanted) * per_row, remedy)
    # Text is held as rows, as Python strings and as JSON.
    row_bytes = _ROW_BYTES + _VALUE_BYTES * per_row + 3 * table.widened_bytes // table.n_rows
    context.cache.require(len(wanted) * row_bytes, f"A page of {len(wanted):,} rows", remedy)
    rows, step = [], max(1, _BATCH_VALUES // per_row)
    for first in range(0, len(wanted), step):
        page = table.fetch(np.asarray(wanted[first : first + step]))
        values = to_arrow(table.schema, page.block).to_pylist()
        rows += [{"row": n, "values": v} for n, v in zip(page.rows.tolist(), values, strict=True)]
    return {"rows": rows, "total": len(selected), "warnings": []}


def export_rows(
    context: Context,
    dataset: Dataset,
    query: RowsQuery,
    format: Literal["csv", "parquet", "arrow"],
    ledger: Ledger,
) -> Generator[bytes, None, None]:
    """Return a file's pieces. Their memory is held in `ledger`, which must outlast the download."""
    table, wanted = dataset.table, _selected(context, dataset, query)[query.offset :][: query.limit]
    most = _SHARDED_PIECE_BYTES if table.executor else _PIECE_BYTES
    size = table.rows_within(min(most, context.cache.budget // 128))
    piece_bytes = table.widened_bytes * min(size, len(wanted)) // table.n_rows
    ledger.hold(
        _PIECES_HELD * piece_bytes + 8 * len(wanted) * (type(wanted) is not range), "The download"
    )
    # Read the shards before the reply starts, while a missing one can still be reported as an
    # error.
    schema = _widest(table)

    def pieces() -> Iterator[pa.Table]:
        if not len(wanted):
            yield to_arrow(schema, table.fetch(np.arange(1)).block).slice(0, 0)
        for first in range(0, len(wanted), size):
            yield to_arrow(schema, table.fetch(np.asarray(wanted[first : first + size])).block)

    return write_file(pieces(), format)


def _widest(table: Table) -> Schema:
    """Return the schema, with a column widened to float64 if any segment's values need that."""
    choices = zip(table.schema.columns, *table.map(_widened), strict=True)
    columns = (next((c for c in found if c != own), own) for own, *found in choices)
    return Schema(tuple(columns), table.schema.task)


def _widened(segment: Segment) -> tuple[Column, ...]:
    return widen(segment.schema, segment.block).columns


def _selected(context: Context, dataset: Dataset, query: RowsQuery) -> range | Ints:
    """Return the positions of all selected rows, before `offset` and `limit`."""
    positions = select_rows(context, dataset, query, "nothing was read")
    return range(dataset.table.n_rows) if positions is None else positions
