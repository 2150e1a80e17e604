"""Filling a gap: a prediction of the default model, with that column as its target."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from nearkin.core.arrays import Bools, Ints
from nearkin.core.cleaning.cells import Span
from nearkin.core.cleaning.gaps import Filled, completed
from nearkin.core.learned.boosting import RARE
from nearkin.core.learned.cost import cost_of
from nearkin.core.model import FittedModel, fit, resolve
from nearkin.core.model.fitted import Queries
from nearkin.core.model.learning import can_learn
from nearkin.core.model.targets import voting_rows
from nearkin.core.predict.scores import ClassScores
from nearkin.core.runtime import Runtime
from nearkin.core.table.precision import widened
from nearkin.core.table.schema import Column
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.core.table.views import under_schema

KINDS = ("number", "category")
_PIECE_ROWS, _ROUNDS = 2**14, 3
# Learning often stops early, so a request is refused only on this share of its estimated time.
_SURE_SHARE = 0.25


class Guesses(NamedTuple):
    """Rows with some gaps guessed, and the same with the guesses at their intervals' `ends`."""

    likeliest: Segment
    ends: list[Segment]
    has_guess: Bools


@dataclass(frozen=True, eq=False)
class Filler:
    """The model of one column. Labels have no `span`."""

    model: FittedModel
    column: Column
    span: Span | None

    @staticmethod
    def fit(table: Table, name: str, coverage: float, run: Runtime) -> "Filler":
        known, fields = voting_rows(table, name, None, run), dict[str, Any](target=name)
        if can_learn(known, features := known.schema.feature_names, run):
            run.check_duration(_SURE_SHARE * cost_of(known, features, known.n_rows).seconds)
            fields["metric"] = "learned"  # Even for columns without names.
        else:
            fields |= {"k": min(5, known.n_rows - 1), "scaling": "standard"}
        fields |= {} if known.task.classes else {"coverage": coverage}
        model = fit(table, resolve(fields, table, run=run), run)
        span = None if known.task.classes else Span.of(table, name)
        return Filler(model, table.schema.by_name[name], span)

    def queries(self, rows: Segment, run: Runtime) -> Iterator[Queries]:
        width = self.model.encoding.width
        size = min(_PIECE_ROWS, run.piece_bytes // (8 * width) + 1, len(rows))
        run.cache.require(24 * size * width, "Encoding the rows to fill")
        schema = self.model.table.schema
        # Sent levels may be strings where the stored ones are not, so the target is emptied.
        others = {**rows.block.others, schema.target.name: pa.nulls(len(rows), schema.target.dtype)}
        rows = replace(rows, block=replace(rows.block, others=others))
        for own in np.split(np.arange(len(rows)), range(size, len(rows), size)):
            block = under_schema(rows.take(own), schema).block
            yield self.model.encode(replace(block, numbers=widened(block.numbers)), run)

    def predict(self, rows: Segment, run: Runtime) -> dict[str, list[Any]]:
        """Return each row's `value`, and its `probability` or its `interval`."""
        values, details = list[Any](), list[Any]()
        for queries in self.queries(rows, run):
            answers = self.model.predict(queries, run)
            if isinstance(output := answers.votes.output, ClassScores):
                assert answers.winners is not None
                chosen = self._chosen(output, answers.winners)
                values += pa.array(answers.classes).take(chosen).cast(self.column.dtype).to_pylist()
                details += output.of(chosen).tolist()
            else:
                assert self.span is not None and answers.intervals is not None
                values += self.span.nearest(output)
                details += answers.intervals.tolist()
        return {"value": values, "interval" if self.span else "probability": details}

    def _chosen(self, scores: ClassScores, winners: Ints) -> Ints:
        """Of a few numbers, none of which is likely, take the one nearest to their mean."""
        if self.column.type != "number":
            return winners
        numbers = np.array(self.model.task.classes, np.float64)
        nearest = abs((scores.table() @ numbers)[:, None] - numbers).argmin(axis=1)
        return np.where(scores.largest() > 0.5, winners, nearest)

    def fields(self, guesses: Guesses, positions: Ints, run: Runtime) -> dict[str, list[Any]]:
        """Like `predict`, but an interval also spans those that other guesses would give."""
        fields = self.predict(guesses.likeliest.take(positions), run)
        if self.span and (is_unsure := guesses.has_guess[positions]).any():
            intervals = np.array(fields["interval"])
            others = [self.predict(own.take(positions[is_unsure]), run) for own in guesses.ends]
            every = np.hstack([intervals[is_unsure], *(own["interval"] for own in others)])
            intervals[is_unsure] = np.column_stack([every.min(axis=1), every.max(axis=1)])
            fields["interval"] = intervals.tolist()
        return fields


def count_gaps(table: Table, name: str) -> int:
    if name in table.schema.spans:
        return table.n_rows - int(table.summary.count[table.schema.spans[name].start])
    return table.missing(name)


def seldom_missing(table: Table) -> list[str]:
    """Return the features whose gaps a model cannot learn, and would take for their means."""
    return [
        c.name
        for c in table.schema.features
        if c.type in KINDS and count_gaps(table, c.name) < RARE
    ]


def guess(
    table: Table, rows: Segment, gaps: Mapping[str, Ints], coverage: float, run: Runtime
) -> Guesses:
    """Guess the `gaps` of some columns in turn, a few times over, each from the latest others."""
    has_guess, lows, highs = np.zeros(len(rows), np.bool_), {}, {}
    for turn, (name, positions) in enumerate([*gaps.items()] * _ROUNDS):
        part = run.part(turn, len(gaps)) if turn < len(gaps) else run.without_progress()
        filler = Filler.fit(table, name, coverage, part)
        fields = filler.predict(rows.take(positions), run.without_progress())
        rows = completed(rows, [Filled(name, positions, pa.array(fields["value"]))])
        if filler.span:
            ends = np.where(np.isnan(fields["interval"]), filler.span[:2], fields["interval"])
            lows[name], highs[name] = (Filled(name, positions, pa.array(own)) for own in ends.T)
            has_guess[positions] = True
    return Guesses(rows, [completed(rows, [*own.values()]) for own in (lows, highs)], has_guess)
