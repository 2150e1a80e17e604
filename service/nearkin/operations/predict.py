"""`/predict`: the class or the number that a row's neighbors vote for."""

from dataclasses import dataclass

import numpy as np

from nearkin.core.arrays import Ints
from nearkin.core.decisions import decide
from nearkin.core.features.checks import query_notices
from nearkin.core.features.encoding import encode
from nearkin.core.features.queries import read_queries
from nearkin.core.neighbors.result import Neighbors
from nearkin.core.neighbors.search import search
from nearkin.core.notices import Notice
from nearkin.core.table.block import Block
from nearkin.core.table.table import Table
from nearkin.core.votes import Ballot, Outcome, Voters
from nearkin.operations.context import Context
from nearkin.operations.coverage import cover
from nearkin.operations.fitting import Fitted, check_k, fill, fit, new_outcome
from nearkin.operations.model import Model, resolve_model, resolve_rule
from nearkin.schemas.base import Reply
from nearkin.schemas.predict import PredictOptions, PredictRequest


@dataclass(frozen=True, eq=False)
class Prediction:
    outcome: Outcome
    voters: Voters | None
    notices: list[Notice]


def predict(context: Context, request: PredictRequest) -> Reply:
    """Predict each row's class and probabilities, or its number, from its nearest neighbors."""
    model = resolve_model(context, request)
    fitted = fit_whole(context, model)
    return answer(context, model, fitted, read_queries(request.rows, fitted.encoding), request)


def fit_whole(context: Context, model: Model) -> Fitted:
    check_k(model.fields.k, model.dataset.table.n_rows)
    return fit(context, model.dataset.table, model.features, model.recipe)


def answer(
    context: Context, model: Model, fitted: Fitted, queries: Block, options: PredictOptions
) -> Reply:
    table, include = model.dataset.table, options.include
    rule = resolve_rule(options, table.classes)
    per_row = 1 + len(table.classes or ()) * ("probabilities" in include)
    per_row += 5 * model.fields.k * ("neighbors" in include)
    context.check_reply_size(per_row * len(queries), "send fewer rows, or `include` less")
    found = _poll(context, model, fitted, queries, "neighbors" in include)
    values, classes = found.outcome.values, table.classes
    reply: Reply = {"predictions": values, "classes": classes, "probabilities": None}
    if classes is not None:
        winners = decide(rule, values, found.outcome.nearest).tolist()
        reply["predictions"] = list(map(classes.__getitem__, winners))
        reply["probabilities"] = values if "probabilities" in include else None
    if found.voters is not None:
        reply["neighbors"] = _neighbors(table, found.voters)
        reply["unlisted_weight"] = found.voters.unlisted
    if options.coverage is not None:
        covered, notices = cover(context, model, found.outcome, options.coverage)
        reply |= covered
        found.notices.extend(notices)
    return reply | {"spec": model.spec(), "warnings": found.notices}


def _poll(
    context: Context, model: Model, fitted: Fitted, queries: Block, list_voters: bool
) -> Prediction:
    table, k, n_rows = model.dataset.table, model.fields.k, len(queries)
    context.expect_search(n_rows, table.n_rows, fitted.encoding.width, model.recipe, k)
    points = encode(fitted.encoding, queries, context.cache)
    franchise = model.franchise(table, table.classes)
    outcome, voters = new_outcome(context, model, n_rows, table.classes), None
    if list_voters:
        shape = (n_rows, k)
        voters = Voters(np.empty(shape, np.int64), np.empty(shape), np.empty(shape), np.empty(n_rows))

    def visit(rows: Ints, neighbors: Neighbors) -> None:
        part, listed = Ballot(neighbors, franchise).count(k, model.fields.weighting, list_voters)
        fill(outcome, rows, part)
        for whole, own in zip(voters or (), listed, strict=False):
            whole[rows] = own

    search(fitted.index, points, k, context.work, visit)
    notices = list(fitted.notices)
    if faults := fitted.query_check.faults(queries, points):
        notices += query_notices(faults.by_row, [faults.by_column])
    return Prediction(outcome, voters, notices)


def _neighbors(table: Table, voters: Voters) -> list[list[Reply]]:
    positions, k = voters.positions.ravel(), voters.positions.shape[1]
    targets = table.targets[positions]
    if table.classes is not None:
        targets = np.array(table.classes, object)[targets.astype(np.int64)]
    columns = {"row": table.rows[positions].tolist()}
    if (ids := table.ids(positions)) is not None:
        columns["id"] = ids.to_pylist()
    columns["distance"] = voters.distances.ravel().tolist()
    columns["target"] = targets.tolist()
    columns["weight"] = voters.weights.ravel().tolist()
    entries = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return [entries[start : start + k] for start in range(0, len(entries), k)]
