"""`/predict`: the class or the number that a row's neighbors vote for."""

from dataclasses import dataclass

import numpy as np
import orjson

from nearkin.core.arrays import Floats, Ints
from nearkin.core.decisions import Rule, decide
from nearkin.core.express import vote_at_once
from nearkin.core.features.checks import query_notices
from nearkin.core.features.encoding import encode
from nearkin.core.features.queries import read_queries
from nearkin.core.neighbors.effort import search_seconds
from nearkin.core.neighbors.index import Index
from nearkin.core.neighbors.result import Neighbors
from nearkin.core.table.block import Block
from nearkin.core.table.table import Table
from nearkin.core.votes import Ballot, Franchise, Outcome, Voters
from nearkin.operations.context import TINY_SECONDS, Context
from nearkin.operations.coverage import cover
from nearkin.operations.fitting import Fitted, check_k, fill, fit, new_outcome
from nearkin.operations.model import Model, resolve_model, resolve_rule
from nearkin.schemas.base import Reply
from nearkin.schemas.predict import Predictor, PredictRequest


@dataclass(frozen=True, eq=False)
class Plan:
    """All that a prediction needs but the rows, which a caller mostly sends alike each time."""

    model: Model
    fitted: Fitted
    rule: Rule
    franchise: Franchise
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
        rule, franchise = (
            resolve_rule(request, table.classes),
            model.franchise(table, table.classes),
        )
        listed = ("probabilities" in request.include, "neighbors" in request.include)
        size = 8 * len(key) + fitted.nbytes
        plan = Plan(model, fitted, rule, franchise, model.spec(), *listed, request.coverage, size)
        context.cache.put(state, key, plan)
    return plan


def fit_whole(context: Context, model: Model) -> Fitted:
    check_k(model.fields.k, model.dataset.table.n_rows)
    return fit(context, model.dataset.table, model.features, model.recipe)


def answer(context: Context, plan: Plan, queries: Block, *, as_json: bool = True) -> Reply:
    """Return the reply for `queries`. One that is not `as_json` is not held to the reply limit."""
    table, fitted = plan.model.dataset.table, plan.fitted
    classes, notices = table.classes, list(fitted.notices)
    per_row = (1 + len(classes or ()) * plan.lists_probabilities) * as_json
    per_row += 5 * plan.model.fields.k * plan.lists_neighbors
    context.check_reply_size(per_row * len(queries), "send fewer rows, or `include` less")
    points = encode(fitted.encoding, queries, context.cache)
    outcome, voters = _poll(context, plan, points)
    if faults := fitted.query_check.faults(queries, points):
        notices += query_notices(faults.by_row, [faults.by_column])
    reply: Reply = {"predictions": outcome.values, "classes": classes, "probabilities": None}
    if classes is not None:
        winners = decide(plan.rule, outcome.values, outcome.nearest).tolist()
        reply["predictions"] = list(map(classes.__getitem__, winners))
        reply["probabilities"] = outcome.values if plan.lists_probabilities else None
    if voters is not None:
        reply |= {"neighbors": _neighbors(table, voters), "unlisted_weight": voters.unlisted}
    if plan.coverage is not None:
        covered, more = cover(context, plan.model, outcome, plan.coverage)
        reply, notices = reply | covered, notices + more
    return reply | {"spec": plan.spec, "warnings": notices}


def _poll(context: Context, plan: Plan, points: Floats) -> tuple[Outcome, Voters | None]:
    model, index, n_rows = plan.model, plan.fitted.index, len(points)
    k, weighting, table = model.fields.k, model.fields.weighting, model.dataset.table
    seconds = search_seconds(n_rows, table.n_rows, points.shape[1], model.recipe, k)
    context.at(table).expect(seconds)
    if (
        seconds <= TINY_SECONDS
        and isinstance(index, Index)
        and not plan.lists_neighbors
        and (outcome := vote_at_once(index, points, k, plan.franchise, weighting))
    ):
        return outcome, None
    # A full search may have to pack the rows, or meet ties that are most of the table.
    context.leave_event_loop()
    whole, voters = new_outcome(context, model, n_rows, table.classes), None
    if plan.lists_neighbors:
        shape = (n_rows, k)
        voters = Voters(
            np.empty(shape, np.int64), np.empty(shape), np.empty(shape), np.empty(n_rows)
        )

    def visit(rows: Ints, neighbors: Neighbors) -> None:
        part, listed = Ballot(neighbors, plan.franchise).count(k, weighting, plan.lists_neighbors)
        fill(whole, rows, part)
        for every, own in zip(voters or (), listed, strict=False):
            every[rows] = own

    plan.fitted.search(points, k, context.work, visit)
    return whole, voters


def _neighbors(table: Table, voters: Voters) -> list[list[Reply]]:
    positions, back = np.unique(voters.positions.ravel(), return_inverse=True)
    found, k = table.facts(positions), voters.positions.shape[1]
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
