"""Conformal prediction: label sets and intervals that cover the truth with a stated probability."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.predict.decisions import VOTE_TOLERANCE
from nearkin.core.predict.scores import ClassScores

# Keeps rounding error from pushing a whole rank, such as 0.7 × 10, up to the next one.
_ROUNDING = 1 - 1e-12
# Adaptive intervals are calibrated within up to this many ranges of the prediction.
_MAX_RANGES, _ROWS_PER_RANGE = 5, 150
# Added to every spread, as a share of the mean spread, so that agreeing neighbors give some width.
_FLOOR = 0.1


def rows_needed(coverage: float) -> int:
    """Return the fewest calibration rows that give a finite limit."""
    return math.ceil(coverage * _ROUNDING / (1 - coverage * _ROUNDING))


def _limit(scores: Floats, coverage: float, margin: float) -> float:
    """Return the conformal quantile of ascending `scores`, or infinity if they are too few.

    It aims to miss less than `coverage` allows, by the share `margin`, as far as the scores go.
    """
    levels = coverage, coverage + margin * (1 - coverage)
    rank, raised = (math.ceil((len(scores) + 1) * level * _ROUNDING) for level in levels)
    return float(scores[min(raised, len(scores)) - 1]) if rank <= len(scores) else math.inf


def _sorted_by_group(scores: Floats, groups: Ints, n_groups: int) -> list[Floats]:
    ends = np.cumsum(np.bincount(groups, minlength=n_groups))
    return np.split(scores[np.lexsort((scores, groups))], ends[:-1])


@dataclass(frozen=True, eq=False)
class LabelCalibration:
    """The negated probabilities of the true classes, ascending: for all rows, or for each class.

    `sample` has the probabilities of some of these rows.
    """

    scores: list[Floats]
    sample: ClassScores
    margin: float = 0

    @classmethod
    def of(cls, probabilities: ClassScores, actual: Ints, adaptive: bool) -> "LabelCalibration":
        n_groups = probabilities.n_classes if adaptive else 1
        scores = _sorted_by_group(-probabilities.of(actual), actual * adaptive, n_groups)
        return cls(scores, probabilities[np.arange(0, len(actual), len(actual) // 1000 + 1)])

    def limits(self, coverage: float) -> Floats:
        return np.array([_limit(own, coverage, self.margin) for own in self.scores])


def label_sets(probabilities: Floats, limits: Floats) -> Bools:
    """Return a mask of the classes in each row's set. The most probable are always included."""
    least = np.minimum(-limits, probabilities.max(axis=1, keepdims=True))
    return np.asarray(probabilities >= least * (1 - VOTE_TOLERANCE))


@dataclass(frozen=True, eq=False)
class NumberCalibration:
    """The absolute errors, ascending, within each range of the prediction that `edges` divide.

    With spreads, each error has been divided by its row's spread plus `floor`. No interval goes
    below `least`.
    """

    scores: list[Floats]
    edges: Floats
    floor: float
    least: float = -math.inf
    margin: float = 0

    @classmethod
    def of(cls, predicted: Floats, actual: Floats, spreads: Floats | None) -> "NumberCalibration":
        errors = np.abs(predicted - actual)
        if spreads is None or not len(errors):
            return cls([np.sort(errors)], np.zeros(0), 1.0)
        edges = np.zeros(0)
        if (n_ranges := min(_MAX_RANGES, len(errors) // _ROWS_PER_RANGE)) > 1:
            edges = np.unique(np.quantile(predicted, np.arange(1, n_ranges) / n_ranges))
        floor, ranges = spread_floor(spreads), edges.searchsorted(predicted)
        return cls(
            _sorted_by_group(errors / (spreads + floor), ranges, len(edges) + 1), edges, floor
        )

    def limits(self, coverage: float) -> Floats:
        """A range with too few rows takes the limit of all rows."""
        limits = np.array([_limit(own, coverage, self.margin) for own in self.scores])
        if len(limits) > 1 and np.isinf(limits).any():
            limits[np.isinf(limits)] = _limit(
                np.sort(np.concatenate(self.scores)), coverage, self.margin
            )
        return limits

    def intervals(
        self,
        predicted: Floats,
        spreads: Floats | None,
        coverage: float,
        drifts: Floats | None = None,
    ) -> Floats:
        """Return each row's interval, as (n_rows, 2). An end that is not finite is NaN.

        `drifts` are the standard deviations of further errors, which are taken to be normal.
        """
        reach = self.limits(coverage)[self.edges.searchsorted(predicted)]
        with np.errstate(over="ignore"):
            reach = reach if spreads is None else reach * (spreads + self.floor)
            if drifts is not None:
                reach = np.hypot(reach, NormalDist().inv_cdf(0.5 + coverage / 2) * drifts)
            ends = np.column_stack([predicted - reach, predicted + reach])
        return np.where(np.isfinite(ends), np.maximum(ends, self.least), np.nan)


Calibration = LabelCalibration | NumberCalibration


class Coverer(NamedTuple):
    """Covers some queries. One that `is_later` gets the wider of the two calibrations' answers.

    Where the `later` rows are too few for a limit, the `usual` one stands.
    """

    usual: Calibration
    later: Calibration | None
    is_later: Bools

    def intervals(
        self, predicted: Floats, spreads: Floats | None, coverage: float, drifts: Floats | None
    ) -> Floats:
        assert isinstance(self.usual, NumberCalibration)
        ends = self.usual.intervals(predicted, spreads, coverage, drifts)
        if isinstance(self.later, NumberCalibration):
            other = self.later.intervals(predicted, spreads, coverage)
            other[:, 0] = np.maximum(other[:, 0], self.usual.least)
            is_wider = self.is_later[:, None] & (other * [-1, 1] > ends * [-1, 1])
            ends = np.where(is_wider, other, ends)
        return ends

    def sets(
        self, probabilities: ClassScores, coverage: float, places: Ints | None = None
    ) -> Iterator[Bools]:
        """Yield `label_sets` for a few rows at a time.

        `places` has each column's index among the calibrated classes, or −1 to leave it out.
        """
        assert isinstance(self.usual, LabelCalibration)
        usual = later = self.usual.limits(coverage)
        if isinstance(self.later, LabelCalibration):
            own = self.later.limits(coverage)
            later = np.where(np.isinf(own), usual, np.maximum(usual, own))
        limits, done = np.stack([usual, later]), 0
        if places is not None:
            limits = np.where(places < 0, -np.inf, limits.take(places, axis=1, mode="clip"))
        for chunk in probabilities.chunks():
            rows = self.is_later[done : (done := done + len(chunk))]
            yield label_sets(chunk.table(), limits[rows.astype(np.int64)])


def spread_floor(spreads: Floats) -> float:
    return _FLOOR * float(spreads.mean()) or 1.0
