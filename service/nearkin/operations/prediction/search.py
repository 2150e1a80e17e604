"""`/neighbors`: the stored rows that are nearest to some queries, with no prediction."""

import numpy as np

from nearkin.core.arrays import Ints
from nearkin.core.features.checks import query_warnings
from nearkin.core.model.fitted import FittedModel, Queries
from nearkin.core.model.fitting import fit
from nearkin.errors import InvalidInputError, quote
from nearkin.operations.context import Context
from nearkin.operations.datasets.selection import positions_of, rows_numbered, rows_with_ids
from nearkin.operations.embedding import embed_queries
from nearkin.operations.models.binding import bind
from nearkin.operations.models.shared_fit import with_shared_fit
from nearkin.operations.prediction.neighbors import (
    check_columns,
    check_room_to_list,
    list_neighbors,
)
from nearkin.schemas.base import Reply
from nearkin.schemas.neighbors import NeighborsRequest
from nearkin.store.records import Dataset

_OUTCOME = "nothing was searched"


def find_neighbors(context: Context, request: NeighborsRequest) -> Reply:
    """Find the stored rows that are nearest to each new row, or to each stored one."""
    context.leave_event_loop()
    binding = bind(context, request, needs_target=False)
    table, explains = binding.table, "explanation" in request.include
    columns = check_columns(table.schema, request.columns)
    n_queries = len(request.rows or request.ids or ())
    binding = with_shared_fit(context.part(0, 10, 9), binding)
    spec = binding.spec.with_k(table.n_rows) if binding.spec.k > table.n_rows else binding.spec
    context.check_reply_size(n_queries * spec.k * (5 + len(spec.features) * explains), "lower `k`")
    check_room_to_list(context, spec, n_queries, explains=explains)

    model = fit(table, spec, context)
    context.at(table).expect(n_queries * model.encoding.row_seconds)
    context.cache.require(8 * n_queries * model.encoding.width, "Encoding the queries")
    warnings = model.warnings + binding.warnings()
    if request.ids is None:
        block, more = embed_queries(context, table, spec.features, model.read(request.rows or []))
        queries, warnings = model.encode(block, context), warnings + more
    else:
        queries = _stored_rows(context, model, _row_numbers(binding.dataset, request.ids))
    if queries.problems:
        warnings += query_warnings(queries.problems.by_row, [queries.problems])
    voters = model.neighbors(queries, context, request.radius)
    reply = list_neighbors(context, model, voters, queries, columns, explains=explains)
    return reply | {"spec": binding.shown(), "warnings": warnings}


def _stored_rows(context: Context, model: FittedModel, numbers: Ints) -> Queries:
    table, (distinct, back) = model.table, np.unique(numbers, return_inverse=True)
    positions = positions_of(table, distinct, None, context.cache)
    n_bytes = 2 * len(numbers) * table.nbytes // table.n_rows
    context.cache.require(n_bytes, "Reading the rows of `ids`")
    return model.leave_out(table.fetch(positions).take(back), positions[back], context)


def _row_numbers(dataset: Dataset, ids: list[str | int]) -> Ints:
    if dataset.table.schema.id is not None:
        return rows_with_ids(dataset, list(map(str, ids)), _OUTCOME)
    for own in ids:
        if isinstance(own, str) or not 0 <= own < 2**63:
            raise InvalidInputError(
                f"`ids` has {quote(own)}, but {dataset.name!r} has no id column; send row numbers."
            )
    return rows_numbered(dataset, list(map(int, ids)), _OUTCOME)
