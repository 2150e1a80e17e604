"""Intervals for rows with gaps, from the errors on stored rows that have had cells hidden."""

from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.cleaning.gaps import gaps_in
from nearkin.core.evaluation.conformal import NumberCalibration
from nearkin.core.learned import ALL_FOLDS, N_FOLDS
from nearkin.core.learned.blending import constant_score, quick_score
from nearkin.core.learned.hiding import FEWEST_COPIED, hidden, spread_over
from nearkin.core.learned.problem import ORDERED, Problem
from nearkin.core.learned.score_map import LearnedEncoding
from nearkin.core.learned.scores import Score, raw_scores
from nearkin.core.model import FittedModel
from nearkin.core.runtime import Runtime

_MOST_TESTS, _TESTS_A_ROW, _ROWS_A_CUT, _BYTES_PER_CELL = 4000, 10, 100, 48


class GapIntervals(NamedTuple):
    """`score` predicts the root of an error's size from a row's gaps and its place among `cuts`.

    `calibration` has the errors on `n_rows` rows, by ranges of that size and relative to it.
    """

    score: Score
    cuts: Floats
    calibration: NumberCalibration
    n_rows: int

    @staticmethod
    def fit(model: FittedModel, piece_rows: int, run: Runtime) -> "GapIntervals":
        table, names = model.table, model.spec.features
        positions = spread_over(table.n_rows, min(_TESTS_A_ROW * table.n_rows, _MOST_TESTS))
        n_bytes = len(positions) * (_BYTES_PER_CELL * len(names) + table.nbytes // table.n_rows)
        run.cache.require(n_bytes, "Testing rows with gaps")
        pieces = np.split(positions, range(piece_rows, len(positions), piece_rows))
        tests = (_test(model, own, seed, run) for seed, own in enumerate(pieces, 1))
        gaps, predicted, actual = map(np.concatenate, zip(*tests, strict=True))
        distinct, owners = np.unique(positions, return_inverse=True)
        cuts = np.quantile(predicted, np.linspace(0, 1, len(distinct) // _ROWS_A_CUT + 2)[1:-1])
        inputs, errors = _inputs(gaps, predicted, cuts), abs(predicted - actual)
        roots, folds = np.sqrt(errors / (errors.mean() or 1))[:, None], owners % N_FOLDS
        kinds = np.full(inputs.shape[1], ORDERED)
        problem = Problem([inputs.astype(np.float32)] * N_FOLDS, kinds, roots, folds)
        can_learn = len(distinct) >= FEWEST_COPIED
        score = quick_score(problem, run.work) if can_learn else constant_score(problem)
        sizes = _sizes(score, inputs, folds)
        calibration = NumberCalibration.of(sizes, sizes + errors, sizes)
        return GapIntervals(score, cuts, calibration, len(distinct))

    def reach(
        self, gaps: Bools, predicted: Floats, coverage: float, drifts: Floats | None
    ) -> Floats:
        """Return half the width of each row's interval, or NaN if the rows were too few."""
        folds = np.full(len(gaps), ALL_FOLDS)
        sizes = _sizes(self.score, _inputs(gaps, predicted, self.cuts), folds)
        coverage *= 1 + 1 / self.n_rows  # The tests of one row are no more evidence than that row.
        return self.calibration.intervals(sizes, sizes, coverage, drifts)[:, 1] - sizes


def _test(
    model: FittedModel, positions: Ints, seed: int, run: Runtime
) -> tuple[Bools, Floats, Floats]:
    """Hide cells of some stored rows. Return their gaps, their predictions and their targets."""
    distinct, owners = np.unique(positions, return_inverse=True)
    whole = model.table.fetch(distinct).take(owners)
    rows, points = hidden(whole, model.spec.features, seed), None
    if isinstance(model.encoding, LearnedEncoding):
        points = model.encoding.transform_as(rows.block, whole, run.cache)
    predicted = model.predict(model.leave_out(rows, positions, run, points), run).votes.output
    gaps = gaps_in(rows.schema, rows.block, model.spec.features)
    return gaps, np.asarray(predicted), rows.targets(model.task)


def _inputs(gaps: Bools, predicted: Floats, cuts: Floats) -> Floats:
    return np.column_stack([gaps, gaps.mean(axis=1), cuts.searchsorted(predicted)])


def _sizes(score: Score, inputs: Floats, folds: Ints) -> Floats:
    sums = raw_scores(score.trees, score.network, folds, inputs)[:, 0]
    return np.maximum(sums / np.where(folds == ALL_FOLDS, N_FOLDS, 1) + score.bias, 0) ** 2
