"""Filling a gap: a prediction of the default model, with that column as its target."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.cache import Cache
from nearkin.core.cleaning.cells import Span, as_stored
from nearkin.core.cleaning.gaps import gaps_in
from nearkin.core.cleaning.intervals import GapIntervals
from nearkin.core.learned.cost import cost_of
from nearkin.core.learned.hiding import size_with_copies
from nearkin.core.model import FittedModel, fit, resolve
from nearkin.core.model.fitted import Queries
from nearkin.core.model.learning import can_learn, learn_from
from nearkin.core.model.targets import voting_rows
from nearkin.core.predict.scores import ClassScores
from nearkin.core.runtime import Runtime
from nearkin.core.table.precision import widened
from nearkin.core.table.schema import Column
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.core.table.views import count_values, under_schema

KINDS = ("number", "category")
_PIECE_ROWS = 2**14
# Learning often stops early, so a request is refused only on this share of its estimated time.
_SURE_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Filler:
    """The model of one column. Labels have no `span`.

    One for rows `with_gaps` in other columns learns and is calibrated with cells hidden at random.
    """

    model: FittedModel
    column: Column
    labels: list[Any]
    span: Span | None
    coverage: float
    gap_intervals: GapIntervals | None

    @staticmethod
    def fit(table: Table, name: str, coverage: float, run: Runtime, *, with_gaps: bool) -> "Filler":
        known, fields = voting_rows(table, name, None, run), dict[str, Any](target=name)
        if can_learn(known, features := known.schema.feature_names, run):
            n_rows = size_with_copies(known.n_rows) if with_gaps else known.n_rows
            run.check_duration(_SURE_SHARE * cost_of(known, features, n_rows).seconds)
            fields["metric"] = "learned"  # Even for columns without names.
        else:
            fields |= {"k": min(5, known.n_rows - 1), "scaling": "standard"}
        fields |= {} if known.task.classes or with_gaps else {"coverage": coverage}
        spec, intervals = resolve(fields, table, run=run), None
        if with_gaps and spec.needs_learning:
            spec = learn_from(known, spec, None, "all rows", run, hides=True)
            run = run.without_progress()
        model = fit(table, spec, run)
        span = None if known.task.classes else Span.of(table, name)
        if with_gaps and span:
            size, quiet = _piece_rows(model, known.n_rows, run), run.without_progress()
            intervals = run.cached(known, "gaps", lambda: GapIntervals.fit(model, size, quiet))
        labels = as_stored(table, name, known.task.classes)
        return Filler(model, table.schema.by_name[name], labels, span, coverage, intervals)

    def queries(self, rows: Segment, run: Runtime) -> Iterator[Queries]:
        size = _piece_rows(self.model, len(rows), run)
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
                values += pa.array(self.labels).take(chosen).cast(self.column.dtype).to_pylist()
                details += output.of(chosen).tolist()
            else:
                assert self.span is not None
                values += self.span.nearest(output)
                details += self._intervals(queries, output, answers.intervals).tolist()
        return {"value": values, "interval" if self.span else "probability": details}

    def _intervals(self, queries: Queries, predicted: Floats, usual: Floats | None) -> Floats:
        if usual is not None:
            return usual
        assert self.gap_intervals is not None and queries.block is not None
        gaps = gaps_in(self.model.table.schema, queries.block, self.model.spec.features)
        reach = self.gap_intervals.reach(gaps, predicted, self.coverage, self.model.drifts(queries))
        least = 0 if self.model.table.target_summary.low[0] >= 0 else -np.inf
        return np.maximum(np.column_stack([predicted - reach, predicted + reach]), least)

    def _chosen(self, scores: ClassScores, winners: Ints) -> Ints:
        """Of a few numbers, none of which is likely, take the one nearest to their mean."""
        if self.column.type != "number":
            return winners
        numbers = np.array(self.model.task.classes, np.float64)
        nearest = abs((scores.table() @ numbers)[:, None] - numbers).argmin(axis=1)
        return np.where(scores.largest() > 0.5, winners, nearest)


def _piece_rows(model: FittedModel, n_rows: int, run: Runtime) -> int:
    width = model.encoding.width
    size = min(_PIECE_ROWS, run.piece_bytes // (8 * width) + 1, n_rows)
    run.cache.require(24 * size * width, "Encoding the rows to fill")
    return size


def has_other_gaps(table: Table, name: str, rows: Segment, cache: Cache) -> Bools:
    """Where gaps are usual in the table, all rows count as having some, which saves a fit."""
    others = [own for own in table.schema.feature_names if own != name]
    n_gaps = sum(table.n_rows - sum(count_values(table, own, cache)) for own in others)
    is_usual = 2 * n_gaps > table.n_rows
    return np.asarray(gaps_in(rows.schema, rows.block, others).any(axis=1) | is_usual)
