"""Novelty: how far a query lies from its nearest neighbor, as a rank among the training rows."""

from dataclasses import replace

import numpy as np

from nearkin.core.arrays import Floats, Hashes, Ints
from nearkin.core.learned.copies import feature_hashes
from nearkin.core.model.answers import Answers
from nearkin.core.model.fitted import FittedModel, Queries
from nearkin.core.model.spec import ModelSpec
from nearkin.core.model.validation import Plan, leave_each_out, search_test_rows, split_models
from nearkin.core.predict.abstention import distances_past_copies, novelty
from nearkin.core.predict.voting import NeighborVotes
from nearkin.core.runtime import Runtime
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.errors import InvalidInputError

# Leave-one-out can take quadratic time. This many rows place a share of 5% to about ±0.4 points.
MAX_REFERENCE_ROWS = 10_000
MAX_COPIES = 64


def with_novelty(model: FittedModel, run: Runtime) -> FittedModel:
    """Return a model whose answers have a novelty."""
    return replace(model, reference=_reference_of(model, run))


def own_novelty(model: FittedModel, queries: Queries, answers: Answers, run: Runtime) -> Floats:
    """Return the answers' novelty, but measure a query that is a stored row past its copies."""
    assert model.reference is not None
    table, features, distances = model.table, model.spec.features, answers.votes.distances.copy()
    is_stored, stored, asked = distances == 0, None, np.zeros(0, np.uint64)
    if model.spec.is_learned and queries.block is not None:  # A copy has another score.
        stored, order = run.cached(table, ("hashes", features), lambda: _hashes(table, features))
        asked = Segment(table.schema, np.arange(len(distances)), queries.block).hash_columns(
            features
        )
        is_stored |= (
            stored[order.take(stored.searchsorted(asked, sorter=order), mode="clip")] == asked
        )
    if is_stored.any():
        run.leave_event_loop()

        def visit(rows: Ints, votes: NeighborVotes) -> None:
            found = votes.neighbors
            for i in np.flatnonzero(is_stored[rows]):
                own = slice(found.starts[i], found.stops[i])
                is_other = found.distances[own] > 0
                if stored is not None:
                    is_other &= stored.take(found.positions[own], mode="clip") != asked[rows[i]]
                distances[rows[i]] = found.distances[own][is_other][:1].sum()

        model.search(queries, MAX_COPIES + 2, visit, run.without_progress())
    return novelty(model.reference, distances)


def _hashes(table: Table, features: tuple[str, ...]) -> tuple[Hashes, Ints]:
    hashes = feature_hashes(table, features)
    return hashes, hashes.argsort()


def cross_novelty(spec: ModelSpec, plan: Plan, distances: Floats, run: Runtime) -> Floats:
    """Return each test row's novelty among the training rows of its own split."""

    def build() -> Floats:
        found = np.empty(len(distances))
        for model, positions in split_models(spec, plan, run.without_progress()):
            rows = np.searchsorted(plan.splitter.tested, positions)
            found[rows] = novelty(_reference_of(model, run), distances[rows])
        return found

    key = "novelty", _nearest(spec, 1).key, plan.key
    return run.cache.get((plan.training, plan.tested), key, build)


def _nearest(spec: ModelSpec, k: int) -> ModelSpec:
    """Return a spec with none of the fields that only weigh votes."""
    plain = replace(spec, weighting="uniform", ties="share", vote_ties="first", vote="plain")
    return replace(plain, k=k, class_weights=None, row_weights=None, chosen=())


def _reference_of(model: FittedModel, run: Runtime) -> Floats:
    table, spec = model.table, _nearest(model.spec, 1)
    key = "reference distances", spec.key
    return run.cached(table, key, lambda: reference(table, spec, run.without_progress()))


def reference(table: Table, spec: ModelSpec, run: Runtime) -> Floats:
    """Return the training rows' distances to their nearest other row, ascending.

    A row's copies are left out with it, or a table that was appended twice would make every new
    query look novel. A row with over `MAX_COPIES` copies is so common that it counts as distance 0.
    """
    n_rows = table.n_rows
    if n_rows < 2:
        raise InvalidInputError(
            "`farthest` and `novelty` compare a query with the distances between training rows, "
            "but there is only one; add rows."
        )
    size = min(n_rows, MAX_REFERENCE_ROWS)
    positions = np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))
    distances = _past_copies(table, spec, positions, run)
    if len(copied := np.flatnonzero(distances == 0)):
        farther = spec.with_k(min(MAX_COPIES + 1, n_rows - 1))
        distances[copied] = _past_copies(table, farther, positions[copied], run)
    return np.sort(distances[np.isfinite(distances)])


def _past_copies(table: Table, spec: ModelSpec, positions: Ints, run: Runtime) -> Floats:
    distances = np.empty(len(positions))

    def visit(_: ModelSpec, rows: Ints, votes: NeighborVotes) -> None:
        distances[rows] = distances_past_copies(votes.neighbors)

    search_test_rows(spec, leave_each_out(table, positions), visit, run)
    return distances
