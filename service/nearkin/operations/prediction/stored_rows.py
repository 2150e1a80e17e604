"""Stored rows as queries."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from nearkin.core.arrays import Ints
from nearkin.core.model.fitted import FittedModel, Queries
from nearkin.core.predict.voting import LeftOut
from nearkin.core.table import edits
from nearkin.core.table.precision import widened
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.core.table.views import under_schema
from nearkin.errors import InvalidInputError, quote
from nearkin.operations.context import Context
from nearkin.operations.datasets.selection import positions_of, rows_numbered, rows_with_ids
from nearkin.operations.models.binding import Binding
from nearkin.operations.validation.test_dataset import as_queries
from nearkin.store.records import Dataset


def named_rows(
    context: Context, binding: Binding, model: FittedModel, ids: list[str | int], outcome: str
) -> Queries:
    """Return the rows that `ids` name. One that votes is left out of its own vote.

    They are of the newest version, also for a pinned model, unless the request names a version.
    """
    source = context.opened(context.snapshot.datasets.get(binding.dataset.name, binding.dataset))
    rows = fetch_rows(context, source.table, _row_numbers(source, ids, outcome))
    queries = new_queries(context, binding, model, source, rows)
    voting = _voting_numbers(binding, source, rows)
    if not len(known := np.flatnonzero(voting >= 0)):
        return queries
    distinct, back = np.unique(voting[known], return_inverse=True)
    positions = positions_of(model.table, distinct, None, context.cache)
    own = model.leave_out(model.table.fetch(positions).take(back), positions[back], context)
    assert own.own is not None
    points, n_rows = queries.points.copy(), len(rows)
    left_out = LeftOut(np.full(n_rows, -1), np.zeros(n_rows), np.ones(n_rows))
    for every, some in zip((points, *left_out), (own.points, *own.own), strict=True):
        every[known] = some
    return queries._replace(points=points, own=left_out)


def fetch_rows(context: Context, table: Table, numbers: Ints) -> Segment:
    """Return the rows with some numbers, which may repeat and be in any order."""
    context.cache.require(3 * len(numbers) * table.nbytes // table.n_rows, "Reading stored rows")
    distinct, back = np.unique(numbers, return_inverse=True)
    return table.fetch(positions_of(table, distinct, None, context.cache)).take(back)


def new_queries(
    context: Context, binding: Binding, model: FittedModel, source: Dataset, rows: Segment
) -> Queries:
    """Return some `rows` of any version of a model's dataset as they would be if they were sent."""
    context.at(model.table).expect(len(rows) * model.encoding.row_seconds)
    context.cache.require(8 * len(rows) * model.encoding.width, "Encoding the queries")
    if source.table.schema == binding.dataset.table.schema:
        block = under_schema(rows, model.table.schema).block
    else:
        block = as_queries(context, model.table, source, rows.block, model.spec.features, context)
    block = replace(block, numbers=widened(block.numbers))
    return model.encode(block, context, model.where.for_stored(rows) if model.where else None)


def _voting_numbers(binding: Binding, source: Dataset, rows: Segment) -> Ints:
    """Return each row's number among the voting rows, or −1."""
    table, key = binding.table, rows.schema.id
    if key is not None and table.schema.id is not None:
        name, keys = table.schema.id.name, rows.column(key.name).cast(pa.large_string())
    elif source.created == binding.dataset.created:
        name, keys = None, pa.array(rows.rows)
    else:
        raise InvalidInputError(
            f"The model is pinned to another upload of {source.name!r}, and without an id column "
            "it cannot tell which of these rows it has seen; send them under `rows`."
        )
    coded = keys.dictionary_encode()
    return np.asarray(edits.find_rows(table, name, coded.dictionary)[coded.indices.to_numpy()])


def _row_numbers(dataset: Dataset, ids: list[str | int], outcome: str) -> Ints:
    if dataset.table.schema.id is not None:
        return rows_with_ids(dataset, list(map(str, ids)), outcome)
    for own in ids:
        if isinstance(own, str) or not 0 <= own < 2**63:
            raise InvalidInputError(
                f"`ids` has {quote(own)}, but {dataset.name!r} has no id column; send row numbers."
            )
    return rows_numbered(dataset, list(map(int, ids)), outcome)
