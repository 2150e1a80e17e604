"""Testing a model's fit against new ones, on the latest rows."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.features.encoding import digest
from nearkin.core.learned.cost import LEAST_ROWS
from nearkin.core.model.contest import CLEAR, SURE, Truth, lead
from nearkin.core.model.learning import learn_from
from nearkin.core.model.ranks import RankedColumn, read_times, shown_value
from nearkin.core.model.spec import Fields, ModelSpec
from nearkin.core.model.splitters import Listed
from nearkin.core.model.validation import Plan, cross_predict, plan_within
from nearkin.core.predict.scores import ClassScores
from nearkin.core.splits import Split
from nearkin.errors import InvalidInputError
from nearkin.operations.context import Context
from nearkin.operations.models.binding import Binding, forgetting
from nearkin.operations.upkeep.decisions import Match
from nearkin.operations.upkeep.standing import LEAST_OUTCOMES, Standing
from nearkin.store.outcomes import most_outcomes

_MOST_TESTED = 5000
# A write with this many outcomes is not tested together with earlier ones, which could hide that
# its own are noise.
_LARGE_WRITE = 100
# Where no rows are new, this share of all is tested. A forgetful challenger keeps the second share.
_TESTED_SHARE, _RECENT_SHARE = 0.2, 1 / 3


class Challenge(NamedTuple):
    """`best` has the rows of the best challenger, and no fit yet. That may need `at_last_level`.

    A model has skill if it clearly beats the baseline, and not just by having found a new mean.
    """

    match: Match
    best: Binding
    is_at_last_level: bool
    has_skill: bool
    had_skill: bool


class _Rows:
    """All labelled rows of a dataset, with their order in time."""

    def __init__(self, context: Context, every: Binding) -> None:
        self.table, self._created = every.table, every.dataset.created
        context.require_for_each_row(self.table, 96, "Validating on")
        self.numbers, self.targets = self.table.rows, self.table.targets
        self._times: RankedColumn | None = None
        with suppress(InvalidInputError):  # The time may hold neither dates nor numbers.
            time = self.table.schema.time
            self._times = read_times(context, self.table, time) if time else None
        self.ages = self.numbers if self._times is None else self._times.ranks

    def positions(self, numbers: Ints) -> tuple[Ints, Ints]:
        """Return the positions of those rows that are there, and their places in `numbers`."""
        positions = self.numbers.searchsorted(numbers)
        found = np.flatnonzero(self.numbers.take(positions, mode="clip") == numbers)
        return positions[found], found

    def since(self, n_latest: int) -> Fields:
        age = int(np.sort(self.ages)[-n_latest])
        if self._times is None:
            return {"row": age, "created": self._created}
        return {"column": self.table.schema.time, "time": shown_value(self._times, max(age, 0))}

    def latest(self, positions: Ints, writes: Ints, size: int) -> Ints:
        """Rows that are sorted by their targets say nothing about time, so those are sampled."""
        order = np.lexsort((self.ages[positions], writes))
        steps = np.diff(self.targets[positions[order]])[np.diff(writes[order]) == 0]
        has_runs = np.count_nonzero(steps) < len(self.table.task.classes)
        if has_runs or (steps >= 0).all() or (steps <= 0).all():
            order = np.lexsort((np.random.default_rng(0).random(len(writes)), writes))
        return np.sort(positions[order[-size:]])


def _test_rows(standing: Standing, rows: _Rows) -> tuple[Ints, bool]:
    """Also return whether the rows are new to the present fit."""
    pairs, learned = standing.record.pairs, standing.binding.spec.learned
    pairs = pairs[pairs["version"] > (learned.dataset_version if learned else 0)]
    positions, found = rows.positions(pairs["row"])
    most = min(_MOST_TESTED, most_outcomes(len(rows.table.task.classes)))
    if len(positions) >= 2 * LEAST_OUTCOMES:
        writes = pairs["version"][found]
        size, n_last = min(len(positions) // 2, most), int(np.sum(writes == writes[-1]))
        size = min(size, n_last) if n_last >= _LARGE_WRITE else size
        # A challenger can only mend a change if it learns from some rows that came after it.
        if standing.risen is not None and len(standing.risen) >= 2 * LEAST_ROWS:
            size = min(size, len(standing.risen) // 2)
        return rows.latest(positions, writes, size), True
    n_rows = rows.table.n_rows
    size = min(max(int(_TESTED_SHARE * n_rows), 1), most)
    return rows.latest(np.arange(n_rows), np.zeros(n_rows, np.int64), size), False


def _contenders(
    context: Context, standing: Standing, every: Binding, rows: _Rows, n_tested: int
) -> Iterator[Binding]:
    """Yield the present rows, and then all rows and the recent ones where those differ."""
    own = replace(every, table=standing.binding.table, since=standing.binding.since)
    yield own
    if own.since:
        yield every
    n_recent = int(_RECENT_SHARE * own.table.n_rows)
    if standing.risen is not None and len(standing.risen) < 0.9 * own.table.n_rows:
        n_recent = len(standing.risen)
    if n_recent - n_tested >= LEAST_ROWS:
        recent = forgetting(context, every, rows.since(n_recent), n_tested + LEAST_ROWS)
        if recent.since and recent.table.n_rows < own.table.n_rows:
            yield recent


def challenge(context: Context, standing: Standing, every: Binding) -> Challenge:
    """`every` is the model without its fit, on all labelled rows.

    The test rows vote in no model. If too few are new, each gets a score that never saw it.
    """
    rows, table = _Rows(context, every), every.table
    test, are_new = _test_rows(standing, rows)
    truth = Truth(rows.targets[test], len(table.task.classes))
    baseline = truth.baseline(np.delete(rows.targets, test))

    def plan_of(binding: Binding) -> tuple[Ints, Plan]:
        train = np.setdiff1d(rows.positions(binding.table.rows)[0], test)
        key = "challenge", digest(train.tobytes(), test.tobytes()), are_new
        splitter = Listed([Split(train, test)])
        return train, plan_within(table, splitter, key, "new" if are_new else "stored")

    def errors(step: Context, plan: Plan, spec: ModelSpec) -> tuple[Floats, bool]:
        spec = spec.with_k(plan.max_k) if spec.k > plan.max_k else spec
        # Weights of classes serve decisions, and would spoil the probabilities.
        votes = cross_predict(replace(spec, class_weights=None), plan, step)[0]
        output = (
            votes.output.table() if isinstance(votes.output, ClassScores) else votes.output[:, None]
        )
        found = np.where(votes.has_votes(), truth.errors(output), baseline)
        is_informed = truth.agreement(np.nan_to_num(output)) > SURE
        return found, is_informed and lead(found, baseline) > CLEAR

    quiet = context.without_progress()
    current, had_skill = errors(quiet, plan_of(standing.binding)[1], standing.binding.spec)
    contenders, best = list(_contenders(context, standing, every, rows, len(test))), None
    for index, binding in enumerate(contenders):
        step, (train, plan) = context.part(index, len(contenders)), plan_of(binding)
        spec = learn_from(table, every.spec, train, plan.key, step.part(0, 10, 9))
        (own, has_skill), is_level = errors(step.part(9, 10), plan, spec), False
        # A fit cannot tell whether a shift in its very last rows will last, but the test rows can.
        if (level := spec.at_last_level()) is not spec:
            tested = errors(quiet, plan, level)
            if is_level := lead(tested[0], own) > CLEAR:
                own, has_skill = tested
        # Forgetting must be clearly better, since rare cases go with the old rows.
        if best is None or lead(own, best.match.challenger) > CLEAR * (
            binding.table.n_rows < best.best.table.n_rows
        ):
            match = Match(truth, current, own, baseline)
            best = Challenge(match, binding, is_level, has_skill, had_skill)
    assert best is not None
    return best
