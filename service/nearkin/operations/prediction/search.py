"""`/neighbors`: the stored rows that are nearest to some queries, with no prediction."""

from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.features.checks import query_warnings
from nearkin.core.ingest.json_queries import queries_from_json
from nearkin.core.neighbors.cost import search_seconds
from nearkin.core.neighbors.result import TIE_TOLERANCE, Neighbors
from nearkin.core.predict.voting import LeftOut, NeighborVotes, in_pieces
from nearkin.core.table.filters import RowFilter
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, quote
from nearkin.operations.context import Context
from nearkin.operations.datasets.selection import positions_of, rows_numbered, rows_with_ids
from nearkin.operations.embedding import embed_queries
from nearkin.operations.models.fit import Fitted, fit
from nearkin.operations.models.learning import learning_warnings, with_learned_metric
from nearkin.operations.models.spec import Model, resolve_model
from nearkin.operations.models.where import Where, resolve_where
from nearkin.operations.prediction.neighbors import (
    check_columns,
    check_room_to_list,
    empty_voters,
    list_neighbors,
)
from nearkin.schemas.base import Reply
from nearkin.schemas.neighbors import NeighborsRequest
from nearkin.store.records import Dataset

_OUTCOME = "nothing was searched"


class _Queries(NamedTuple):
    """For stored rows, `own` has what `NeighborVotes` leaves out."""

    points: Floats
    where: RowFilter | None
    warnings: list[ApiWarning]
    own: LeftOut | None = None


def find_neighbors(context: Context, request: NeighborsRequest) -> Reply:
    """Find the stored rows that are nearest to each new row, or to each stored one."""
    context.leave_event_loop()
    model = resolve_model(context, request, needs_target=False)
    table, explains = model.dataset.table, "explanation" in request.include
    where = resolve_where(context, table, request.where)
    columns = check_columns(table.schema, request.columns)
    model = with_learned_metric(context.part(0, 10, 9), model)
    spec, n_queries = model.spec(), len(request.rows or request.ids or ())
    model = model.vary(k=table.n_rows) if model.fields.k > table.n_rows else model
    k, weighting = model.fields.k, model.fields.weighting
    context.check_reply_size(n_queries * k * (5 + len(model.features) * explains), "lower `k`")
    check_room_to_list(context, model, n_queries, explains=explains)

    fitted = fit(context, table, model)
    width = fitted.encoding.width
    seconds = search_seconds(n_queries, table.n_rows, width, model.metric_spec, k)
    context.at(table).expect(seconds + n_queries * fitted.encoding.row_seconds)
    context.cache.require(8 * n_queries * width, "Encoding the queries")
    if request.ids is None:
        queries = _new_rows(context, model, fitted, where, request.rows or [])
    else:
        queries = _stored_rows(context, model, fitted, where, request.ids)
    voters, config = empty_voters(n_queries, k), model.vote_config(table, table.task)

    def visit(rows: Ints, neighbors: Neighbors) -> None:
        own = queries.own.pick(rows) if queries.own else None
        votes = NeighborVotes(_within(neighbors, request.radius), config, own)
        for every, part in zip(voters, votes.count(k, weighting, True)[1], strict=True):
            every[rows] = part

    n_found = min(k + bool(queries.own), table.n_rows)
    fitted.index.search(queries.points, n_found, context.work, in_pieces(visit), queries.where)
    explained = queries.points if explains else None
    reply = list_neighbors(context, table, fitted, voters, explained, columns)
    warnings = fitted.warnings + learning_warnings(model) + queries.warnings
    return reply | {"spec": spec, "warnings": warnings}


def _new_rows(
    context: Context, model: Model, fitted: Fitted, where: Where | None, rows: list[object]
) -> _Queries:
    table = model.dataset.table
    block = queries_from_json(rows, table.schema.plain, model.inputs, "rows", table.has_level)
    block, warnings = embed_queries(context, table, model.features, block)
    points = fitted.encoding.transform(block, context.cache)
    if problems := fitted.query_check.problems(block, points):
        warnings += query_warnings(problems.by_row, [problems])
    return _Queries(points, where.for_queries(block, table.schema) if where else None, warnings)


def _stored_rows(
    context: Context, model: Model, fitted: Fitted, where: Where | None, ids: list[str | int]
) -> _Queries:
    table = model.dataset.table
    distinct, back = np.unique(_row_numbers(model.dataset, ids), return_inverse=True)
    positions = positions_of(table, distinct, None, context.cache)
    context.cache.require(2 * len(ids) * table.nbytes // table.n_rows, "Reading the rows of `ids`")
    rows, positions = table.fetch(positions).take(back), positions[back]
    row_filter = where.for_stored(rows) if where else None
    if row_filter is not None:
        positions[~row_filter.matches_itself(rows, context.cache)] = -1
    points = fitted.encoding.transform_stored(rows, context.cache)
    own = LeftOut(positions, rows.targets(table.task), fitted.weights_of(rows, context.cache))
    return _Queries(points, row_filter, [], own)


def _row_numbers(dataset: Dataset, ids: list[str | int]) -> Ints:
    if dataset.table.schema.id is not None:
        return rows_with_ids(dataset, list(map(str, ids)), _OUTCOME)
    for own in ids:
        if isinstance(own, str) or not 0 <= own < 2**63:
            raise InvalidInputError(
                f"`ids` has {quote(own)}, but {dataset.name!r} has no id column; send row numbers."
            )
    return rows_numbered(dataset, list(map(int, ids)), _OUTCOME)


def _within(neighbors: Neighbors, radius: float | None) -> Neighbors:
    if radius is None:
        return neighbors
    before = np.append(0, np.cumsum(neighbors.distances <= radius * (1 + TIE_TOLERANCE)))
    return neighbors._replace(
        stops=neighbors.starts + before[neighbors.stops] - before[neighbors.starts]
    )
