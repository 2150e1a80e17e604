"""One immutable version of a dataset's rows, held in this process or by workers."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import pyarrow as pa

from nearkin.core.arrays import Floats, Ints
from nearkin.core.table.levels import Level
from nearkin.core.table.schema import Schema, Task
from nearkin.core.table.segment import Segment, join_segments
from nearkin.core.table.shard import Arguments, Profile, Shard, ShardExecutor, profile_of
from nearkin.core.table.summary import Summary, merge_summaries
from nearkin.core.work import Work, current_work

R = TypeVar("R")
Part = Segment | Shard


class Lineage:
    """An identity that a table keeps through edits, so that its versions can share cached data."""


class RowMetadata(NamedTuple):
    """The numbers, targets and ids of some rows. `ids` is None without an id column."""

    rows: Ints
    targets: Floats
    ids: pa.Array | None


@dataclass(frozen=True, eq=False)
class Table:
    """One or more segments in row order. Except during an edit, all are local or all are shards.

    A row's *number* is what users see, and it never changes. Its *position* runs from 0 to
    `n_rows` − 1, and is valid for this version only. Both put the rows in the same order.

    A sharded table knows only its length until `open` is called. After that its statistics are
    available locally, but per-row values are fetched from the workers on every access.
    """

    schema: Schema
    segments: tuple[Part, ...]
    next_row: int
    lineage: object = field(default_factory=Lineage)

    @cached_property
    def executor(self) -> ShardExecutor | None:
        return next((part.executor for part in self.segments if isinstance(part, Shard)), None)

    @property
    def local(self) -> tuple[Segment, ...]:
        """The segments of a table without shards."""
        assert self.executor is None
        return cast(tuple[Segment, ...], self.segments)

    @property
    def shards(self) -> list[Shard]:
        return [part for part in self.segments if isinstance(part, Shard)]

    def open(self, work: Work) -> None:
        """Wait until the workers have loaded every shard and returned its statistics."""
        if self.executor and (closed := [shard for shard in self.shards if not shard.is_open]):
            profiles = self.executor.run(profile_of, [(shard, ()) for shard in closed], work)
            for shard, profile in zip(closed, profiles, strict=True):
                shard.profile, shard.is_open = profile, True

    def map(self, function: Callable[..., R], *arguments: Any) -> list[R]:
        """Return `function(segment, *arguments)` for each segment, run where it is held."""
        return self._run(function, [(part, arguments) for part in self.segments])

    def map_at(self, positions: Ints, function: Callable[..., R], *arguments: Any) -> list[R]:
        """Like `map`, but call `function(segment, its share of the ascending positions, ...)`."""
        return self._run(function, [(p, (own, *arguments)) for p, own in self.locate(positions)])

    def _run(self, function: Callable[..., R], calls: Sequence[tuple[Any, Arguments]]) -> list[R]:
        if self.executor:
            return self.executor.run(function, calls, current_work())
        return [function(segment, *arguments) for segment, arguments in calls]

    @cached_property
    def starts(self) -> list[int]:
        """The first position of each segment, followed by `n_rows`."""
        return [0, *np.cumsum([len(segment) for segment in self.segments]).tolist()]

    @property
    def n_rows(self) -> int:
        return self.starts[-1]

    @cached_property
    def nbytes(self) -> int:
        return sum(segment.nbytes for segment in self.segments)

    @property
    def widened_bytes(self) -> int:
        """The bytes that the table takes if all its numbers are float64."""
        return sum(segment.widened_bytes for segment in self.segments)

    @property
    def held_bytes(self) -> int:
        return 0 if self.executor else self.nbytes

    def rows_within(self, n_bytes: int) -> int:
        """Return about how many rows fit in `n_bytes` as float64, and at least one."""
        return max(1, n_bytes * self.n_rows // self.widened_bytes)

    @property
    def _profiles(self) -> list[Segment | Profile]:
        return [part.known if isinstance(part, Shard) else part for part in self.segments]

    @cached_property
    def summary(self) -> Summary:
        return merge_summaries([part.summary for part in self._profiles])

    @property
    def target_summary(self) -> Summary:
        """For regression only."""
        return merge_summaries([s for part in self._profiles if (s := part.target_summary)])

    def day_summary(self, name: str) -> Summary:
        """Summarize a date column, in days since 1970."""
        return merge_summaries([part.day_summary(name) for part in self._profiles])

    @cached_property
    def task(self) -> Task:
        if self.schema.task != "classification":
            return Task(self.schema.task)
        labels = {label for part in self._profiles for label in part.label_counts}
        return Task(self.schema.task, tuple(sorted(labels)))

    @cached_property
    def class_counts(self) -> Ints:
        """The number of rows in each class. For classification only."""
        counts = _sum_counts([part.label_counts for part in self._profiles])
        return np.array([counts[label] for label in self.task.classes], np.int64)

    def levels(self, name: str) -> Counter[Level]:
        return _sum_counts([part.levels(name) for part in self._profiles])

    def has_level(self, name: str, level: str) -> bool:
        """Return whether a category has `level`, or the target has that label."""
        if self.schema.by_name[name].type == "target":
            return any(level in part.label_counts for part in self._profiles)
        return any(level in part.levels(name) for part in self._profiles)

    def missing(self, name: str) -> int:
        return sum(part.missing(name) for part in self._profiles)

    @property
    def rows(self) -> Ints:
        """The row number at each position."""
        return np.concatenate(self.map(attrgetter("rows")))

    @property
    def targets(self) -> Floats:
        """The target at each position: a number, or an index into `task.classes`."""
        return np.concatenate(self.map(Segment.targets, self.task))

    def column(self, name: str) -> pa.ChunkedArray:
        """Return the cells of any column but a vector."""
        return pa.chunked_array(self.map(Segment.column, name))

    def row_metadata(self, positions: Ints) -> RowMetadata:
        """Return the metadata of the rows at one or more ascending `positions`."""
        rows, targets, ids = zip(*self.map_at(positions, _row_metadata, self.task), strict=True)
        joined = pa.concat_arrays(ids) if self.schema.id else None
        return RowMetadata(np.concatenate(rows), np.concatenate(targets), joined)

    def locate(self, positions: Ints) -> Iterator[tuple[Part, Ints]]:
        """Split ascending `positions` by segment, and yield (segment, positions within it)."""
        cuts = np.searchsorted(positions, self.starts)
        for i in np.flatnonzero(np.diff(cuts)).tolist():
            yield self.segments[i], positions[cuts[i] : cuts[i + 1]] - self.starts[i]

    def take(self, positions: Ints) -> "Table":
        """Return a table of the rows at one or more ascending `positions`. Shards stay remote."""
        segments = tuple(segment.take(own) for segment, own in self.locate(positions))
        return Table(self.schema, segments, self.next_row)

    def fetch(self, positions: Ints) -> Segment:
        """Return a copy of the rows at one or more ascending `positions`."""
        return join_segments(self.map_at(positions, Segment.take))

    def pieces(
        self, positions: Ints, size: int, *, whole_segments: bool
    ) -> Iterator[tuple[Ints, Segment]]:
        """Yield the ascending `positions` piece by piece, each piece with a copy of its rows.

        A piece has at most `size` rows. With `whole_segments`, a local segment whose rows are all
        wanted is yielded itself instead.
        """
        if self.executor:
            for own in np.split(positions, range(size, len(positions), size)):
                yield own, self.fetch(own)
            return
        groups = np.split(positions, np.searchsorted(positions, self.starts[1:-1]))
        for segment, group in zip(self.local, groups, strict=True):
            if len(group) == len(segment) and (whole_segments or len(group) <= size):
                yield group, segment
                continue
            for start in range(0, len(group), size):
                yield group[start : start + size], self.fetch(group[start : start + size])


def _sum_counts(parts: Sequence[dict[R, int]]) -> Counter[R]:
    counts: Counter[R] = Counter()
    for part in parts:
        counts.update(part)
    return counts


def _row_metadata(segment: Segment, positions: Ints, task: Task) -> RowMetadata:
    key = segment.schema.id
    ids = segment.column(key.name).take(positions) if key else None
    return RowMetadata(segment.rows[positions], segment.targets(task, positions), ids)
