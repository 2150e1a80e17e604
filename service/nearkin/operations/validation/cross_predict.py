"""Out-of-sample predictions: each test row is predicted by a model that did not train on it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from nearkin.core.arrays import Floats, Ints
from nearkin.core.features.checks import query_warnings
from nearkin.core.neighbors.cost import prepare_seconds, search_seconds
from nearkin.core.neighbors.result import Neighbors
from nearkin.core.predict.voting import NeighborVotes, Predictions, VoteConfig
from nearkin.core.table.schema import Task
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning
from nearkin.operations.context import Context
from nearkin.operations.models.fit import check_k, empty_predictions, fit
from nearkin.operations.models.spec import Model
from nearkin.operations.validation.splitters import Splitter, make_splitter
from nearkin.operations.validation.test_dataset import match_features, match_targets
from nearkin.schemas.validation import KFold, LeaveOneOut, OtherDataset, ValidationObject
from nearkin.store.records import Dataset

Visit = Callable[[Ints, NeighborVotes], None]

# scikit-learn's stratified split peaks at 80 bytes a row, besides the targets that it is given.
_BYTES_PER_ROW = 96


@dataclass(frozen=True, eq=False)
class ValidationPlan:
    """The test rows of a validation, in row order, and the splits that test them.

    They are rows of `tested`, which is the model's own dataset or a separate one. `actual` has
    their targets, `rows` their row numbers and `ids` their ids.
    """

    validation: ValidationObject
    tested: Dataset
    splitter: Splitter
    task: Task
    actual: Ints | Floats
    rows: Ints
    ids: pa.Array | None
    warnings: list[ApiWarning]

    @property
    def max_k(self) -> int:
        return self.splitter.min_train

    @property
    def independent(self) -> bool:
        """False if some test rows are training rows for other test rows."""
        return not isinstance(self.validation, LeaveOneOut | KFold)


def plan_validation(context: Context, model: Model, validation: ValidationObject) -> ValidationPlan:
    tested = model.dataset
    if isinstance(validation, OtherDataset):
        tested = context.dataset(validation.name)
    context.require_for_each_row(tested.table, _BYTES_PER_ROW, "Validating on")
    splitter = make_splitter(context, model.dataset.table, tested.table, validation)
    rows, targets, ids = tested.table.row_metadata(splitter.tested)
    task, warnings = tested.table.task, list[ApiWarning]()
    if isinstance(validation, OtherDataset):
        task, targets, warnings = match_targets(model.dataset, tested, targets)
    actual = targets.astype(np.int64) if task.is_classification else targets
    return ValidationPlan(validation, tested, splitter, task, actual, rows, ids, warnings)


def cross_predict(
    context: Context, model: Model, plan: ValidationPlan
) -> tuple[Predictions, list[ApiWarning]]:
    """Predict each test row. The result is cached until one of the datasets changes."""

    def build() -> tuple[Predictions, list[ApiWarning]]:
        predictions = empty_predictions(context, model, len(plan.actual), plan.task)

        def visit(rows: Ints, votes: NeighborVotes) -> None:
            predictions.fill(rows, votes.vote(model.fields.k, model.fields.weighting))

        return predictions, search_test_rows(context, model, plan, visit)

    tables = model.dataset.table, plan.tested.table
    return context.cache.get(tables, (model.key, repr(plan.validation)), build)


def search_test_rows(
    context: Context, model: Model, plan: ValidationPlan, visit: Visit
) -> list[ApiWarning]:
    """Find each test row's neighbors, and call `visit(indices of test rows, their votes)`.

    The calls come from several threads, in no fixed order.
    """
    k, tested, match = model.fields.k, plan.tested.table, match_features(model, plan.tested)
    check_k(k, plan.max_k)
    leaves_out = isinstance(plan.validation, LeaveOneOut)
    done, n_tested = 0, len(plan.actual)
    by_row, by_column = np.zeros(n_tested, np.int64), []
    warnings: dict[str, ApiWarning] = {}

    def on_found(config: VoteConfig, indices: Ints, queries: Ints, neighbors: Neighbors) -> None:
        rows = indices[queries]
        left_out = (rows, plan.actual[rows].astype(np.float64)) if leaves_out else ()
        visit(rows, NeighborVotes(neighbors, config, *left_out))

    for training, positions in _training_tables(context, model.dataset.table, plan.splitter):
        fitted = fit(context, training, model.metric_spec)
        encoding, config = fitted.encoding, model.vote_config(training, plan.task)
        if not done:
            context.at(training).expect(_seconds_left(model, plan, encoding.width))
        warnings = {warning.code: warning for warning in fitted.warnings} | warnings
        n_points = context.piece_bytes // (8 * encoding.width) + 1
        size = min(tested.rows_within(context.piece_bytes), n_points)
        for own, piece in tested.pieces(positions, size):
            indices = np.searchsorted(plan.splitter.tested, own)
            if leaves_out:
                points = encoding.points_of(piece, context.cache)
            else:
                points = encoding.transform(queries := match(piece.block), context.cache)
                if problems := fitted.query_check.problems(queries, points):
                    by_row[indices] = problems.by_row
                    by_column.append(problems.by_column)
            work = context.work.part(done, n_tested, len(own))
            fitted.index.search(points, k + leaves_out, work, partial(on_found, config, indices))
            done += len(own)
    return [*warnings.values(), *query_warnings(by_row, by_column, plan.rows)]


def _training_tables(
    context: Context, table: Table, splitter: Splitter
) -> Iterator[tuple[Table, Ints]]:
    """Yield each split's training table, with the positions of its test rows."""
    for train, test in splitter:
        if train is None:
            yield table, test
        else:
            with context.cache.reserve(table.held_bytes, "Splitting the dataset"):
                yield table.take(train), test


def _seconds_left(model: Model, plan: ValidationPlan, width: int) -> float:
    """Estimate the time of a validation whose first split has been fitted."""
    n_train, spec = plan.splitter.min_train, model.metric_spec
    refits = (plan.splitter.n_splits - 1) * prepare_seconds(n_train, width, spec)
    return refits + search_seconds(len(plan.actual), n_train, width, spec, model.fields.k)
