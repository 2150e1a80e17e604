"""Out-of-sample predictions: each test row is predicted by a model that did not train on it."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import numpy as np
import pyarrow as pa

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.features.checks import query_warnings
from nearkin.core.features.encoding import digest
from nearkin.core.model.columns import Where, ordering_of
from nearkin.core.model.fitted import FittedModel, Queries, index_rows
from nearkin.core.model.learning import learn_from, with_learned_metric
from nearkin.core.model.spec import ModelSpec, check_k
from nearkin.core.model.splitters import Splitter, TrainOnAll
from nearkin.core.neighbors.cost import search_seconds
from nearkin.core.neighbors.local.text import suits_text_index
from nearkin.core.predict.predictions import Collector, Predictions
from nearkin.core.predict.spread import SPREAD_NEIGHBORS, spread
from nearkin.core.predict.voting import NeighborVotes
from nearkin.core.runtime import Runtime
from nearkin.core.table.block import Block
from nearkin.core.table.precision import widened
from nearkin.core.table.schema import Task
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, quote

Visit = Callable[[ModelSpec, Ints, NeighborVotes], None]


@dataclass(frozen=True, eq=False)
class Plan:
    """The test rows of a validation, in row order, and the splits of `training` that test them.

    They are rows of `tested`. `actual` has their targets, `rows` their row numbers and `ids` their
    ids. `key` is equal for plans with the same splits. The test rows are, by their `role`:

    - new: unseen by the model. If the plan `refits`, a learned metric is learned in each split.
    - stored: not searched, but a learned metric has seen them, so they get out-of-fold scores.
    - left out: searched, and then dropped from their own neighbors, with any rows of their `group`.
      In a split that does not train on all rows, they are stored.

    `as_queries` converts the features of another table's rows. The test rows are `independent`
    unless some are training rows for others. Test rows with equal `clusters` tend to be right or
    wrong together. If the plan is `in_time`, those are runs of rows in order of time. `shown` is
    what a reply says about the plan.
    """

    training: Table
    tested: Table
    splitter: Splitter
    task: Task
    actual: Ints | Floats
    rows: Ints
    ids: pa.Array | None
    key: Hashable
    role: Literal["new", "stored", "left out"]
    refits: bool = False
    group: str | None = None
    as_queries: Callable[[Block, Sequence[str], Runtime], Block] = lambda block, _, __: block
    independent: bool = False
    clusters: Ints | None = None
    in_time: bool = False
    shown: Mapping[str, object] = field(default_factory=dict)
    warnings: Sequence[ApiWarning] = ()

    @property
    def max_k(self) -> int:
        return self.splitter.min_train

    def check_k(self, spec: ModelSpec) -> None:
        """A k that is chosen anew in each split always suits it."""
        check_k(1 if self.refits and "k" in spec.chosen else spec.k, self.max_k)


def plan_within(
    table: Table, splitter: Splitter, key: Hashable, role: Literal["new", "stored", "left out"]
) -> Plan:
    rows, targets, ids = table.row_metadata(splitter.tested)
    actual = targets.astype(np.int64) if table.task.is_classification else targets
    return Plan(table, table, splitter, table.task, actual, rows, ids, key, role)


def leave_each_out(table: Table, positions: Ints) -> Plan:
    """Plan to test the rows at ascending `positions` against all others, under one learned fit."""
    key = "left out", digest(positions.tobytes())
    return plan_within(table, TrainOnAll(positions, table.n_rows - 1), key, "left out")


def split_models(spec: ModelSpec, plan: Plan, run: Runtime) -> Iterator[tuple[FittedModel, Ints]]:
    """Yield each split's model, with the positions of its test rows."""
    table = plan.training
    for number, (train, test) in enumerate(plan.splitter):
        step = run.part(number, plan.splitter.n_splits).part(0, 10, 9)
        if spec.is_learned and plan.refits:
            own = learn_from(table, spec, train, (plan.key, number), step)
        else:
            own = with_learned_metric(table, spec, step)
        if train is None:
            yield index_rows(table, own, run, table, plan.task), test
        else:
            with run.cache.reserve(table.held_bytes, "Splitting the dataset"):
                yield index_rows(table.take(train), own, run, table, plan.task), test


def search_test_rows(
    spec: ModelSpec, plan: Plan, visit: Visit, run: Runtime, k: int | None = None
) -> list[ApiWarning]:
    """Find each test row's neighbors, and call `visit(spec, indices of test rows, their votes)`.

    That spec is the split's own, since a learned metric chooses k in each. With `k`, that many
    neighbors are found, or as many as there are.
    """
    plan.check_k(spec)
    if (target := plan.training.schema.target.name) in spec.inputs:
        raise InvalidInputError(
            f"`where` reads the target {quote(target)} from each query, so a test would give the "
            "answer away; compare it with a value instead."
        )
    done, n_tested = 0, len(plan.actual)
    by_row, found, warnings = np.zeros(n_tested, np.int64), [], dict[str, ApiWarning]()

    def on_found(own: ModelSpec, indices: Ints, rows: Ints, votes: NeighborVotes) -> None:
        visit(own, indices[rows], votes)

    for model, positions in split_models(spec, plan, run):
        if not done:
            run.at(model.table).expect(_seconds_left(model, plan))
        warnings = {warning.code: warning for warning in model.warnings} | warnings
        for part, queries in _test_queries(model, plan, positions, run):
            indices = plan.splitter.tested.searchsorted(part)
            step = run.part(done, n_tested, len(part))
            if queries.problems:
                by_row[indices] = queries.problems.by_row
                found.append(queries.problems)
            model.search(queries, k or model.spec.k, partial(on_found, model.spec, indices), step)
            done += len(part)
    return [*warnings.values(), *query_warnings(by_row, found, plan.rows)]


def _test_queries(
    model: FittedModel, plan: Plan, positions: Ints, run: Runtime
) -> Iterator[tuple[Ints, Queries]]:
    """Yield the test rows at `positions` in pieces that suit the memory budget."""
    encoding, tested = model.encoding, plan.tested
    if plan.group is not None:
        where = model.where or Where((), ())
        groups = ordering_of(run, plan.training, plan.group, by_size=False)
        model = replace(
            model, where=Where(where.fixed, (*where.varying, (groups, "ne", plan.group)))
        )
    size = min(tested.rows_within(run.piece_bytes), run.piece_bytes // (8 * encoding.width) + 1)
    # An index of text keeps no points, and making them all would take many times its memory.
    # Queries must be float64, so float32 rows are widened a piece at a time.
    keeps_points = plan.role != "new" and not suits_text_index(encoding, model.index.metric)
    keeps_points = keeps_points and tested.nbytes == tested.widened_bytes
    for part, piece in tested.pieces(positions, size, whole_segments=keeps_points):
        points = widened(encoding.points_of(piece, run.cache)) if keeps_points else None
        if plan.role == "left out" and model.table is plan.training:
            yield part, model.leave_out(piece, part, run, points)
            continue
        row_filter = model.where.for_stored(piece) if model.where else None
        if plan.role == "new":
            block = plan.as_queries(piece.block, model.spec.features, run.without_progress())
            yield part, model.encode(block, run, row_filter)
        else:
            points = encoding.transform_stored(piece, run.cache) if points is None else points
            yield part, Queries(points, row_filter)


def beyond_training(
    model: FittedModel, plan: Plan, positions: Ints, run: Runtime
) -> tuple[Bools, Floats | None]:
    """Return the model's `are_later` and `drifts` for the test rows at `positions`."""
    if model.later is None and (model.adjuster is None or plan.role != "new"):
        return np.zeros(len(positions), np.bool_), None
    pieces = _test_queries(model, plan, positions, run)
    later, drifts = zip(*((model.are_later(q), model.drifts(q)) for _, q in pieces), strict=True)
    return np.concatenate(later), None if drifts[0] is None else np.concatenate(drifts)


def _seconds_left(model: FittedModel, plan: Plan) -> float:
    """Estimate the time of a validation whose first split has been fitted."""
    n_train, spec = plan.splitter.min_train, model.spec
    refit = spec.metric_spec.fit_seconds(n_train, model.encoding.width)
    search = search_seconds(len(plan.actual), n_train, model.index.metric, spec.k)
    return (plan.splitter.n_splits - 1) * refit + search


def cross_predict(
    spec: ModelSpec, plan: Plan, run: Runtime
) -> tuple[Predictions, list[ApiWarning]]:
    """Predict each test row. The result is cached for as long as both tables live."""

    def build() -> tuple[Predictions, list[ApiWarning]]:
        with run.cache.step() as ledger:
            n_classes = len(plan.task.classes)
            sizes = len(plan.actual), n_classes, n_classes if spec.vote == "adjusted" else spec.k
            collector = Collector(*sizes, spec.vote_ties == "nearest", ledger)

            def visit(own: ModelSpec, rows: Ints, votes: NeighborVotes) -> None:
                collector.add(rows, votes.vote(own.k, own.weighting))

            warnings = search_test_rows(spec, plan, visit, run)
            return collector.finish(), warnings

    return run.cache.get((plan.training, plan.tested), (spec.key, plan.key), build)


def cross_spreads(spec: ModelSpec, plan: Plan, predictions: Predictions, run: Runtime) -> Floats:
    """Return the spread of each test row's neighbors around its predicted number."""

    def build() -> Floats:
        predicted, spreads = np.asarray(predictions.output), np.empty(len(plan.actual))

        def visit(_: ModelSpec, rows: Ints, votes: NeighborVotes) -> None:
            spreads[rows] = spread(votes, predicted[rows])

        search_test_rows(spec, plan, visit, run.without_progress(), SPREAD_NEIGHBORS)
        return spreads

    return run.cache.get(predictions, "spreads", build)
