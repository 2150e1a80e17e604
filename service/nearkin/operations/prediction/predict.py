"""`/predict`: the class or the number that a row's neighbors vote for."""

from dataclasses import dataclass

import numpy as np
import orjson

from nearkin.core.arrays import Floats, Ints
from nearkin.core.features.checks import query_warnings
from nearkin.core.features.encoding import encode
from nearkin.core.features.queries import read_queries
from nearkin.core.neighbors.cost import search_seconds
from nearkin.core.neighbors.index import Index
from nearkin.core.neighbors.result import Neighbors
from nearkin.core.predict.decisions import Rule, decide
from nearkin.core.predict.fused import search_and_vote
from nearkin.core.predict.voting import NeighborVotes, Predictions, VoteConfig, Voters
from nearkin.core.table.block import Block
from nearkin.core.table.table import Table
from nearkin.operations.context import TINY_SECONDS, Context
from nearkin.operations.models.fit import Fitted, check_k, empty_predictions, fill, fit
from nearkin.operations.models.spec import Model, resolve_model, resolve_rule
from nearkin.operations.prediction.conformal import cover
from nearkin.schemas.base import Reply
from nearkin.schemas.predict import Predictor, PredictRequest


@dataclass(frozen=True, eq=False)
class Plan:
    """All that a prediction needs but the rows, which a caller mostly sends alike each time."""

    model: Model
    fitted: Fitted
    rule: Rule
    vote_config: VoteConfig
    spec: Reply
    lists_probabilities: bool
    lists_neighbors: bool
    coverage: float | None
    nbytes: int


def predict(context: Context, request: PredictRequest) -> Reply:
    """Predict each row's class and probabilities, or its number, from its nearest neighbors."""
    plan = plan_prediction(context, request)
    return answer(context, plan, read_queries(request.rows, plan.fitted.encoding))


def plan_prediction(context: Context, request: Predictor) -> Plan:
    """Return the plan for these fields, which is kept until the next write to the catalog."""
    state, key = context.catalog.state, orjson.dumps(vars(request) | {"rows": None}, default=vars)
    plan: Plan | None = context.cache.peek(state, key)
    if plan is None:
        model = resolve_model(context, request)
        table, fitted = model.dataset.table, fit_whole(context, model)
        rule, vote_config = (
            resolve_rule(request, table.classes),
            model.vote_config(table, table.classes),
        )
        listed = ("probabilities" in request.include, "neighbors" in request.include)
        size = 8 * len(key) + fitted.nbytes
        plan = Plan(model, fitted, rule, vote_config, model.spec(), *listed, request.coverage, size)
        context.cache.put(state, key, plan)
    return plan


def fit_whole(context: Context, model: Model) -> Fitted:
    check_k(model.fields.k, model.dataset.table.n_rows)
    return fit(context, model.dataset.table, model.features, model.metric_spec)


def answer(context: Context, plan: Plan, queries: Block, *, as_json: bool = True) -> Reply:
    """Return the reply for `queries`. One that is not `as_json` is not held to the reply limit."""
    table, fitted = plan.model.dataset.table, plan.fitted
    classes, warnings = table.classes, list(fitted.warnings)
    per_row = (1 + len(classes or ()) * plan.lists_probabilities) * as_json
    per_row += 5 * plan.model.fields.k * plan.lists_neighbors
    context.check_reply_size(per_row * len(queries), "send fewer rows, or `include` less")
    points = encode(fitted.encoding, queries, context.cache)
    predictions, voters = _poll(context, plan, points)
    if faults := fitted.query_check.faults(queries, points):
        warnings += query_warnings(faults.by_row, [faults.by_column])
    reply: Reply = {"predictions": predictions.values, "classes": classes, "probabilities": None}
    if classes is not None:
        winners = decide(plan.rule, predictions.values, predictions.nearest).tolist()
        reply["predictions"] = list(map(classes.__getitem__, winners))
        reply["probabilities"] = predictions.values if plan.lists_probabilities else None
    if voters is not None:
        reply |= {"neighbors": _neighbors(table, voters), "unlisted_weight": voters.unlisted}
    if plan.coverage is not None:
        covered, more = cover(context, plan.model, predictions, plan.coverage)
        reply, warnings = reply | covered, warnings + more
    return reply | {"spec": plan.spec, "warnings": warnings}


def _poll(context: Context, plan: Plan, points: Floats) -> tuple[Predictions, Voters | None]:
    model, index, n_rows = plan.model, plan.fitted.index, len(points)
    k, weighting, table = model.fields.k, model.fields.weighting, model.dataset.table
    seconds = search_seconds(n_rows, table.n_rows, points.shape[1], model.metric_spec, k)
    context.at(table).expect(seconds)
    if (
        seconds <= TINY_SECONDS
        and isinstance(index, Index)
        and not plan.lists_neighbors
        and (predictions := search_and_vote(index, points, k, plan.vote_config, weighting))
    ):
        return predictions, None
    # A full search may have to pack the rows, or meet ties that are most of the table.
    context.leave_event_loop()
    whole, voters = empty_predictions(context, model, n_rows, table.classes), None
    if plan.lists_neighbors:
        shape = (n_rows, k)
        voters = Voters(
            np.empty(shape, np.int64), np.empty(shape), np.empty(shape), np.empty(n_rows)
        )

    def visit(rows: Ints, neighbors: Neighbors) -> None:
        part, listed = NeighborVotes(neighbors, plan.vote_config).count(
            k, weighting, plan.lists_neighbors
        )
        fill(whole, rows, part)
        for every, own in zip(voters or (), listed, strict=False):
            every[rows] = own

    plan.fitted.search(points, k, context.work, visit)
    return whole, voters


def _neighbors(table: Table, voters: Voters) -> list[list[Reply]]:
    positions, back = np.unique(voters.positions.ravel(), return_inverse=True)
    found, k = table.row_metadata(positions), voters.positions.shape[1]
    targets = found.targets[back]
    if table.classes is not None:
        targets = np.array(table.classes, object)[targets.astype(np.int64)]
    columns = {"row": found.rows[back].tolist()}
    if found.ids is not None:
        columns["id"] = found.ids.take(back).to_pylist()
    columns["distance"] = voters.distances.ravel().tolist()
    columns["target"] = targets.tolist()
    columns["weight"] = voters.weights.ravel().tolist()
    entries = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return [entries[start : start + k] for start in range(0, len(entries), k)]
