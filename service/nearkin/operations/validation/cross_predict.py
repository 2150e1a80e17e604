"""Out-of-sample predictions: which rows a validation tests, and the searches that score them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import orjson
import pyarrow as pa

from nearkin.core.arrays import Floats, Ints
from nearkin.core.features.checks import query_warnings
from nearkin.core.features.encoding import digest, encode
from nearkin.core.neighbors.cost import prepare_seconds, search_seconds
from nearkin.core.neighbors.index import Index
from nearkin.core.neighbors.result import Neighbors
from nearkin.core.predict.voting import NeighborVotes, Predictions, VoteConfig
from nearkin.core.table.schema import Label, TaskName
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning
from nearkin.operations.context import Context
from nearkin.operations.models.fit import Visit, check_k, empty_predictions, fill, fit
from nearkin.operations.models.spec import Model
from nearkin.operations.validation.splitters import plan_folds
from nearkin.operations.validation.test_dataset import match_features, match_targets
from nearkin.schemas.validation import KFold, LeaveOneOut, OtherDataset, ValidationObject
from nearkin.store.records import Dataset

# scikit-learn's stratified split peaks at 80, beside the targets that it is given.
_BYTES_A_ROW = 96


@dataclass(frozen=True, eq=False)
class ValidationPlan:
    """The test rows of one validation, in row order. `actual` is numbers or indices of `classes`.

    `independent` is false where a test row also trains the model that scores another. `max_k` is
    the fewest training rows in any fold. `folds` are positions in `tested`, which is the model's
    own dataset or another; under leave-one-out there are none.
    """

    validation: ValidationObject
    tested: Dataset
    folds: list[Ints]
    positions: Ints
    classes: tuple[Label, ...] | None
    actual: Ints | Floats
    max_k: int
    rows: Ints
    ids: pa.Array | None
    warnings: tuple[ApiWarning, ...] = ()

    @property
    def task(self) -> TaskName:
        return "regression" if self.classes is None else "classification"

    @property
    def independent(self) -> bool:
        return not isinstance(self.validation, LeaveOneOut | KFold)


def plan_validation(context: Context, model: Model, validation: ValidationObject) -> ValidationPlan:
    tested = model.dataset
    if isinstance(validation, OtherDataset) and validation.name != tested.name:
        tested = context.dataset(validation.name)
    table, folds = tested.table, []
    context.require_for_each_row(table, _BYTES_A_ROW, "Validating on")
    if not isinstance(validation, LeaveOneOut | OtherDataset):
        folds = plan_folds(context, table, validation)
    positions = folds[0] if len(folds) == 1 else np.arange(table.n_rows)
    rows, targets, ids = table.row_metadata(positions)
    if isinstance(validation, OtherDataset):
        classes, actual, warnings = match_targets(model.dataset, tested, targets)
        max_k = model.dataset.table.n_rows
    else:
        classes, warnings = table.classes, ()
        actual = targets if classes is None else targets.astype(np.int64)
        max_k = table.n_rows - max(map(len, folds), default=1)
    return ValidationPlan(
        validation, tested, folds, positions, classes, actual, max_k, rows, ids, warnings
    )


@dataclass(frozen=True, eq=False)
class _Scores:
    predictions: Predictions
    warnings: list[ApiWarning]

    @property
    def nbytes(self) -> int:
        return self.predictions.nbytes


def cross_predict(
    context: Context, model: Model, plan: ValidationPlan
) -> tuple[Predictions, list[ApiWarning]]:
    """Return the outcome for each test row, which is kept for as long as the dataset's version."""

    def build() -> _Scores:
        predictions = empty_predictions(context, model, len(plan.actual), plan.classes)

        def visit(rows: Ints, votes: NeighborVotes) -> None:
            fill(predictions, rows, votes.vote(model.fields.k, model.fields.weighting))

        return _Scores(predictions, sweep(context, model, plan, visit))

    key = digest(orjson.dumps([model.complete_fields(), dict(plan.validation)], default=repr))
    scores = context.cache.get((model.dataset.table, plan.tested.table), key, build)
    return scores.predictions, list(scores.warnings)


def sweep(context: Context, model: Model, plan: ValidationPlan, visit: Visit) -> list[ApiWarning]:
    """Search once for each test row, and call `visit(indices of test rows, their ballot)`.

    The calls come from several threads and in no fixed order.
    """
    k, tested, match = model.fields.k, plan.tested.table, match_features(model, plan.tested)
    check_k(k, plan.max_k)
    leaves_out = isinstance(plan.validation, LeaveOneOut)
    by_row, by_column = np.zeros(len(plan.actual), np.int64), []
    warnings: dict[str, ApiWarning] = {}
    done, n_tested = 0, len(plan.actual)
    for training, positions in _rounds(context, model, plan):
        fitted = fit(context, training, model.features, model.metric_spec)
        width, index = fitted.encoding.width, fitted.index
        if not done:
            refits = len(plan.folds[1:]) * prepare_seconds(plan.max_k, width, model.metric_spec)
            searches = search_seconds(n_tested, plan.max_k, width, model.metric_spec, k)
            context.at(training).expect(refits + searches)
        warnings = {warning.code: warning for warning in fitted.warnings} | warnings
        vote_config = model.vote_config(training, plan.classes)
        own_points = index.points() if leaves_out and isinstance(index, Index) else None
        size = min(tested.rows_within(context.piece_bytes), context.piece_bytes // (8 * width) + 1)
        for i, (own, block) in enumerate(tested.blocks(positions, size)):
            block, indices = match(block), np.searchsorted(plan.positions, own)
            points = own_points[i] if own_points else encode(fitted.encoding, block, context.cache)
            own_targets = np.asarray(plan.actual[indices], np.float64) if leaves_out else None
            hand_over = _HandOver(visit, indices, vote_config, own_targets)
            work = context.work.part(done, n_tested, len(block))
            fitted.search(points, k + leaves_out, work, hand_over)
            done += len(block)
            if not leaves_out and (faults := fitted.query_check.faults(block, points)):
                by_row[indices] = faults.by_row
                by_column.append(faults.by_column)
    return [*warnings.values(), *query_warnings(by_row, by_column, plan.rows)]


@dataclass(frozen=True, eq=False)
class _HandOver:
    """Passes a block's neighbors on as a ballot. With its `targets`, each row is left out."""

    visit: Visit
    indices: Ints
    vote_config: VoteConfig
    targets: Floats | None

    def __call__(self, queries: Ints, neighbors: Neighbors) -> None:
        rows, votes = self.indices[queries], NeighborVotes(neighbors, self.vote_config)
        if self.targets is not None:
            votes = replace(votes, left_out=rows, own_targets=self.targets[queries])
        self.visit(rows, votes)


def _rounds(context: Context, model: Model, plan: ValidationPlan) -> Iterator[tuple[Table, Ints]]:
    """Yield each training table, with the positions of its test rows."""
    table = model.dataset.table
    if not plan.folds:
        yield table, plan.positions
    for fold in plan.folds:
        with context.cache.reserve(table.held_bytes, "Splitting the dataset"):
            yield table.take(np.delete(np.arange(table.n_rows), fold)), fold
