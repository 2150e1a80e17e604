"""Changing the types, the target or the task of a stored dataset."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.core.ingest.retyping import retype
from nearkin.core.table import edits
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError
from nearkin.operations.context import Context, Preconditions, find
from nearkin.operations.datasets.describe import current_warnings, describe
from nearkin.operations.datasets.edit import check_size
from nearkin.operations.datasets.write import roles_of, writing
from nearkin.operations.embedding import NO_EMBEDDING, embed_rows, with_embedding
from nearkin.schemas.base import Reply
from nearkin.schemas.datasets import RetypeRequest

# The rows are held as they were fetched, as Arrow columns, as typed and as cut into segments.
_COPIES = 4


class _Retyped(NamedTuple):
    rows: Segment
    warnings: list[ApiWarning]


def retype_dataset(
    context: Context, name: str, request: RetypeRequest, preconditions: Preconditions
) -> Reply:
    """Retype the stored cells. The rows keep their numbers, and must all fit in this server."""
    if not request.model_dump(exclude_defaults=True):
        raise InvalidInputError("Nothing is to change; send `target`, `task` or a type option.")
    known = _embed_ahead(context, name, request, preconditions)
    with writing(context, name, preconditions, "retype") as write:
        old = find(write.state.datasets, name, "dataset")
        with context.cache.reserve(_COPIES * old.table.widened_bytes, f"Retyping {name!r}"):
            rows, warnings = _retyped(context, old.table, request, known)
            schema = rows.schema
            table = edits.new_table(schema, rows.block, context.catalog.layout)
            parts = tuple(Segment(schema, rows.rows[part.rows], part.block) for part in table.local)
        changed = {c.name for c in set(old.table.schema.columns) - set(schema.columns)}
        kept = [w for w in current_warnings(old) if changed.isdisjoint(w.columns)]
        table = replace(table, segments=parts, next_row=old.table.next_row)
        dataset = write.create(
            name, table, tuple(dict.fromkeys((*warnings, *kept))), renumbers=False
        )
    return describe(context, dataset, known.warnings if known else [])


def _embed_ahead(
    context: Context, name: str, request: RetypeRequest, preconditions: Preconditions
) -> _Retyped | None:
    """Retype once without the write lock if texts need embedding, so that other writes go on."""
    if request.embedding in (None, NO_EMBEDDING) and not request.text:
        return None
    dataset = find(context.catalog.refresh().datasets, name, "dataset")
    preconditions.check(name, dataset.version)
    if not (request.embedding or dataset.table.schema.embedded):
        return None
    with context.cache.reserve(_COPIES * dataset.table.widened_bytes, f"Retyping {name!r}"):
        return _retyped(context, context.opened(dataset).table, request, None)


def _retyped(
    context: Context, table: Table, request: RetypeRequest, known: _Retyped | None
) -> _Retyped:
    rows, before = table.fetch(np.arange(table.n_rows)), table.schema
    schema, block, warnings = retype(before, rows.block, rows.rows, roles_of(request, None))
    if request.embedding is not None:
        schema = with_embedding(context, schema, request.embedding)
    elif before.embedded and (embedder := before.embedded[0].embedder):
        schema = schema.embedding_texts(embedder, before.embedded[0].width)
    check_size(context, 0, max(schema.width, len(schema.columns) - 1))
    source = known.rows if known else rows
    block, more = embed_rows(context, schema, block, known=(source.schema, source.block))
    return _Retyped(Segment(schema, rows.rows, block), warnings + more)
