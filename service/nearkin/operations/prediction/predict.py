"""`/predict`: the class or the number that a row's neighbors vote for.

A request goes through five steps: resolve and fit in `prepare`, then search, vote and reply in
`answer`.
"""

from dataclasses import dataclass

import numpy as np
import orjson

from nearkin.core.arrays import Floats, Ints
from nearkin.core.features.checks import query_warnings
from nearkin.core.ingest.json_queries import queries_from_json
from nearkin.core.neighbors.cost import search_seconds
from nearkin.core.neighbors.result import Neighbors
from nearkin.core.predict import fused
from nearkin.core.predict.decisions import DecisionRule, decide
from nearkin.core.predict.predictions import Predictions
from nearkin.core.predict.scores import ClassScores
from nearkin.core.predict.voting import NeighborVotes, VoteConfig, Voters, in_pieces
from nearkin.core.table.block import Block
from nearkin.operations.context import TINY_SECONDS, Context
from nearkin.operations.models.fit import Fitted, check_k, fit
from nearkin.operations.models.learning import learning_warnings, with_learned_metric
from nearkin.operations.models.spec import Model, resolve_model, resolve_rule
from nearkin.operations.prediction.conformal import cover
from nearkin.operations.prediction.neighbors import check_room_to_list, list_neighbors
from nearkin.operations.validation.collecting import collecting
from nearkin.schemas.base import Reply
from nearkin.schemas.predict import Predictor, PredictRequest

# In the table, in its copy for a file, and as text.
_BYTES_PER_PROBABILITY = 24
_FEW_VALUES = 1000


@dataclass(frozen=True, eq=False)
class Prepared:
    """Everything that a prediction needs except the rows to predict."""

    model: Model
    fitted: Fitted
    rule: DecisionRule
    vote_config: VoteConfig
    spec: Reply
    include: list[str]
    coverage: float | None
    nbytes: int


def predict(context: Context, request: PredictRequest) -> Reply:
    """Predict each row's class and probabilities, or its number, from its nearest neighbors."""
    prepared = prepare(context, request)
    model = prepared.model
    table = model.dataset.table
    queries = queries_from_json(request.rows, table.schema, model.features, "rows", table.has_level)
    return answer(context, prepared, queries)


def prepare(context: Context, request: Predictor) -> Prepared:
    """Resolve the request's fields and fit the model.

    Callers mostly send the same fields again with other rows, and resolving them would take as
    long as a small search. So the result is cached until the next write.
    """
    sent = orjson.dumps(vars(request) | {"rows": None}, default=vars)
    owner, key = (
        context.catalog.state,
        (context.snapshot.clock, sent, frozenset(request.model_fields_set)),
    )
    prepared: Prepared | None = context.cache.peek(owner, key)
    if prepared is None:
        model = resolve_model(context, request)
        table = model.dataset.table
        check_k(model.fields.k, table.n_rows)
        rule, votes = resolve_rule(request, table.task), model.vote_config(table, table.task)
        model = with_learned_metric(context.part(0, 10, 9), model)
        fitted = fit(context, table, model)
        include, size = list[str](request.include), 8 * len(sent) + fitted.nbytes
        prepared = Prepared(
            model, fitted, rule, votes, model.spec(), include, request.coverage, size
        )
        context.cache.put(owner, key, prepared)
    return prepared


def answer(context: Context, prepared: Prepared, queries: Block, *, as_json: bool = True) -> Reply:
    """Search, vote and build the reply. Unless `as_json`, only neighbors count toward its limit."""
    model, fitted, include = prepared.model, prepared.fitted, prepared.include
    table, warnings = model.dataset.table, fitted.warnings + learning_warnings(model)
    classes = table.task.classes
    per_row = (1 + len(classes) * ("probabilities" in include)) * as_json
    explains = "explanation" in include
    list_voters = explains or "neighbors" in include
    per_row += model.fields.k * (5 * list_voters + len(model.features) * explains)
    context.check_reply_size(per_row * len(queries), "send fewer rows, or `include` less")
    if "probabilities" in include and (n_values := len(queries) * len(classes)) > _FEW_VALUES:
        purpose = f"`include` has `probabilities`, and listing them for {len(classes):,} classes"
        context.cache.require(_BYTES_PER_PROBABILITY * n_values, purpose)
    if explains:
        check_room_to_list(context, model, len(queries))

    context.expect(len(queries) * fitted.encoding.row_seconds)
    points = fitted.encoding.transform(queries, context.cache)
    predictions, voters = _search_and_vote(context, prepared, points, list_voters)
    if problems := fitted.query_check.problems(queries, points):
        warnings += query_warnings(problems.by_row, [problems])

    output = predictions.output
    reply: Reply = {"predictions": output, "classes": None, "probabilities": None}
    if isinstance(output, ClassScores):
        winners = decide(prepared.rule, output).tolist()
        reply["predictions"], reply["classes"] = [classes[i] for i in winners], classes
        reply["probabilities"] = output.table() if "probabilities" in include else None
    if voters is not None:
        reply |= list_neighbors(context, table, fitted, voters, points if explains else None)
    if prepared.coverage is not None:
        covered, more = cover(context, model, predictions, prepared.coverage)
        reply, warnings = reply | covered, warnings + more
    return reply | {"spec": prepared.spec, "warnings": warnings}


def _search_and_vote(
    context: Context, prepared: Prepared, points: Floats, list_voters: bool
) -> tuple[Predictions, Voters | None]:
    model, index, config = prepared.model, prepared.fitted.index, prepared.vote_config
    k, weighting, table = model.fields.k, model.fields.weighting, model.dataset.table
    n_rows = len(points)
    seconds = search_seconds(n_rows, table.n_rows, points.shape[1], model.metric_spec, k)
    context.at(table).expect(seconds)
    may_fuse = seconds <= TINY_SECONDS and not list_voters
    if may_fuse and (predictions := fused.search_and_vote(index, points, k, config, weighting)):
        return predictions, None
    # A full search may be slow: it may have to pack the rows, or meet a huge number of ties.
    context.leave_event_loop()
    voters = None
    if list_voters:
        shape = (n_rows, k)
        voters = Voters(
            np.empty(shape, np.int64), np.empty(shape), np.empty(shape), *np.empty((2, n_rows))
        )

    with collecting(context, model, n_rows, table.task) as collector:

        def vote(rows: Ints, neighbors: Neighbors) -> None:
            part, listed = NeighborVotes(neighbors, config).count(k, weighting, list_voters)
            collector.add(rows, part)
            for every, own in zip(voters or (), listed, strict=False):
                every[rows] = own

        index.search(points, k, context.work, in_pieces(vote))
        return collector.finish(), voters
