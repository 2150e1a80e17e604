"""Out-of-sample predictions: each test row is predicted by a model that did not train on it."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from nearkin.core.arrays import Floats, Ints
from nearkin.core.features.checks import query_warnings
from nearkin.core.features.encoding import digest
from nearkin.core.ingest.identifiers import used_by
from nearkin.core.neighbors.cost import prepare_seconds, search_seconds
from nearkin.core.neighbors.result import Neighbors
from nearkin.core.neighbors.text import suits_text_index
from nearkin.core.predict.predictions import Predictions
from nearkin.core.predict.voting import LeftOut, NeighborVotes, VoteConfig, in_pieces
from nearkin.core.table.precision import widened
from nearkin.core.table.schema import Task
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, quote
from nearkin.operations.context import Context
from nearkin.operations.models.fit import check_k, fit
from nearkin.operations.models.learning import learn_from, learning_warnings, with_learned_metric
from nearkin.operations.models.spec import Model, require_target
from nearkin.operations.models.where import Where, ordering_of, resolve_where
from nearkin.operations.validation.collecting import collecting
from nearkin.operations.validation.splitters import (
    Splitter,
    TrainOnAll,
    has_many_copies,
    is_repeated,
    make_learning_splitter,
    make_splitter,
    split_warnings,
)
from nearkin.operations.validation.test_dataset import match_features, match_targets
from nearkin.schemas.validation import (
    LEAVE_ONE_OUT,
    InTime,
    KFold,
    LeaveOneOut,
    OtherDataset,
    ValidationObject,
)
from nearkin.store.records import Dataset

Visit = Callable[[Model, Ints, NeighborVotes], None]

# scikit-learn's stratified split peaks at 80 bytes a row, besides the targets that it is given.
_BYTES_PER_ROW = 96


@dataclass(frozen=True, eq=False)
class ValidationPlan:
    """The test rows of a validation, in row order, and the splits that test them.

    They are rows of `tested`, which is the model's own dataset or a separate one. `actual` has
    their targets, `rows` their row numbers and `ids` their ids. If the plan `refits`, a learned
    metric is learned anew in each split. `key` is equal for plans with the same splits.
    """

    validation: ValidationObject
    tested: Dataset
    splitter: Splitter
    task: Task
    actual: Ints | Floats
    rows: Ints
    ids: pa.Array | None
    warnings: list[ApiWarning]
    refits: bool
    key: Hashable

    @property
    def max_k(self) -> int:
        return self.splitter.min_train

    @property
    def leaves_out(self) -> bool:
        """Whether the test rows are among the rows that are searched."""
        return isinstance(self.validation, LeaveOneOut) and self.splitter.n_splits == 1

    @property
    def independent(self) -> bool:
        """False if some test rows are training rows for other test rows."""
        if isinstance(self.validation, InTime):
            return self.splitter.n_splits == 1
        return not isinstance(self.validation, LeaveOneOut | KFold)


def plan_validation(
    context: Context,
    model: Model,
    validation: ValidationObject,
    *,
    rival: Model | None = None,
    keeps_fit: bool = False,
) -> ValidationPlan:
    """Plan a validation of `model`, which suits a `rival` model of the same dataset too.

    With `keeps_fit`, a learned metric is tested as it is, on its rows' out-of-fold scores.
    """
    table, tested = model.dataset.table, model.dataset
    if isinstance(validation, OtherDataset):
        require_target(tested := context.dataset(validation.name))
    context.require_for_each_row(tested.table, _BYTES_PER_ROW, "Validating on")
    models, refits, feature_sets = [model, rival or model], False, None
    joins_copies = any(own.is_learned for own in models)
    if keeps_fit:
        joins_copies = (has_many_copies if joins_copies else is_repeated)(table, model.features)
    if joins_copies and not isinstance(validation, OtherDataset):
        refits, feature_sets = not keeps_fit, tuple(sorted({own.features for own in models}))
        splitter = make_learning_splitter(context, table, feature_sets, validation)
    else:
        splitter = make_splitter(context, table, tested.table, validation)
    rows, targets, ids = tested.table.row_metadata(splitter.tested)
    task, warnings = tested.table.task, split_warnings(context, table, validation, splitter)
    if isinstance(validation, OtherDataset):
        task, targets, warnings = match_targets(model.dataset, tested, targets)
    actual = targets.astype(np.int64) if task.is_classification else targets
    if refits and isinstance(validation, LeaveOneOut):
        message = (
            f"A learned metric has seen the labels, so {splitter.n_splits} folds were tested in "
            "place of leave-one-out, each with a metric learned from the others. A model of all "
            "rows usually does a little better."
        )
        warnings.append(ApiWarning("folds_for_leave_one_out", message))
    warnings += used_by(model.features, model.dataset.warnings)
    key = repr(validation), refits, feature_sets
    return ValidationPlan(
        validation, tested, splitter, task, actual, rows, ids, warnings, refits, key
    )


def leave_each_out(model: Model, positions: Ints) -> ValidationPlan:
    """Plan to test the rows at ascending `positions` against all others, under the model's fit."""
    table = model.dataset.table
    (rows, targets, ids), splitter = (
        table.row_metadata(positions),
        TrainOnAll(positions, table.n_rows - 1),
    )
    key = "left out", digest(positions.tobytes())
    return ValidationPlan(
        LEAVE_ONE_OUT, model.dataset, splitter, table.task, targets, rows, ids, [], False, key
    )


def cross_predict(
    context: Context, model: Model, plan: ValidationPlan
) -> tuple[Predictions, list[ApiWarning]]:
    """Predict each test row. The result is cached until one of the datasets changes."""

    def build() -> tuple[Predictions, list[ApiWarning]]:
        with collecting(context, model, len(plan.actual), plan.task) as collector:

            def visit(own: Model, rows: Ints, votes: NeighborVotes) -> None:
                collector.add(rows, votes.vote(own.fields.k, own.fields.weighting))

            warnings = search_test_rows(context, model, plan, visit)
            return collector.finish(), warnings

    tables = model.dataset.table, plan.tested.table
    return context.cache.get(tables, (model.key, plan.key), build)


def search_test_rows(
    context: Context, model: Model, plan: ValidationPlan, visit: Visit, k: int | None = None
) -> list[ApiWarning]:
    """Find each test row's neighbors, and call `visit(model, indices of test rows, their votes)`.

    That model is the split's own, since a learned metric chooses k in each. The calls come from
    several threads, in no fixed order. With `k`, that many neighbors are found, or as many as
    there are.
    """
    tested, match = plan.tested.table, match_features(model, plan.tested)
    check_k(model.fields.k, plan.max_k)
    where = _where_for_testing(context, model, plan)
    leaves_out = plan.leaves_out
    # A metric that was learned from the test rows must score them out of fold, as stored rows.
    as_stored = leaves_out or (
        model.is_learned and not plan.refits and not isinstance(plan.validation, OtherDataset)
    )
    done, n_tested = 0, len(plan.actual)
    by_row, found = np.zeros(n_tested, np.int64), []
    warnings: dict[str, ApiWarning] = {}

    def on_found(
        own: Model,
        config: VoteConfig,
        indices: Ints,
        left_out: LeftOut | None,
        found: Ints,
        neighbors: Neighbors,
    ) -> None:
        visit(
            own, indices[found], NeighborVotes(neighbors, config, left_out and left_out.pick(found))
        )

    for own, training, positions in split_models(context, model, plan):
        fitted = fit(context, training, own)
        encoding, config = fitted.encoding, own.vote_config(training, plan.task)
        if not done:
            context.at(training).expect(_seconds_left(own, plan, encoding.width))
        warnings = {
            warning.code: warning for warning in fitted.warnings + learning_warnings(own)
        } | warnings
        n_points = context.piece_bytes // (8 * encoding.width) + 1
        size = min(tested.rows_within(context.piece_bytes), n_points)
        # An index of text keeps no points, and making them all would take many times its memory.
        keeps_points = as_stored and not suits_text_index(encoding, fitted.index.metric)
        # Queries must be float64, so float32 rows are widened a piece at a time.
        keeps_points = keeps_points and tested.nbytes == tested.widened_bytes
        for part, piece in tested.pieces(positions, size, whole_segments=keeps_points):
            indices = np.searchsorted(plan.splitter.tested, part)
            step = context.part(done, n_tested, len(part))
            if keeps_points:
                points = widened(encoding.points_of(piece, context.cache))
            elif as_stored:
                points = encoding.transform_stored(piece, context.cache)
            else:
                points = encoding.transform(queries := match(step, piece.block), context.cache)
                if problems := fitted.query_check.problems(queries, points):
                    by_row[indices] = problems.by_row
                    found.append(problems)
            n_found = min(k or own.fields.k, training.n_rows - leaves_out) + leaves_out
            row_filter = where.for_stored(piece) if where else None
            if row_filter is not None and leaves_out:
                part = np.where(row_filter.matches_itself(piece, context.cache), part, -1)
            left_out = None
            if leaves_out:
                targets = plan.actual[indices].astype(np.float64)
                left_out = LeftOut(part, targets, fitted.weights_of(piece, context.cache))
            on_piece = in_pieces(partial(on_found, own, config, indices, left_out))
            fitted.index.search(points, n_found, step.work, on_piece, row_filter)
            done += len(part)
    return [*warnings.values(), *query_warnings(by_row, found, plan.rows)]


def _where_for_testing(context: Context, model: Model, plan: ValidationPlan) -> Where | None:
    table = model.dataset.table
    if (target := table.schema.target.name) in model.inputs:
        raise InvalidInputError(
            f"`where` reads the target {quote(target)} from each query, so a test would give the "
            "answer away; compare it with a value instead."
        )
    where = resolve_where(context, table, model.fields.where) or Where((), ())
    if plan.leaves_out and (group := getattr(plan.validation, "group", None)) is not None:
        ordering = ordering_of(context, table, group, by_size=False)
        return Where(where.fixed, (*where.varying, (ordering, "ne", group)))
    return where if model.fields.where else None


def split_models(
    context: Context, model: Model, plan: ValidationPlan
) -> Iterator[tuple[Model, Table, Ints]]:
    """Yield each split's model and training table, with the positions of its test rows."""
    table = model.dataset.table
    for number, (train, test) in enumerate(plan.splitter):
        step = context.part(number, plan.splitter.n_splits).part(0, 10, 9)
        if model.is_learned and plan.refits:
            own = learn_from(step, model, train, (plan.key, number))
        else:
            own = with_learned_metric(step, model)
        if train is None:
            yield own, table, test
        else:
            with context.cache.reserve(table.held_bytes, "Splitting the dataset"):
                yield own, table.take(train), test


def _seconds_left(model: Model, plan: ValidationPlan, width: int) -> float:
    """Estimate the time of a validation whose first split has been fitted."""
    n_train, spec = plan.splitter.min_train, model.metric_spec
    refits = (plan.splitter.n_splits - 1) * prepare_seconds(n_train, width, spec)
    return refits + search_seconds(len(plan.actual), n_train, width, spec, model.fields.k)
