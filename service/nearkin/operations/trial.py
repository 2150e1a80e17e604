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
from nearkin.core.neighbors.result import Neighbors
from nearkin.core.neighbors.search import search
from nearkin.core.notices import Notice
from nearkin.core.table.block import Block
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
    notices: tuple[Notice, ...] = ()

    @property
    def task(self) -> Task:
        return "regression" if self.classes is None else "classification"

    @property
    def independent(self) -> bool:
        return not isinstance(self.validation, LeaveOneOut | KFold)

    @property
    def rows(self) -> Ints:
        return self.tested.table.rows[self.positions]

    @property
    def ids(self) -> pa.Array | None:
        return self.tested.table.ids(self.positions)


def plan_trial(context: Context, model: Model, validation: ValidationObject) -> Trial:
    table = model.dataset.table
    if isinstance(validation, OtherDataset):
        same = validation.name == model.dataset.name
        tested = model.dataset if same else context.dataset(validation.name)
        classes, actual, notices = match_targets(model.dataset, tested)
        positions = np.arange(tested.table.n_rows)
        return Trial(validation, tested, [], positions, classes, actual, table.n_rows, notices)
    folds = [] if isinstance(validation, LeaveOneOut) else plan_folds(context, table, validation)
    positions = folds[0] if len(folds) == 1 else np.arange(table.n_rows)
    targets = table.targets[positions]
    actual = targets if table.classes is None else targets.astype(np.int64)
    max_k = table.n_rows - max(map(len, folds), default=1)
    return Trial(validation, model.dataset, folds, positions, table.classes, actual, max_k)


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
    k, table = model.fields.k, model.dataset.table
    check_k(k, trial.max_k)
    leaves_out = isinstance(trial.validation, LeaveOneOut)
    by_row, by_column = np.zeros(len(trial.actual), np.int64), []
    notices: dict[str, Notice] = {}
    done, n_tested = 0, len(trial.actual)
    for training, blocks in _rounds(context, model, trial):
        fitted = fit(context, training, model.features, model.recipe)
        if not done:
            width = fitted.encoding.width
            refits = len(trial.folds[1:]) * prepare_seconds(trial.max_k, width, model.recipe)
            context.expect(refits + search_seconds(n_tested, trial.max_k, width, model.recipe, k))
        notices = {notice.code: notice for notice in fitted.notices} | notices
        franchise = model.franchise(training, trial.classes)
        own_points = fitted.index.points() if leaves_out else []
        for i, (indices, block) in enumerate(blocks):
            points = own_points[i] if leaves_out else encode(fitted.encoding, block, context.cache)
            work = context.work.part(done, n_tested, len(block))
            hand_over = _HandOver(visit, indices, franchise, table.targets if leaves_out else None)
            search(fitted.index, points, k + leaves_out, work, hand_over)
            done += len(block)
            if not leaves_out and (faults := fitted.query_check.faults(block, points)):
                by_row[indices] = faults.by_row
                by_column.append(faults.by_column)
    return [*notices.values(), *query_notices(by_row, by_column, trial.rows)]


@dataclass(frozen=True, eq=False)
class _HandOver:
    """Passes a block's neighbors on as a ballot. With `targets`, rows are left out of theirs."""

    visit: Visit
    indices: Ints
    franchise: Franchise
    targets: Floats | None

    def __call__(self, queries: Ints, neighbors: Neighbors) -> None:
        rows, ballot = self.indices[queries], Ballot(neighbors, self.franchise)
        if self.targets is not None:
            ballot = replace(ballot, left_out=rows, own_targets=self.targets[rows])
        self.visit(rows, ballot)


def _rounds(
    context: Context, model: Model, trial: Trial
) -> Iterator[tuple[Table, list[tuple[Ints, Block]]]]:
    """Yield each training table, with blocks of its test rows and their indices in the trial."""
    table, tested = model.dataset.table, trial.tested.table
    if not trial.folds:
        blocks = match_features(model, trial.tested)
        yield table, list(zip(np.split(trial.positions, tested.starts[1:-1]), blocks, strict=True))
    for fold in trial.folds:
        with context.cache.reserve(table.nbytes, "Splitting the dataset"):
            training, test = table.take(np.delete(np.arange(table.n_rows), fold)), table.take(fold)
            indices = np.split(np.searchsorted(trial.positions, fold), test.starts[1:-1])
            yield training, [(own, s.block) for own, s in zip(indices, test.segments, strict=True)]
