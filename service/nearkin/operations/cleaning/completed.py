"""The table that `/fill` has completed, as a file or as a new dataset."""

import numpy as np
import pyarrow as pa

from nearkin.core.cleaning.gaps import completed
from nearkin.core.ingest import cells_from_records, to_arrow
from nearkin.core.ingest.identifiers import used_by
from nearkin.core.table.block import Block
from nearkin.core.table.edits import new_table
from nearkin.core.table.table import Table
from nearkin.errors import ConflictError, ForbiddenError, InvalidInputError
from nearkin.operations.cleaning.fill import Filling
from nearkin.operations.context import Context, Preconditions
from nearkin.operations.datasets.write import refuse_taken, require_free_name, writing
from nearkin.schemas.base import Reply
from nearkin.schemas.cleaning import FillRequest
from nearkin.store.records import Dataset

# As rows, as completed rows, as an Arrow table, and twice as a file's longer text.
_COPIES = 9


def completed_table(context: Context, table: Table, filling: Filling) -> pa.Table:
    """Sent rows keep the columns and the spellings that they came with."""
    if filling.records is None:
        return to_arrow(table.schema, _completed_rows(context, table, filling))
    records = [dict(record) for record in filling.records]
    for name, positions, values in filling.fills:
        for position, value in zip(positions.tolist(), values.to_pylist(), strict=True):
            records[position][name] = value
    return pa.table({raw.name: raw.values for raw in cells_from_records(records).columns})


def _completed_rows(context: Context, table: Table, filling: Filling) -> Block:
    context.cache.require(_COPIES * table.widened_bytes, "The completed table", "ask for JSON")
    return completed(table.fetch(np.arange(table.n_rows)), filling.fills).block


def check_into(context: Context, request: FillRequest) -> None:
    """Refuse a dataset that cannot be written, before the work is done."""
    if request.into is None:
        return
    if not context.caller.may_write:
        raise ForbiddenError("`into` writes a dataset, but the key is for reading only.")
    if request.rows is not None:
        raise InvalidInputError(
            "`into` copies the stored rows, but `rows` came too; upload those as a dataset first, "
            "or ask for a file with `Accept`."
        )
    require_free_name(context, request.into)


def store_completed(context: Context, source: Dataset, name: str, filling: Filling) -> Reply:
    schema = source.table.schema
    table = new_table(
        schema, _completed_rows(context, source.table, filling), context.catalog.layout
    )
    with writing(context, name, Preconditions(), "upload") as write:
        refuse_taken(write.state.datasets.get(name))
        if (
            newest := write.state.datasets.get(source.name)
        ) is None or newest.purged != source.purged:
            raise ConflictError(
                f"Rows of {source.name!r} were erased meanwhile, so no copy was written; try again."
            )
        created = write.create(name, table, tuple(used_by(schema.feature_names, source.warnings)))
    return {"name": name, "version": created.version}
