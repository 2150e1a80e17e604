"""One immutable version of a dataset's rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from nearkin.core.arrays import Floats, Ints
from nearkin.core.table.block import join_blocks
from nearkin.core.table.levels import Level
from nearkin.core.table.schema import Label, Schema
from nearkin.core.table.segment import Segment
from nearkin.core.table.summary import Summary, merge_summaries


class Lineage:
    """Shared by the versions of a table that differ by appended and deleted rows."""


@dataclass(frozen=True, eq=False)
class Table:
    """One or more segments, in row order.

    A row's *number* is for users and never changes. Its *position*, from 0 to `n_rows` − 1, is
    for this version only. Both run in the same order.
    """

    schema: Schema
    segments: tuple[Segment, ...]
    next_row: int
    lineage: Lineage = field(default_factory=Lineage)

    @cached_property
    def starts(self) -> list[int]:
        """The position at which each segment starts, and then `n_rows`."""
        return [0, *np.cumsum([len(segment) for segment in self.segments]).tolist()]

    @property
    def n_rows(self) -> int:
        return self.starts[-1]

    @cached_property
    def nbytes(self) -> int:
        return sum(segment.nbytes for segment in self.segments)

    @cached_property
    def rows(self) -> Ints:
        """The row number at each position."""
        return np.concatenate([segment.rows for segment in self.segments])

    @cached_property
    def summary(self) -> Summary:
        return merge_summaries([segment.summary for segment in self.segments])

    @cached_property
    def classes(self) -> tuple[Label, ...] | None:
        """The sorted labels, or None for regression."""
        if self.schema.task == "regression":
            return None
        return tuple(sorted({label for part in self.segments for label in part.labels[0]}))

    @cached_property
    def targets(self) -> Floats:
        """The target at each position: a number, or an index into `classes`."""
        if self.classes is None:
            return np.array(self.column(self.schema.target.name).to_numpy(), np.float64)
        index = {label: i for i, label in enumerate(self.classes)}
        labels = (segment.labels for segment in self.segments)
        return np.concatenate(
            [np.array([index[label] for label in own], np.float64)[codes] for own, codes in labels]
        )

    @cached_property
    def class_counts(self) -> Ints:
        """The number of rows in each class. For classification only."""
        return np.bincount(self.targets.astype(np.int64))

    def levels(self, name: str) -> Counter[Level]:
        counts: Counter[Level] = Counter()
        for segment in self.segments:
            counts.update(segment.levels(name))
        return counts

    def column(self, name: str) -> pa.ChunkedArray:
        """Return the cells of any column but a vector."""
        span = self.schema.spans.get(name)
        blocks = [segment.block for segment in self.segments]
        if span is None:
            return pa.chunked_array([block.others[name] for block in blocks])
        return pa.chunked_array(
            [pa.array(block.numbers[:, span.start], from_pandas=True) for block in blocks]
        )

    def ids(self, positions: Ints) -> pa.Array | None:
        """Return the ids at `positions`, in any order, or None without an id column."""
        if self.schema.id is None:
            return None
        name = self.schema.id.name
        distinct, back = np.unique(positions, return_inverse=True)
        parts = [part.block.others[name].take(own) for part, own in self.locate(distinct)]
        return pa.chunked_array(parts, self.schema.id.dtype).combine_chunks().take(back)

    def locate(self, positions: Ints) -> Iterator[tuple[Segment, Ints]]:
        """Yield each segment that holds some of the ascending `positions`, and where."""
        cuts = np.searchsorted(positions, self.starts)
        for i, segment in enumerate(self.segments):
            if cuts[i] < cuts[i + 1]:
                yield segment, positions[cuts[i] : cuts[i + 1]] - self.starts[i]

    def take(self, positions: Ints) -> "Table":
        """Return a table of copies of the rows at one or more ascending `positions`."""
        segments = tuple(segment.take(own) for segment, own in self.locate(positions))
        return Table(self.schema, segments, self.next_row)

    def slice(self, start: int, stop: int) -> Segment:
        """Return a copy of the one or more rows from position `start` up to `stop`."""
        return join_segments(self.take(np.arange(start, stop)).segments)


def join_segments(segments: Sequence[Segment]) -> Segment:
    rows = np.concatenate([segment.rows for segment in segments])
    return Segment(segments[0].schema, rows, join_blocks([segment.block for segment in segments]))
