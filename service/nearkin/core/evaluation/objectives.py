"""The scores that tuning can optimize.

An objective reduces a candidate model's predictions to one number per test row, however many
classes there are. From those numbers it computes both the score and its bootstrap resamples.
"""

from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.evaluation import areas, classification, regression
from nearkin.core.evaluation.ranking import rank
from nearkin.core.evaluation.rates import ratio
from nearkin.core.evaluation.resampling import Blocks, weighted_sums
from nearkin.core.predict.decisions import DecisionRule, decide
from nearkin.core.predict.predictions import Output
from nearkin.core.predict.scores import ClassScores

OVERALL = ("accuracy", "error_rate", "balanced_accuracy", "mcc", "macro_f1")
BINARY = ("tpr", "fpr", "tnr", "fnr", "recall", "precision", "npv", "f1")
AREAS = ("roc_auc", "average_precision")
ERRORS = ("mse", "rmse", "mae", "r2")
_LOSSES = ("brier", "log_loss", "risk")
LOWER_IS_BETTER = frozenset({"error_rate", *_LOSSES, "fpr", "fnr", "mse", "rmse", "mae"})

_MAX_STEPS = 64

RowValues = NDArray[Any]


class Objective(Protocol):
    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype in which the results of `keep` are stored."""

    @property
    def width(self) -> int:
        """The number of classes or steps that `resample` counts rows in."""

    def keep(self, rows: Ints, output: Output) -> RowValues:
        """Reduce the predictions for the test rows `rows` to one number each."""

    def on(self, rows: Bools) -> Self:
        """Return the objective for some of the test rows."""

    def score(self, kept: RowValues) -> float:
        """Return the score over all test rows."""

    def resample(self, kept: RowValues, blocks: Blocks, draw_counts: Floats) -> Floats:
        """Return each resample's score, up to a constant. `draw_counts` is as from `draws`."""


def make_objective(
    name: str, actual: Floats | Ints, n_classes: int, rule: DecisionRule
) -> Objective:
    """Return the objective called `name`. `rule` must have the positive class or costs it needs."""
    if name in ERRORS:
        return _Error(name, np.asarray(actual, np.float64))
    labels = np.asarray(actual, np.int64)
    if name in AREAS:
        assert rule.positive is not None
        return _Area(name, labels, rule.positive)
    if name in ("accuracy", "error_rate", *_LOSSES):
        return _RowMean(name, labels, rule)
    return _Tallied(name, labels, n_classes, rule)


@dataclass(frozen=True, eq=False)
class _OfRows:
    name: str
    actual: RowValues

    def on(self, rows: Bools) -> Self:
        return replace(self, actual=self.actual[rows])


@dataclass(frozen=True, eq=False)
class _RowMean(_OfRows):
    rule: DecisionRule
    width = 1

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float64 if self.name in _LOSSES else np.bool_)

    def keep(self, rows: Ints, output: Output) -> RowValues:
        assert isinstance(output, ClassScores)
        actual = self.actual[rows]
        if self.name == "brier":
            return classification.brier_losses(output, actual, self.rule.positive)
        if self.name == "log_loss":
            return classification.log_losses(output, actual)
        predicted = decide(self.rule, output)
        if self.name == "risk":
            assert self.rule.costs is not None
            return self.rule.costs[actual, predicted]
        return np.asarray(predicted == actual if self.name == "accuracy" else predicted != actual)

    def score(self, kept: RowValues) -> float:
        return float(kept.mean())

    def resample(self, kept: RowValues, blocks: Blocks, draw_counts: Floats) -> Floats:
        return ratio(
            weighted_sums(draw_counts, blocks.sums(kept)), weighted_sums(draw_counts, blocks.sums())
        )


@dataclass(frozen=True, eq=False)
class _Tallied(_OfRows):
    n_classes: int
    rule: DecisionRule

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.min_scalar_type(self.n_classes)

    @property
    def width(self) -> int:
        return self.n_classes if self.name in OVERALL else 2

    def keep(self, rows: Ints, output: Output) -> RowValues:
        assert isinstance(output, ClassScores)
        return decide(self.rule, output)

    def score(self, kept: RowValues) -> float:
        return float(self._figure(classification.tally(*self._labels(kept))))

    def resample(self, kept: RowValues, blocks: Blocks, draw_counts: Floats) -> Floats:
        actual, predicted, n_classes = self._labels(kept)
        parts = ((actual, None), (predicted, None), (actual, actual == predicted))
        # Products of counts are exact, so BLAS gives the same bits however it splits the work.
        totals = (draw_counts @ blocks.tally(labels, n_classes, mask) for labels, mask in parts)
        return self._figure(classification.ClassCounts(*totals))

    def _labels(self, kept: RowValues) -> tuple[Ints, Ints, int]:
        if self.name in OVERALL:
            return self.actual, kept.astype(np.int64), self.n_classes
        positive = self.rule.positive
        return (self.actual == positive).astype(np.int64), (kept == positive).astype(np.int64), 2

    def _figure(self, counts: classification.ClassCounts) -> Floats:
        if self.name in OVERALL:
            return classification.overall_figures(counts)[self.name]
        return classification.binary_figures(counts, 1)[self.name]


@dataclass(frozen=True, eq=False)
class _Area(_OfRows):
    positive: int
    dtype = np.dtype(np.float64)
    width = _MAX_STEPS

    def keep(self, rows: Ints, output: Output) -> RowValues:
        assert isinstance(output, ClassScores)
        return output.of(self.positive)

    def score(self, kept: RowValues) -> float:
        ranking = rank(kept, self.actual == self.positive)
        return ranking.auc if self.name == "roc_auc" else ranking.average_precision

    def resample(self, kept: RowValues, blocks: Blocks, draw_counts: Floats) -> Floats:
        is_positive = self.actual == self.positive
        ranking = rank(kept, is_positive)
        points = np.union1d(
            areas.coarse_points(ranking.tp, _MAX_STEPS // 2),
            areas.coarse_points(ranking.fp, _MAX_STEPS // 2),
        )
        edges = ranking.thresholds[points[1:]]
        steps = np.searchsorted(-edges, -kept)
        figure = areas.auc_of_steps if self.name == "roc_auc" else areas.average_precision_of_steps
        kinds = (is_positive, ~is_positive)
        return figure(*(draw_counts @ blocks.tally(steps, len(edges), kind) for kind in kinds))


@dataclass(frozen=True, eq=False)
class _Error(_OfRows):
    dtype = np.dtype(np.float64)
    width = 1

    def keep(self, rows: Ints, output: Output) -> RowValues:
        assert not isinstance(output, ClassScores)
        return output

    def score(self, kept: RowValues) -> float:
        return regression.error_figures(self.actual, kept)[self.name]

    def resample(self, kept: RowValues, blocks: Blocks, draw_counts: Floats) -> Floats:
        return regression.resampled_errors(self.actual, kept, blocks, draw_counts)[self.name]
