"""`/neighbors`: the stored rows that are nearest to some queries, with no prediction."""

from nearkin.core.features.checks import query_warnings
from nearkin.core.model.fitting import fit
from nearkin.operations.context import Context
from nearkin.operations.embedding import embed_queries
from nearkin.operations.models.binding import bind
from nearkin.operations.models.shared_fit import with_shared_fit
from nearkin.operations.prediction.neighbors import (
    check_columns,
    check_room_to_list,
    list_neighbors,
)
from nearkin.operations.prediction.stored_rows import named_rows
from nearkin.schemas.base import Reply
from nearkin.schemas.neighbors import NeighborsRequest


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
    warnings = model.warnings
    if request.ids is None:
        block, more = embed_queries(context, table, spec.features, model.read(request.rows or []))
        queries, warnings = model.encode(block, context), warnings + more
    else:
        queries = named_rows(context, binding, model, request.ids, "nothing was searched")
    if queries.problems:
        warnings += query_warnings(queries.problems.by_row, [queries.problems])
    voters = model.neighbors(queries, context, request.radius)
    reply = list_neighbors(context, model, voters, queries, columns, explains=explains)
    return reply | {"spec": binding.shown(), "warnings": warnings}
