"""Novelty: how far a query lies from its nearest neighbor, as a rank among the training rows."""

from dataclasses import replace

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.predict.abstention import distances_past_copies, novelty
from nearkin.core.predict.voting import NeighborVotes
from nearkin.core.table.table import Table
from nearkin.errors import InvalidInputError
from nearkin.operations.context import Context
from nearkin.operations.models.spec import Model
from nearkin.operations.validation.cross_predict import (
    ValidationPlan,
    leave_each_out,
    search_test_rows,
    split_models,
)

# Leave-one-out can take quadratic time. This many rows place a share of 5% to about ±0.4 points.
MAX_REFERENCE_ROWS = 10_000
MAX_COPIES = 64

_PLAIN_VOTE = {
    "weighting": "uniform",
    "class_weights": None,
    "ties": "share",
    "vote_ties": "first",
    "row_weights": None,
}


def novelty_of(context: Context, model: Model, training: Table, distances: Floats) -> Floats:
    """Return the novelty of queries whose nearest `training` rows are at `distances`."""
    key = "reference distances", _with_k(model, 1).key
    return novelty(
        context.cached(training, key, lambda: _reference(context, model, training)), distances
    )


def cross_novelty(
    context: Context, model: Model, plan: ValidationPlan, distances: Floats
) -> Floats:
    """Return each test row's novelty among the training rows of its own split."""
    context = replace(context, work=context.work.without_progress())

    def build() -> Floats:
        found = np.empty(len(distances))
        for own, training, positions in split_models(context, model, plan):
            rows = np.searchsorted(plan.splitter.tested, positions)
            found[rows] = novelty_of(context, own, training, distances[rows])
        return found

    tables = model.dataset.table, plan.tested.table
    return context.cache.get(tables, ("novelty", _with_k(model, 1).key, plan.key), build)


def _with_k(model: Model, k: int) -> Model:
    return replace(model, fields=model.fields.model_copy(update=_PLAIN_VOTE | {"k": k}))


def _reference(context: Context, model: Model, training: Table) -> Floats:
    """Return the training rows' distances to their nearest other row, ascending.

    A row's copies are left out with it, or a table that was appended twice would make every new
    query look novel. A row with over `MAX_COPIES` copies is so common that it counts as distance 0.
    """
    n_rows = training.n_rows
    if n_rows < 2:
        raise InvalidInputError(
            "`farthest` and `novelty` compare a query with the distances between training rows, "
            "but there is only one; add rows."
        )
    context = replace(context, work=context.work.without_progress())
    training.open(context.at(training).work)
    model = replace(model, dataset=replace(model.dataset, table=training))
    size = min(n_rows, MAX_REFERENCE_ROWS)
    positions = np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))
    distances = _past_copies(context, _with_k(model, 1), positions)
    if len(copied := np.flatnonzero(distances == 0)):
        farther = _with_k(model, min(MAX_COPIES + 1, n_rows - 1))
        distances[copied] = _past_copies(context, farther, positions[copied])
    return np.sort(distances[np.isfinite(distances)])


def _past_copies(context: Context, model: Model, positions: Ints) -> Floats:
    plan, distances = leave_each_out(model, positions), np.empty(len(positions))

    def visit(_: Model, rows: Ints, votes: NeighborVotes) -> None:
        distances[rows] = distances_past_copies(votes.neighbors)

    search_test_rows(context, model, plan, visit)
    return distances
