"""Changing the types, the target or the task of a stored dataset."""

from dataclasses import replace

import numpy as np

from nearkin.core.ingest.retyping import retype
from nearkin.core.table import edits
from nearkin.core.table.segment import Segment
from nearkin.errors import InvalidInputError, quote
from nearkin.operations.context import Context, find
from nearkin.operations.datasets.describe import describe
from nearkin.operations.datasets.edit import check_size
from nearkin.operations.datasets.write import Preconditions, roles_of, writing
from nearkin.schemas.base import Reply
from nearkin.schemas.datasets import RetypeRequest

# The rows are held as they were fetched, as Arrow columns, as typed and as cut into segments.
_COPIES = 4


def retype_dataset(
    context: Context, name: str, request: RetypeRequest, preconditions: Preconditions
) -> Reply:
    """Retype the stored cells. The rows keep their numbers, and must all fit in this server."""
    if not request.model_dump(exclude_defaults=True):
        raise InvalidInputError("Nothing is to change; send `target`, `task` or a type option.")
    with writing(context, name, preconditions, edits_rows=True) as write:
        old = find(write.state.datasets, name, "dataset")
        before = old.table.schema
        with context.cache.reserve(_COPIES * old.table.nbytes, f"Retyping {name!r}"):
            rows = old.table.fetch(np.arange(old.table.n_rows))
            schema, block, warnings = retype(before, rows.block, rows.rows, roles_of(request, None))
            check_size(context, 0, max(schema.width, len(schema.columns) - 1))
            table = edits.new_table(schema, block, context.catalog.layout)
            parts = tuple(Segment(schema, rows.rows[part.rows], part.block) for part in table.local)
        changed = [quote(column.name) for column in set(before.columns) - set(schema.columns)]
        kept = [w for w in old.warnings if not any(column in w.message for column in changed)]
        table = replace(table, segments=parts, next_row=old.table.next_row)
        dataset = write.create(name, table, tuple(dict.fromkeys((*warnings, *kept))))
    return describe(context, dataset)
