"""Out-of-sample predictions: which rows a validation tests, and the searches that score them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import orjson
import pyarrow as pa

from nearkin.core.arrays import Floats, Ints
from nearkin.core.features.checks import query_notices
from nearkin.core.features.encoding import digest, encode
from nearkin.core.neighbors.effort import prepare_seconds, search_seconds
from nearkin.core.neighbors.index import Index
from nearkin.core.neighbors.result import Neighbors
from nearkin.core.notices import Notice
from nearkin.core.table.schema import Label, Task
from nearkin.core.table.table import Table
from nearkin.core.votes import Ballot, Franchise, Outcome
from nearkin.operations.context import Context
from nearkin.operations.fitting import Visit, check_k, fill, fit, new_outcome
from nearkin.operations.folds import plan_folds
from nearkin.operations.matching import match_features, match_targets
from nearkin.operations.model import Model
from nearkin.schemas.validation import KFold, LeaveOneOut, OtherDataset, ValidationObject
from nearkin.store.records import Dataset

# scikit-learn's stratified split peaks at 80, beside the targets that it is given.
_BYTES_A_ROW = 96


@dataclass(frozen=True, eq=False)
class Trial:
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
    notices: tuple[Notice, ...] = ()

    @property
    def task(self) -> Task:
        return "regression" if self.classes is None else "classification"

    @property
    def independent(self) -> bool:
        return not isinstance(self.validation, LeaveOneOut | KFold)


def plan_trial(context: Context, model: Model, validation: ValidationObject) -> Trial:
    tested = model.dataset
    if isinstance(validation, OtherDataset) and validation.name != tested.name:
        tested = context.dataset(validation.name)
    table, folds = tested.table, []
    context.require_for_each_row(table, _BYTES_A_ROW, "Validating on")
    if not isinstance(validation, LeaveOneOut | OtherDataset):
        folds = plan_folds(context, table, validation)
    positions = folds[0] if len(folds) == 1 else np.arange(table.n_rows)
    rows, targets, ids = table.facts(positions)
    if isinstance(validation, OtherDataset):
        classes, actual, notices = match_targets(model.dataset, tested, targets)
        max_k = model.dataset.table.n_rows
    else:
        classes, notices = table.classes, ()
        actual = targets if classes is None else targets.astype(np.int64)
        max_k = table.n_rows - max(map(len, folds), default=1)
    return Trial(validation, tested, folds, positions, classes, actual, max_k, rows, ids, notices)


@dataclass(frozen=True, eq=False)
class _Scores:
    outcome: Outcome
    notices: list[Notice]

    @property
    def nbytes(self) -> int:
        return self.outcome.nbytes


def score_trial(context: Context, model: Model, trial: Trial) -> tuple[Outcome, list[Notice]]:
    """Return the outcome for each test row, which is kept for as long as the dataset's version."""

    def build() -> _Scores:
        outcome = new_outcome(context, model, len(trial.actual), trial.classes)

        def visit(rows: Ints, ballot: Ballot) -> None:
            fill(outcome, rows, ballot.vote(model.fields.k, model.fields.weighting))

        return _Scores(outcome, sweep(context, model, trial, visit))

    key = digest(orjson.dumps([model.complete_fields(), dict(trial.validation)], default=repr))
    scores = context.cache.get((model.dataset.table, trial.tested.table), key, build)
    return scores.outcome, list(scores.notices)


def sweep(context: Context, model: Model, trial: Trial, visit: Visit) -> list[Notice]:
    """Search once for each test row, and call `visit(indices of test rows, their ballot)`.

    The calls come from several threads and in no fixed order.
    """
    k, tested, match = model.fields.k, trial.tested.table, match_features(model, trial.tested)
    check_k(k, trial.max_k)
    leaves_out = isinstance(trial.validation, LeaveOneOut)
    by_row, by_column = np.zeros(len(trial.actual), np.int64), []
    notices: dict[str, Notice] = {}
    done, n_tested = 0, len(trial.actual)
    for training, positions in _rounds(context, model, trial):
        fitted = fit(context, training, model.features, model.recipe)
        width, index = fitted.encoding.width, fitted.index
        if not done:
            refits = len(trial.folds[1:]) * prepare_seconds(trial.max_k, width, model.recipe)
            searches = search_seconds(n_tested, trial.max_k, width, model.recipe, k)
            context.at(training).expect(refits + searches)
        notices = {notice.code: notice for notice in fitted.notices} | notices
        franchise = model.franchise(training, trial.classes)
        own_points = index.points() if leaves_out and isinstance(index, Index) else None
        size = min(tested.rows_within(context.piece_bytes), context.piece_bytes // (8 * width) + 1)
        for i, (own, block) in enumerate(tested.blocks(positions, size)):
            block, indices = match(block), np.searchsorted(trial.positions, own)
            points = own_points[i] if own_points else encode(fitted.encoding, block, context.cache)
            own_targets = np.asarray(trial.actual[indices], np.float64) if leaves_out else None
            hand_over = _HandOver(visit, indices, franchise, own_targets)
            work = context.work.part(done, n_tested, len(block))
            fitted.search(points, k + leaves_out, work, hand_over)
            done += len(block)
            if not leaves_out and (faults := fitted.query_check.faults(block, points)):
                by_row[indices] = faults.by_row
                by_column.append(faults.by_column)
    return [*notices.values(), *query_notices(by_row, by_column, trial.rows)]


@dataclass(frozen=True, eq=False)
class _HandOver:
    """Passes a block's neighbors on as a ballot. With its `targets`, each row is left out."""

    visit: Visit
    indices: Ints
    franchise: Franchise
    targets: Floats | None

    def __call__(self, queries: Ints, neighbors: Neighbors) -> None:
        rows, ballot = self.indices[queries], Ballot(neighbors, self.franchise)
        if self.targets is not None:
            ballot = replace(ballot, left_out=rows, own_targets=self.targets[queries])
        self.visit(rows, ballot)


def _rounds(context: Context, model: Model, trial: Trial) -> Iterator[tuple[Table, Ints]]:
    """Yield each training table, with the positions of its test rows."""
    table = model.dataset.table
    if not trial.folds:
        yield table, trial.positions
    for fold in trial.folds:
        with context.cache.reserve(table.held_bytes, "Splitting the dataset"):
            yield table.take(np.delete(np.arange(table.n_rows), fold)), fold
