"""Which gaps should stay empty, and putting values into the others."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import bdtr

from nearkin.core.arrays import Bools, Ints
from nearkin.core.cleaning.cells import levels_of
from nearkin.core.table.block import Block
from nearkin.core.table.levels import Level, level_of
from nearkin.core.table.precision import widened
from nearkin.core.table.schema import Schema
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table

# A value explains gaps if its rows have the cell at most this share as often as other rows do, and
# chance is this unlikely.
_MOST_KNOWN, _CHANCE = 0.05, 1e-3


def is_gap(rows: Segment, name: str) -> Bools:
    return np.asarray(rows.column(name).is_null())


def gaps_in(schema: Schema, block: Block, names: Sequence[str]) -> Bools:
    """Return which cells are missing, as (n_rows, n_names). The columns may be of any type."""
    gaps = (
        np.asarray(block.others[name].is_null())
        if name in block.others
        else np.isnan(block.numbers[:, schema.spans[name].start])
        for name in names
    )
    return np.column_stack(list(gaps))


def without_unseen(rows: Segment, table: Table) -> Segment:
    """Empty the cells whose level no row of `table` has, since they tell a model no more."""
    others = dict(rows.block.others)
    for name in (column.name for column in table.schema.features if column.type == "category"):
        coded = pc.dictionary_encode(levels_of(rows, name))
        is_seen = [
            table.has_level(name, str(level_of(own))) for own in coded.dictionary.to_pylist()
        ]
        is_kept = pa.array(is_seen, pa.bool_()).take(coded.indices)
        others[name] = pc.if_else(is_kept, others[name], pa.scalar(None, others[name].type))
    return Segment(rows.schema, rows.rows, Block(rows.block.numbers, others))


class Explanation(NamedTuple):
    """Some column does not apply to the rows that have one of `values` in this `column`."""

    column: str
    values: frozenset[Level]

    def covers(self, rows: Segment) -> Bools:
        """A row with a gap here too may be one of those."""
        coded = pc.dictionary_encode(levels_of(rows, self.column))
        is_listed = [level_of(value) in self.values for value in coded.dictionary.to_pylist()]
        return np.asarray(np.array([*is_listed, True])[coded.indices.fill_null(-1).to_numpy()])


def explain_gaps(rows: Segment, name: str, others: Iterable[str]) -> Explanation | None:
    """Return the column whose values explain the most gaps in the column `name`, if any does."""
    is_known, best, n_explained = np.asarray(rows.unmarked(name).is_valid()), None, 0
    for other in others if not is_known.all() else ():
        coded = pc.dictionary_encode(levels_of(rows, other))
        codes = coded.indices.fill_null(-1).to_numpy() + 1
        sizes = np.bincount(codes)[1:]
        known = np.bincount(codes[is_known], minlength=len(sizes) + 1)[1:]
        elsewhere = (is_known.sum() - known) / np.maximum(len(rows) - sizes, 1)
        chance = bdtr(known, sizes, is_known.mean()) * max(np.sum(sizes > 1), 1)
        explains = (known <= _MOST_KNOWN * elsewhere * sizes) & (chance < _CHANCE)
        if (count := sizes[explains].sum()) > n_explained:
            values = coded.dictionary.filter(explains).to_pylist()
            best, n_explained = Explanation(other, frozenset(map(level_of, values))), count
    return best


class Filled(NamedTuple):
    """The `values` for the gaps of a `column`, at the ascending `positions`."""

    column: str
    positions: Ints
    values: pa.Array


def completed(rows: Segment, fills: Sequence[Filled]) -> Segment:
    """Return a copy of the rows with some gaps filled."""
    numbers, others = widened(rows.block.numbers).copy(), dict(rows.block.others)
    for name, positions, values in fills:
        if name in others:
            is_filled = np.isin(np.arange(len(rows)), positions)
            cells = others[name]
            others[name] = pc.replace_with_mask(cells, is_filled, values.cast(cells.type))
        else:
            numbers[positions, rows.schema.spans[name].start] = values.to_numpy()
    return Segment(rows.schema, rows.rows, Block(numbers, others))
