"""Shards. A shard is a handle to a segment that a worker process holds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from nearkin.core.arrays import Ints
from nearkin.core.table.levels import Level
from nearkin.core.table.schema import Column, Label
from nearkin.core.table.segment import Segment
from nearkin.core.table.summary import Summary
from nearkin.core.work import Work

R = TypeVar("R")
Arguments = tuple[Any, ...]


class ShardExecutor(Protocol):
    """Runs functions on the workers that hold the shards."""

    @property
    def threads(self) -> int:
        """How many calls it can run at once."""

    def run(
        self, function: Callable[..., R], calls: Sequence[tuple["Shard", Arguments]], work: Work
    ) -> list[R]:
        """Return `function(the shard's segment, *arguments)` for every call, or raise.

        The worker replaces any `Cache` among the arguments with its own.
        """


@dataclass(frozen=True, eq=False)
class Profile:
    """The statistics of a segment, without its rows. They have the same names as in `Segment`."""

    nbytes: int
    widened_bytes: int
    summary: Summary
    label_counts: dict[Label, int]
    target_summary: Summary | None
    _levels: Mapping[str, dict[Level, int]]
    _missing: Mapping[str, int]
    _day_summaries: Mapping[str, Summary]

    def day_summary(self, name: str) -> Summary:
        return self._day_summaries[name]

    def levels(self, name: str) -> dict[Level, int]:
        return self._levels.get(name, {})

    def missing(self, name: str) -> int:
        return self._missing[name]


def _has_levels(column: Column) -> bool:
    is_spelled = column.plain.type in ("id", "text", "date") and pa.types.is_large_string(
        column.dtype
    )
    return column.type == "category" or bool(is_spelled)


def profile_of(segment: Segment) -> Profile:
    has_classes = segment.schema.task == "classification"
    columns = segment.schema.columns
    return Profile(
        segment.nbytes,
        segment.widened_bytes,
        segment.summary,
        segment.label_counts if has_classes else {},
        segment.target_summary if segment.schema.task == "regression" else None,
        {c.name: segment.levels(c.name) for c in columns if _has_levels(c)},
        {name: segment.missing(name) for name in segment.block.others},
        {c.name: segment.day_summary(c.name) for c in columns if c.type == "date"},
    )


class StoredRows(NamedTuple):
    """A shard's source: a dataset's rows in the store, as written by `written_version`."""

    dataset: str
    created: int
    written_version: int


class Derived(NamedTuple):
    """A shard's source: what a worker's call of `make` returns for the rows of `parent`."""

    parent: "Shard"
    make: Callable[[Segment], Segment]


@dataclass(eq=False)
class Shard:
    """`count` rows whose row numbers lie between `first` and `last`, inclusive.

    `is_open` means that a worker has loaded the rows. Opening the shard sets `profile`. If this
    process wrote the rows, `profile` is set from the start.
    """

    executor: ShardExecutor
    source: StoredRows | Derived
    first: int
    last: int
    count: int
    profile: Profile | None = None
    is_open: bool = False

    def __len__(self) -> int:
        return self.count

    @property
    def known(self) -> Profile:
        assert self.profile is not None, "the table was not opened"
        return self.profile

    @property
    def nbytes(self) -> int:
        return self.known.nbytes

    @property
    def widened_bytes(self) -> int:
        return self.known.widened_bytes

    def take(self, positions: Ints) -> "Shard":
        """Return a shard of the rows at ascending `positions`. A new shard is not open yet."""
        if len(positions) == self.count:
            return self
        kept = np.zeros(self.count, np.bool_)
        kept[positions] = True
        source = Derived(self, partial(_subset, np.packbits(kept).tobytes()))
        return Shard(self.executor, source, self.first, self.last, len(positions))


def _subset(bits: bytes, parent: Segment) -> Segment:
    return parent.take(np.flatnonzero(np.unpackbits(np.frombuffer(bits, np.uint8))))
