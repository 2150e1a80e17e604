"""Testing which parts of a date last, by predicting later rows from earlier ones.

Random folds cannot show this, since each of their test rows has training rows before and after it.
"""

from dataclasses import replace
from itertools import pairwise, product
from typing import Literal, NamedTuple

import numpy as np

from nearkin.core.arrays import Bools, Floats
from nearkin.core.learned import calendar
from nearkin.core.learned.boosting import QUICK, TreeTrainer
from nearkin.core.learned.preparation import Rows
from nearkin.core.learned.problem import ORDERED, Problem
from nearkin.core.work import Work

# Beyond its range a date's trend is dropped, follows one line, or stays at its last level.
_Trend = Literal["dropped", "line", "level"]
# Each test trains up to one of these quantiles of the dates, and predicts the rows up to the next,
# and also all later rows.
_QUANTILES = (0.4, 0.55, 0.7, 0.85, 1)
# Each part that is kept must lower the mean loss by the first share. No test may have a loss that
# is more than the second share above that without them.
_GAIN, _HARM = 0.04, 0.02
# With less than a year, a trend may be a season that is about to turn. It is then kept only as a
# line that lowers every loss to this share, and that is never worse than the last level.
_OVERWHELMING = 0.5
# Where the last level does not last, it may still hold for one of these shares of the range.
_REACHES = np.array([0.03, 0.06, 0.1, 0.15, 0.2, 0.3, 0.5])
_ROUNDS, _MAX_COLUMNS, _MAX_ROWS, _MAX_CONTROLS = 30, 4, 20_000, 100


class Lasting(NamedTuple):
    """`is_fleeting` marks the direct inputs that do not last. `loss` is that on later rows.

    `slopes` has each date column's line for the width of its range, or 0. `offsets` has each row's
    height on those lines, which pass through 0 in the middle of their range. `reaches` has the
    days past each column's end for which its last level is the better guess, at `near_loss`.
    """

    is_fleeting: Bools
    slopes: Floats
    offsets: Floats
    loss: float
    reaches: Floats
    near_loss: float


def lasting_parts(rows: Rows, work: Work) -> Lasting:
    layout, problem, ranges = rows.layout, rows.direct_problem(), calendar.day_ranges(rows.days)
    trends, columns = layout.starts[layout.dates], np.arange(len(ranges))
    seasons = layout.starts[-1] + calendar.N_PARTS * columns[:, None] + calendar.SEASON
    is_fleeting = np.isin(np.arange(len(problem.kinds)), [*trends, *seasons.ravel()])
    slopes, offsets, worst = np.zeros(len(ranges)), np.zeros((len(rows.days), 1)), 0.0
    reaches, near_worst = np.zeros(len(ranges)), 0.0
    real = np.where(calendar.is_real(rows.days, ranges), rows.days, np.nan)
    for column, days in enumerate(real.T[:_MAX_COLUMNS]):
        if np.isnan(days).all():
            continue
        own = replace(problem, targets=problem.targets - offsets)
        places = np.nan_to_num((days - ranges[column].mean()) / np.ptp(ranges[column]))
        date = _Date(own, is_fleeting, trends[column], seasons[column], days, places)
        keeps_season, trend, loss, (reach, near_loss) = date.best(work)
        reaches[column], near_worst = reach * np.ptp(ranges[column]), max(near_worst, near_loss)
        is_fleeting, worst = date.unused(keeps_season, trend), max(worst, loss)
        if trend == "line":
            slopes[column] = date.slope(~np.isnan(days), keeps_season)
            offsets = offsets + slopes[column] * places[:, None]
    return Lasting(is_fleeting, slopes, offsets, worst, reaches, near_worst)


class _Date(NamedTuple):
    """One date column, with the indices of its `trend` and `season` among the inputs."""

    problem: Problem
    is_fleeting: Bools
    trend: int
    season: list[int]
    days: Floats
    places: Floats

    def unused(self, keeps_season: bool, trend: _Trend) -> Bools:
        unused = self.is_fleeting.copy()
        unused[self.season], unused[self.trend] = not keeps_season, trend != "level"
        return unused

    def best(self, work: Work) -> tuple[bool, _Trend, float, tuple[float, float]]:
        """Return whether the season lasts, how the trend does, their loss, and `_reach`."""
        trends: list[_Trend] = ["dropped", "level", "line"]
        seasons = [False, True][: 1 + self.problem.kinds[self.season].any()]
        ways = list(product(seasons, trends[: 3 - self.problem.is_classification]))
        tests = work.without_progress().map(self._losses, ways)
        if not (losses := np.array([own for own, _ in tests])).size:
            return False, "dropped", 0, (0, 0)
        ratios = losses / losses[0].clip(1e-12)
        n_parts = np.array([season + (trend != "dropped") for season, trend in ways])
        costs = ratios.mean(axis=1) / (1 - _GAIN) ** n_parts
        is_safe = ratios.max(axis=1) <= 1 + _HARM
        if len(seasons) == 1:
            is_safe[2:] &= (ratios[2:] <= np.minimum(ratios[1], _OVERWHELMING)).all(axis=1)
            is_safe[1] = False
        best = int(np.where(is_safe, costs, np.inf).argmin())
        level = tests[ways.index((ways[best][0], "level"))][1]
        return *ways[best], float(losses[best].mean()), _reach(tests[best][1], level)

    def slope(self, rows: Bools, has_season: bool) -> float:
        """Return the date's coefficient in a linear regression on it and the other inputs."""
        problem = self.problem.without(self.is_fleeting)
        controls = problem.inputs[0][:, np.flatnonzero(problem.kinds == ORDERED)[:_MAX_CONTROLS]]
        angles = 2 * np.pi / calendar.YEAR * self.days[rows]
        waves = [np.sin(angles), np.cos(angles)] * (has_season and bool(np.ptp(angles) > 2 * np.pi))
        x = np.column_stack([self.places[rows], *waves, controls[rows]])
        x, sizes = x - x.mean(axis=0), x.std(axis=0).clip(1e-6)
        x /= sizes
        penalty = 1e-3 * len(x) * np.eye(len(sizes))
        slopes = np.linalg.solve(x.T @ x + penalty, x.T @ problem.targets[rows, 0])
        return float(slopes[0] / sizes[0])

    def _losses(self, way: tuple[bool, _Trend]) -> tuple[list[float], Floats]:
        """Also return the number of rows tested within each of `_REACHES`, and their total loss."""
        (keeps_season, trend), days, losses = way, self.days, list[float]()
        within, width = np.zeros((2, len(_REACHES))), np.nanmax(days) - np.nanmin(days)
        is_sampled = np.arange(len(days)) % (len(days) // _MAX_ROWS + 1) == 0
        for start, stop in pairwise(np.nanquantile(days, _QUANTILES)):
            is_earlier, is_next = is_sampled & (days <= start), (days > start) & (days <= stop)
            is_next &= is_sampled
            if not (is_earlier.any() and is_next.any()):
                continue
            unused = self.unused(keeps_season, trend)
            # Within less than a year, the season is only the trend again.
            unused[self.season] |= np.ptp(days[is_earlier]) < calendar.YEAR
            targets = self.problem.targets
            if trend == "line":
                targets = targets - self.slope(is_earlier, keeps_season) * self.places[:, None]
            problem = replace(self.problem.without(unused), targets=targets)
            is_later = is_sampled & (days > start)
            near = [is_later & (days <= start + reach * width) for reach in _REACHES]
            found = _losses_on(problem, is_earlier, is_later, [is_next, is_later, *near])
            losses += found[:2]
            within += np.sum(near, axis=1) * np.array([np.ones(len(near)), found[2:]])
        return losses, within


def _reach(lasting: Floats, level: Floats) -> tuple[float, float]:
    """Return the share of the range for which the last level gains most, and its loss there."""
    gains = (1 - _GAIN) * lasting[1] - level[1]
    if gains[best := int(gains.argmax())] <= 0:
        return 0, 0
    return float(_REACHES[best]), float(level[1, best] / level[0, best])


def _losses_on(
    problem: Problem, is_trained: Bools, is_later: Bools, tests: list[Bools]
) -> list[float]:
    """Return the loss on each of some parts of the later rows, or 0 on an empty one."""
    rows = np.flatnonzero(is_trained | is_later)
    inputs, targets = problem.inputs[0][rows], problem.targets[rows]
    trainer = TreeTrainer(Problem([inputs], problem.kinds, targets, rows))
    raw = np.zeros(problem.targets.shape)
    raw[:] = replace(problem, targets=problem.targets[is_trained]).baseline
    if trainer.can_train:
        (booster := trainer.booster(QUICK, 0, is_trained[rows])).grow(_ROUNDS)
        raw[is_later] = booster.outputs()
    parts = ((replace(problem, targets=problem.targets[own]), raw[own]) for own in tests)
    return [part.loss(outputs) if len(outputs) else 0.0 for part, outputs in parts]
