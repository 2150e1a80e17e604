"""An immutable run of a dataset's rows, which caches its own statistics."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import methodcaller

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Bools, Floats, Hashes, Ints
from nearkin.core.table.block import Block, join_blocks
from nearkin.core.table.dates import days
from nearkin.core.table.hashes import hash_cells, hash_numbers
from nearkin.core.table.levels import Level, count_levels
from nearkin.core.table.precision import for_kernels, parts_of, widened
from nearkin.core.table.schema import Label, Schema, Task
from nearkin.core.table.summary import Summary, summarize

# Bytes per row for row numbers, hashes and encoded targets, including the table's joined copies.
_BOOKKEEPING_BYTES = 40
_ALL = slice(None)
_LONGEST_MARKER = len("#DIV/0!")


@dataclass(frozen=True, eq=False)
class Segment:
    """One or more rows. `rows` holds their row numbers in ascending order."""

    schema: Schema
    rows: Ints
    block: Block
    _levels: dict[str, dict[Level, int]] = field(default_factory=dict, init=False)
    _day_summaries: dict[str, Summary] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def first(self) -> int:
        return int(self.rows[0])

    @property
    def last(self) -> int:
        return int(self.rows[-1])

    @cached_property
    def nbytes(self) -> int:
        return self.block.nbytes + _BOOKKEEPING_BYTES * len(self)

    @cached_property
    def widened_bytes(self) -> int:
        return self.block.widened_bytes + _BOOKKEEPING_BYTES * len(self)

    @cached_property
    def summary(self) -> Summary:
        return summarize(self.block.numbers)

    @cached_property
    def has_missing(self) -> Bools:
        """Whether each column of `block.numbers` has a missing cell."""
        return self.summary.count < len(self)

    @cached_property
    def labels(self) -> tuple[list[Label], Ints]:
        """The distinct labels of a class target, and each row's index among them or −1."""
        coded = pc.dictionary_encode(self.block.others[self.schema.target.name])
        codes = coded.indices.fill_null(-1).to_numpy()
        labels = list(map(self.schema.target.spelled, coded.dictionary.to_pylist()))
        index = {label: i for i, label in enumerate(dict.fromkeys(labels))}
        return list(index), np.array([*map(index.__getitem__, labels), -1], np.int64)[codes]

    @cached_property
    def label_counts(self) -> dict[Label, int]:
        labels, codes = self.labels
        return dict(zip(labels, np.bincount(codes + 1, minlength=1)[1:].tolist(), strict=True))

    @cached_property
    def target_summary(self) -> Summary:
        """For regression only."""
        return summarize(self.targets(Task("regression")).reshape(-1, 1))

    def targets(self, task: Task, at: Ints | slice = _ALL) -> Floats:
        """Return each row's target: a number, an index into `task.classes`, or NaN if it has none.

        Without a task, all are 0.
        """
        if task.name == "none":
            return np.zeros(len(self.rows[at]))
        if not task.is_classification:
            cells = self.block.others[self.schema.target.name]
            return np.array(cells.to_numpy(zero_copy_only=False)[at], np.float64)
        index, (labels, codes) = {label: i for i, label in enumerate(task.classes)}, self.labels
        return np.array([*map(index.__getitem__, labels), np.nan])[codes[at]]

    def column(self, name: str) -> pa.Array:
        """Return the cells of any column but a vector."""
        if name in self.block.others:
            return self.block.others[name]
        numbers = widened(self.block.numbers[:, self.schema.spans[name].start])
        return pa.array(numbers, from_pandas=True)

    def unmarked(self, name: str) -> pa.Array:
        """Like `column`, but a number that is one of the column's markers is missing."""
        cells, markers = self.column(name), self.schema.by_name[name].markers
        if not markers:
            return cells
        return pc.if_else(pc.is_in(cells, pa.array(markers)), pa.scalar(None, cells.type), cells)

    def missing(self, name: str) -> int:
        """Count the missing cells of a column in `block.others`."""
        return int(self.block.others[name].null_count)

    @cached_property
    def hashes(self) -> Hashes:
        """A hash of each row's features and target."""
        target = [] if self.schema.task == "none" else [self.schema.target.name]
        return self.hash_columns([*self.schema.feature_names, *target])

    def hash_columns(self, names: Sequence[str]) -> Hashes:
        """Hash each row's cells in some columns. Stored learned metrics rely on these values."""
        spans, parts = self.schema.spans, parts_of(self.block.numbers)
        if (numeric := tuple(name for name in names if name in spans)) != self.schema.numeric_names:
            wanted = [j for name in numeric for j in range(spans[name].start, spans[name].stop)]
            parts = map(methodcaller("take", np.array(wanted, np.int64), axis=1), parts)
        hashed = [hash_numbers(for_kernels(part)) for part in parts]
        hashes = np.concatenate([np.zeros(0, np.uint64), *hashed])
        for name in names:
            if name not in spans:
                column = self.schema.by_name[name]
                own = hash_cells(
                    self.block.others[name], column.spelled if column.spellings else None
                )
                hashes = hashes * np.uint64(1_000_003) + own
        return hashes

    def levels(self, name: str) -> dict[Level, int]:
        """Count a category's levels, or else the strings that a file would not give as they are.

        Those are a date column's cells that are no date, and ids and texts such as " a" or "NA".
        """
        if name not in self._levels:
            cells, kind = self.block.others[name], self.schema.by_name[name].plain.type
            if kind == "date":
                cells = cells.filter(np.isnan(self.days(name)))
            elif kind in ("id", "text"):
                text = pc.utf8_trim_whitespace(cells)
                is_odd = (
                    pc.not_equal(text, cells)
                    if kind == "id"
                    else pc.less(pc.binary_length(text), _LONGEST_MARKER + 1)
                )
                cells = cells.filter(is_odd)
            self._levels[name] = count_levels(cells, self.schema.by_name[name].spelled)
        return self._levels[name]

    def days(self, name: str) -> Floats:
        """Return a date column as days since 1970, with NaN where it is missing."""
        return days(self.block.others[name], self.schema.by_name[name].day_order)

    def day_summary(self, name: str) -> Summary:
        if name not in self._day_summaries:
            self._day_summaries[name] = summarize(self.days(name).reshape(-1, 1))
        return self._day_summaries[name]

    def take(self, positions: Ints) -> "Segment":
        return Segment(self.schema, self.rows[positions], self.block.take(positions))

    def between(self, first: int, last: int) -> "Segment":
        """Return the rows numbered from `first` to `last`, if any. Their numbers are a view."""
        own = slice(*np.searchsorted(self.rows, [first, last + 1]).tolist())
        # Arrow would store a slice with a few bytes of the next cell, which a purge would miss.
        others = {name: pa.concat_arrays([cells[own]]) for name, cells in self.block.others.items()}
        return Segment(self.schema, self.rows[own], Block(self.block.numbers[own], others))


def join_segments(segments: Sequence[Segment]) -> Segment:
    rows = np.concatenate([segment.rows for segment in segments])
    return Segment(segments[0].schema, rows, join_blocks([segment.block for segment in segments]))


def least_row_bytes(schema: Schema, number_bytes: int) -> int:
    return number_bytes * schema.width + _BOOKKEEPING_BYTES
