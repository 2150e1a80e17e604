"""Judging each cell by what the other cells of its row predict for it.

Each column is predicted by the learned metric's quick trees. No neighbors vote, since the nearest
rows of a repeated error are its repeats. A row is judged by the trees that saw no copy of it.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
from scipy.special import logsumexp

from nearkin.core.arrays import Floats, Hashes, Ints
from nearkin.core.cleaning.cells import Span, amounts_of, as_stored, kind_of, levels_of, numbers_of
from nearkin.core.cleaning.surprise import Residuals, Warp, judge_levels
from nearkin.core.learned import N_FOLDS
from nearkin.core.learned.blending import constant_score, quick_score
from nearkin.core.learned.inputs import MAX_CODES
from nearkin.core.learned.problem import CODE, ORDERED, Problem
from nearkin.core.learned.scores import Score, raw_scores
from nearkin.core.table.hashes import hash_numbers
from nearkin.core.table.levels import level_of
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.core.work import Work

KINDS = ("number", "category", "date")
_LEAST_ROWS, _LEAST_LEVEL_ROWS, _MOST_LEVELS, _MOST_HELD, _DONORS = 30, 3, 250, 1000, 16
# Warped numbers are clipped to this size for the trees, and a gap lies beyond it.
_CLIP, _GAP = 3.5, -9
# Copies count as separate rows if they are more than this share of the table.
_COMMON = 0.05
# A row lists up to this many cells. Each after the first must be this surprising.
_MOST_CELLS, _NOTABLE = 3, 4.0


class NumberColumn(NamedTuple):
    """No marker is ever expected. The `usual` ones are read as gaps, and the `rare` ones judged.

    What is expected is the nearest of `held`, which are some of the column's own numbers.
    """

    name: str
    is_date: bool
    warp: Warp
    span: Span
    usual: list[float]
    rare: Floats
    held: Floats

    def read(self, rows: Segment) -> Floats:
        numbers = numbers_of(rows, self.name)
        return self.warp.of(np.where(np.isin(numbers, self.usual), np.nan, numbers))

    def shown(self, height: float) -> Any:
        (number,) = self.span.nearest(self.held[[abs(self.warp.of(self.held) - height).argmin()]])
        return str(np.datetime64(int(number // 1), "D")) if self.is_date else number


class LevelColumn(NamedTuple):
    """`levels` are the commonest values, in that order. The others share the next code."""

    name: str
    levels: list[Any]
    spellings: list[Any]

    def read(self, rows: Segment) -> Floats:
        code_of = {level_of(level): code for code, level in enumerate(self.levels)}
        coded = pc.dictionary_encode(levels_of(rows, self.name))
        codes = [code_of.get(level_of(own), len(code_of)) for own in coded.dictionary.to_pylist()]
        return np.asarray(np.append(codes, np.nan)[coded.indices.fill_null(-1).to_numpy()])

    def shown(self, code: float) -> Any:
        return self.spellings[int(code)]


class Predictor(NamedTuple):
    """The trees of the column at `place`, with its `residuals` or the `counts` of its codes."""

    place: int
    score: Score
    residuals: Residuals | None
    counts: Ints

    def judge(self, values: Floats, inputs: Floats, folds: Ints) -> tuple[Floats, Floats]:
        """Return each row's surprise, which is 0 in a gap, and the value that was expected."""
        actual, raw = np.nan_to_num(values[:, self.place]), _outputs(self.score, inputs, folds)
        if self.residuals is None:
            codes = actual.clip(0, len(self.counts) - 1).astype(np.int64)
            surprises, expected = judge_levels(codes, raw, self.counts)
        else:
            surprises, expected = self.residuals.judge(actual, raw[:, 0])
        return np.where(np.isnan(values[:, self.place]), 0, surprises), expected


class Cell(NamedTuple):
    column: str
    expected: Any
    score: float


@dataclass(frozen=True, eq=False)
class Judge:
    """`donors` are some rows' inputs. They are NaN in a column whose gaps the trees know."""

    columns: list[NumberColumn | LevelColumn]
    predictors: list[Predictor]
    donors: Floats

    def scores(self, rows: Segment) -> Floats:
        """Return the log of how much likelier each row is with one wrong cell than with none."""
        values = _values(self.columns, rows)
        surprises = self._judge(values, _folds(_hashes(values)))[0]
        return np.asarray(logsumexp(surprises, axis=0) - np.log(len(surprises)))

    def cells(self, rows: Segment) -> list[list[Cell]]:
        """Return each row's most surprising cell, and those that stay so once it is corrected."""
        values, found = _values(self.columns, rows), [list[Cell]() for _ in range(len(rows))]
        folds, places = _folds(_hashes(values)), [own.place for own in self.predictors]
        is_open, left = ~np.isnan(values[:, places].T), np.arange(len(rows))
        for turn in range(_MOST_CELLS):
            surprises, expected = self._judge(values[left], folds[left])
            surprises[~is_open[:, left]] = -np.inf
            for at, (i, j) in enumerate(zip(left, surprises.argmax(axis=0), strict=True)):
                if surprises[j, at] > (_NOTABLE if turn else -np.inf):
                    column, value = self.columns[places[j]], expected[j, at]
                    found[i].append(Cell(column.name, column.shown(value), surprises[j, at].item()))
                    values[i, places[j]], is_open[j, i] = value, False
            left = left[[len(found[i]) > turn for i in left]]
        return found

    def _judge(self, values: Floats, folds: Ints) -> Floats:
        """Return the surprises and the expected values, as (2, n_predictors, n_rows)."""
        inputs = _inputs(self.columns, values)
        found = self._judge_as(values, inputs, folds)
        # The trees would misread a gap that they have not learned, so it gets the kindest value.
        is_unknown = np.isnan(values) & ~np.isnan(self.donors[0])
        rows = np.flatnonzero(is_unknown.any(axis=1))
        for turn, donor in enumerate(self.donors if len(rows) else ()):
            guessed = np.where(is_unknown[rows], donor, inputs[rows])
            own, best = self._judge_as(values[rows], guessed, folds[rows]), found[:, :, rows]
            found[:, :, rows] = np.where((own[0] < best[0]) | (turn == 0), own, best)
        return found

    def _judge_as(self, values: Floats, inputs: Floats, folds: Ints) -> Floats:
        return np.stack([own.judge(values, inputs, folds) for own in self.predictors], axis=1)


def fit_judge(table: Table, checked: Sequence[str], n_rows: int, work: Work) -> Judge:
    """Fit to a sample of `n_rows` rows. A column with no value in those is not checked."""
    names = [name for name in table.schema.by_name if kind_of(table.schema, name) in KINDS]
    hashes = np.concatenate(table.map(Segment.hash_columns, names))
    drawn = np.random.default_rng(0).permutation(table.n_rows)[:n_rows]
    sample = table.fetch(np.sort(np.argsort(hashes)[drawn]))
    columns = [own for name in names if (own := _column(table, sample, name)) is not None]
    values, folds = _training_rows(_values(columns, sample))
    inputs = _inputs(columns, values)
    places = [j for j, column in enumerate(columns) if column.name in checked]
    predictors = [
        _predictor(columns, j, values[:, j], inputs, folds, work.part(i, len(places)))
        for i, j in enumerate(places)
    ]
    has_gaps = np.isnan(values).sum(axis=0) >= _LEAST_ROWS
    donors = inputs[:: len(inputs) // _DONORS + 1]
    return Judge(columns, predictors, np.where(has_gaps, np.nan, donors))


def _column(table: Table, sample: Segment, name: str) -> NumberColumn | LevelColumn | None:
    if (kind := kind_of(table.schema, name)) == "category":
        counts = Counter(levels_of(sample, name).drop_null().to_pylist())
        ordered = sorted(counts, key=lambda level: (-counts[level], level))[:_MOST_LEVELS]
        levels = [own for own in ordered if counts[own] >= _LEAST_LEVEL_ROWS] or ordered[:1]
        return LevelColumn(name, levels, as_stored(table, name, levels)) if levels else None
    if not len(known := amounts_of(sample, name)):
        return None
    numbers, markers = numbers_of(sample, name), table.schema.by_name[name].markers
    usual = [own for own in markers if np.mean(numbers == own) > _COMMON]
    rare, held = np.setdiff1d(markers, usual), np.unique(known)
    held = held[:: len(held) // _MOST_HELD + 1]
    return NumberColumn(
        name, kind == "date", Warp.fit(known), Span.of(table, name), usual, rare, held
    )


def _values(columns: Sequence[NumberColumn | LevelColumn], rows: Segment) -> Floats:
    """Return each cell's warped number or code, with NaN in a gap."""
    return np.column_stack([np.zeros((len(rows), 0)), *(column.read(rows) for column in columns)])


def _inputs(columns: Sequence[NumberColumn | LevelColumn], values: Floats) -> Floats:
    gaps = [len(own.levels) + 1 if isinstance(own, LevelColumn) else _GAP for own in columns]
    clipped = np.where(np.equal(gaps, _GAP), values.clip(-_CLIP, _CLIP), values)
    return np.ascontiguousarray(np.where(np.isnan(values), gaps, clipped))


def _hashes(values: Floats) -> Hashes:
    """The last bits of a warped number differ between CPUs, and must not decide its row's fold."""
    return hash_numbers(values.astype(np.float32).astype(np.float64))


def _folds(hashes: Hashes) -> Ints:
    return (hashes % np.uint64(N_FOLDS)).astype(np.int64)


def _training_rows(values: Floats) -> tuple[Floats, Ints]:
    """Return the rows in an order of their own, with their folds.

    Copies count once. But where it is usual for rows to repeat, they are spread over the folds.
    """
    hashes, firsts, sizes = np.unique(_hashes(values), return_index=True, return_counts=True)
    is_usual = (sizes > max(_COMMON * len(values), N_FOLDS)) | (2 * len(sizes) < len(values))
    kinds = np.repeat(np.arange(len(sizes)), np.where(is_usual, sizes, 1))
    ranks = np.arange(len(kinds)) - np.searchsorted(kinds, kinds)
    return values[firsts[kinds]], (_folds(hashes)[kinds] + ranks) % N_FOLDS


def _predictor(
    columns: Sequence[NumberColumn | LevelColumn],
    place: int,
    actual: Floats,
    inputs: Floats,
    folds: Ints,
    work: Work,
) -> Predictor:
    column, is_known = columns[place], ~np.isnan(actual)
    if isinstance(column, NumberColumn):
        is_known &= ~np.isin(actual, column.warp.of(column.rare))
    actual, inputs, folds = actual[is_known], inputs[is_known], folds[is_known]
    if isinstance(column, LevelColumn):
        last = min(len(column.levels), MAX_CODES)
        targets = np.eye(last + 1)[actual.clip(0, last).astype(np.int64)]
    else:
        targets = actual.clip(-_CLIP, _CLIP)[:, None]
    kinds = np.array([CODE if isinstance(own, LevelColumn) else ORDERED for own in columns])
    problem = Problem([inputs.astype(np.float32)] * N_FOLDS, kinds, targets, folds)
    problem = problem.without((np.arange(len(kinds)) == place) | (np.ptp(inputs, axis=0) == 0))
    can_learn = len(actual) >= _LEAST_ROWS and len(np.unique(folds)) == N_FOLDS
    score = quick_score(problem, work) if can_learn else constant_score(problem)
    if isinstance(column, LevelColumn):
        return Predictor(place, score, None, targets.sum(axis=0).astype(np.int64))
    residuals = Residuals.fit(actual, _outputs(score, inputs, folds)[:, 0])
    return Predictor(place, score, residuals, np.zeros(0, np.int64))


def _outputs(score: Score, inputs: Floats, folds: Ints) -> Floats:
    return raw_scores(score.trees, score.network, folds, inputs) + score.bias
