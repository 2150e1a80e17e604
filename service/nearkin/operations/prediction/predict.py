"""`/predict`: the class or the number that a row's neighbors vote for.

A request goes through five steps: resolve and fit in `prepare`, then search, vote and reply in
`answer`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import orjson

from nearkin.core.arrays import Floats, Ints
from nearkin.core.features.checks import QueryProblems, query_warnings
from nearkin.core.ingest.json_queries import queries_from_json
from nearkin.core.neighbors.cost import search_seconds
from nearkin.core.neighbors.result import Neighbors
from nearkin.core.predict import fused
from nearkin.core.predict.abstention import Limits, abstains
from nearkin.core.predict.decisions import DecisionRule, decide, likeliest
from nearkin.core.predict.predictions import Output, Predictions
from nearkin.core.predict.scores import ClassScores
from nearkin.core.predict.spread import SPREAD_NEIGHBORS, spread
from nearkin.core.predict.voting import NeighborVotes, VoteConfig, Voters, in_pieces
from nearkin.core.table.block import Block
from nearkin.core.table.filters import RowFilter
from nearkin.core.table.schema import Task
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError
from nearkin.operations.context import TINY_SECONDS, Context
from nearkin.operations.drift import Tally
from nearkin.operations.embedding import embed_queries
from nearkin.operations.models.fit import Fitted, check_k, fit
from nearkin.operations.models.learning import learning_warnings, with_learned_metric
from nearkin.operations.models.snapshot import fields_of
from nearkin.operations.models.spec import Model, resolve_model, resolve_rule
from nearkin.operations.models.where import Where, resolve_where
from nearkin.operations.predict_scope import about_request, check_included, restricted_reply
from nearkin.operations.prediction.conformal import cover, is_adaptive
from nearkin.operations.prediction.neighbors import (
    check_columns,
    check_room_to_list,
    empty_voters,
    list_neighbors,
)
from nearkin.operations.prediction.usual_rows import UsualRows
from nearkin.operations.validation.collecting import collecting
from nearkin.operations.validation.novelty import novelty_of
from nearkin.schemas.base import Reply
from nearkin.schemas.predict import Predictor, PredictRequest
from nearkin.schemas.stored_models import ModelRequest

# In the table, in its columns and in the file.
_BYTES_PER_FILE_VALUE = 24
# As a dict and then as JSON.
_BYTES_PER_TOP = 400
_DECIDING_FIELDS = {*ModelRequest.model_fields} - {
    "model",
    "model_version",
    "min_version",
    "coverage",
}


@dataclass(frozen=True, eq=False)
class Prepared:
    """Everything that a prediction needs except the rows to predict."""

    model: Model
    fitted: Fitted
    where: Where | None
    rule: DecisionRule
    vote_config: VoteConfig
    spec: Reply
    include: list[str]
    coverage: float | None
    adaptive: bool
    limits: Limits | None
    top: int | None
    columns: list[str]
    tally: Tally | None
    nbytes: int

    @cached_property
    def warnings(self) -> list[ApiWarning]:
        return self.fitted.warnings + learning_warnings(self.model)

    @cached_property
    def lists_voters(self) -> bool:
        return "explanation" in self.include or "neighbors" in self.include or bool(self.columns)

    @cached_property
    def usual_rows(self) -> UsualRows | None:
        suits = self.where is None and UsualRows.suits(self.fitted.encoding)
        return UsualRows(self.fitted) if suits else None


def predict(context: Context, request: PredictRequest) -> Reply:
    """Predict each row's class and probabilities, or its number, from its nearest neighbors."""
    return predict_rows(context, prepare(context, request), request.rows)


@about_request
def _read_rows(model: Model, rows: list[Any]) -> Block:
    table = model.dataset.table
    return queries_from_json(rows, table.schema.plain, model.inputs, "rows", table.has_level)


def predict_rows(context: Context, prepared: Prepared, rows: list[Any]) -> Reply:
    points = prepared.usual_rows.points(rows) if prepared.usual_rows else None
    if points is None:
        return answer(context, prepared, _read_rows(prepared.model, rows))
    _check_reply(context, prepared, len(points), True)
    return _answer_points(context, prepared, points, None, None, [])


def prepare(context: Context, request: Predictor) -> Prepared:
    """Resolve the request's fields and fit the model.

    Callers mostly send the same fields again with other rows, and resolving them would take as
    long as a small search. So the result is cached until the next write.
    """
    fields = vars(request) | {"rows": None}
    try:
        sent = orjson.dumps(fields, default=vars)
    except TypeError:  # An integer of over 64 bits.
        sent = ascii(fields).encode()
    owner, key = (
        context.catalog.memory.stamp,
        (context.snapshot.clock, sent, frozenset(request.model_fields_set)),
    )
    prepared: Prepared | None = context.cache.peek(owner, key)
    if prepared is None:
        model = resolve_model(context, request)
        table = model.dataset.table
        check_k(model.fields.k, table.n_rows)
        rule, votes = resolve_rule(request, table.task), model.vote_config(table, table.task)
        where = resolve_where(context, table, request.where)
        columns = check_columns(table.schema, request.columns)
        model = with_learned_metric(context.part(0, 10, 9), model)
        fitted = fit(context, table, model)
        include, size = _included(request, table.task), 8 * len(sent) + fitted.nbytes
        limits = request.limits if request.may_abstain else None
        options = request.coverage, is_adaptive(request, model), limits, request.top
        shown = model.spec(), include, *options, columns
        prepared = Prepared(
            model, fitted, where, rule, votes, *shown, _tally(context, request), size
        )
        context.cache.put(owner, key, prepared)
    return prepared


def _tally(context: Context, request: Predictor) -> Tally | None:
    """Return the counts of the stored model, if the request uses its current revision as saved."""
    stored = context.stored_model(request.model, request.model_version)
    newest = context.catalog.state.models.get(request.model or "")
    if stored is None or newest is None or stored.version != newest.version:
        return None
    saved = fields_of(context, stored)
    if any(getattr(request, name) != getattr(saved, name) for name in _DECIDING_FIELDS):
        return None
    return context.tallies.setdefault((stored.name, stored.version), Tally())


def _included(request: Predictor, task: Task) -> list[str]:
    if request.top is None:
        return list(request.include)
    if not task.is_classification:
        raise InvalidInputError("`top` lists classes, but the task is regression; leave it out.")
    return list(request.include) if "include" in request.model_fields_set else []


def answer(context: Context, prepared: Prepared, queries: Block, *, as_json: bool = True) -> Reply:
    """Search, vote and build the reply. Unless `as_json`, not all of it counts toward its limit."""
    model, fitted, warnings = prepared.model, prepared.fitted, list[ApiWarning]()
    table = model.dataset.table
    _check_reply(context, prepared, len(queries), as_json)
    if table.schema.embedded:
        queries, warnings = embed_queries(context.part(0, 2), table, model.features, queries)
        context = context.part(1, 2)
    context.expect(len(queries) * fitted.encoding.row_seconds)
    where = None
    if prepared.where is not None:
        context.leave_event_loop()
        where = about_request(prepared.where.for_queries)(queries, table.schema)
    points = fitted.encoding.transform(queries, context.cache)
    problems = fitted.query_check.problems(queries, points)
    return _answer_points(context, prepared, points, where, problems, warnings)


def _answer_points(
    context: Context,
    prepared: Prepared,
    points: Floats,
    where: RowFilter | None,
    problems: QueryProblems | None,
    warnings: list[ApiWarning],
) -> Reply:
    """`problems` and `warnings` are what reading and encoding the queries has found."""
    model, include, warnings = prepared.model, prepared.include, prepared.warnings + warnings
    if problems:
        warnings += query_warnings(problems.by_row, [problems])
    predictions, voters = _search_and_vote(context, prepared, points, where)
    reply = _decisions(prepared, predictions.output)
    if prepared.limits is not None or "novelty" in include:
        _abstain(context, prepared, predictions, reply)
    if voters is not None:
        table, explained = model.dataset.table, points if "explanation" in include else None
        reply |= list_neighbors(
            context, table, prepared.fitted, voters, explained, prepared.columns
        )
    if prepared.coverage is not None:
        spreads = None
        if prepared.adaptive and not isinstance(predictions.output, ClassScores):
            spreads = _spreads(context, prepared, points, where, predictions.output)
        covered, more = cover(
            context, model, predictions, spreads, prepared.coverage, prepared.adaptive
        )
        reply, warnings = reply | covered, warnings + more
    if prepared.tally is not None:
        prepared.tally.add(reply, predictions.distances, problems.by_row if problems else None)
    reply |= {"spec": prepared.spec, "warnings": warnings}
    return restricted_reply(reply) if context.caller.only_predicts else reply


def _check_reply(context: Context, prepared: Prepared, n_rows: int, as_json: bool) -> None:
    """Refuse a reply that the caller may not see, or that there is no room for."""
    model, include, list_voters = prepared.model, prepared.include, prepared.lists_voters
    if context.caller.only_predicts:
        check_included(include)
    n_classes, explains = len(model.dataset.table.task.classes), "explanation" in include
    n_listed, n_top = n_classes * ("probabilities" in include), min(prepared.top or 0, n_classes)
    per_row = (1 + n_listed) * as_json + 2 * n_top
    per_row += model.fields.k * (5 * list_voters + len(model.features) * explains)
    context.check_reply_size(per_row * n_rows, "send fewer rows, or `include` less")
    n_bytes = n_rows * (_BYTES_PER_FILE_VALUE * n_listed * (not as_json) + _BYTES_PER_TOP * n_top)
    if n_bytes:
        field = "`top`" if n_top else "`probabilities`"
        context.cache.require(n_bytes, f"Listing {field} for {n_classes:,} classes")
    if list_voters:
        check_room_to_list(context, model, n_rows, explains=explains)


def _decisions(prepared: Prepared, output: Output) -> Reply:
    if not isinstance(output, ClassScores):
        return {"predictions": output, "classes": None, "probabilities": None}
    classes, winners = prepared.model.dataset.table.task.classes, decide(prepared.rule, output)
    lists_all = "probabilities" in prepared.include
    reply: Reply = {
        "predictions": [classes[i] for i in winners.tolist()],
        "classes": classes if lists_all or prepared.top is None else None,
        "probabilities": output.table() if lists_all else None,
    }
    if prepared.top is not None:
        reply["top"] = [
            [{"label": classes[i], "probability": probability} for i, probability in row]
            for row in likeliest(output, winners, prepared.top)
        ]
    return reply


def _abstain(context: Context, prepared: Prepared, predictions: Predictions, reply: Reply) -> None:
    """Add `novelty` and `abstained` to the reply, and take back the refused predictions."""
    model, limits, novelty = prepared.model, prepared.limits or {}, None
    if "farthest" in limits or "novelty" in prepared.include:
        novelty = novelty_of(context, model, model.dataset.table, predictions.distances)
    if "novelty" in prepared.include:
        reply["novelty"] = novelty
    refused = abstains(limits, predictions.measures(limits, novelty))
    if prepared.limits is not None:
        reply["abstained"] = refused
    if isinstance(predictions.output, ClassScores):
        for row in np.flatnonzero(refused):
            reply["predictions"][row] = None
    else:  # NaN is written as null.
        reply["predictions"] = np.where(refused, np.nan, predictions.output)


def _spreads(
    context: Context, prepared: Prepared, points: Floats, where: RowFilter | None, predicted: Floats
) -> Floats:
    context.leave_event_loop()
    spreads, k = np.empty(len(points)), min(SPREAD_NEIGHBORS, prepared.model.dataset.table.n_rows)

    def visit(rows: Ints, neighbors: Neighbors) -> None:
        spreads[rows] = spread(NeighborVotes(neighbors, prepared.vote_config), predicted[rows])

    prepared.fitted.index.search(
        points, k, context.work.without_progress(), in_pieces(visit), where
    )
    return spreads


def _search_and_vote(
    context: Context, prepared: Prepared, points: Floats, where: RowFilter | None
) -> tuple[Predictions, Voters | None]:
    model, index, config = prepared.model, prepared.fitted.index, prepared.vote_config
    k, weighting, table = model.fields.k, model.fields.weighting, model.dataset.table
    n_rows, list_voters = len(points), prepared.lists_voters
    seconds = search_seconds(n_rows, table.n_rows, points.shape[1], model.metric_spec, k)
    context.at(table).expect(seconds)
    may_fuse = seconds <= TINY_SECONDS and where is None
    if may_fuse and (
        found := fused.search_and_vote(index, points, k, config, weighting, list_voters)
    ):
        return found
    # A full search may be slow: it may have to pack the rows, or meet a huge number of ties.
    context.leave_event_loop()
    voters = empty_voters(n_rows, k) if list_voters else None
    with collecting(context, model, n_rows, table.task) as collector:

        def vote(rows: Ints, neighbors: Neighbors) -> None:
            part, listed = NeighborVotes(neighbors, config).count(k, weighting, list_voters)
            collector.add(rows, part)
            for every, own in zip(voters or (), listed, strict=False):
                every[rows] = own

        index.search(points, k, context.work, in_pieces(vote), where)
        return collector.finish(), voters
