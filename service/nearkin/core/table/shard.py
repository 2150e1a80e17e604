"""A segment that another process holds, and what is known about it here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from nearkin.core.arrays import Ints
from nearkin.core.table.levels import Level
from nearkin.core.table.schema import Label
from nearkin.core.table.segment import Segment
from nearkin.core.table.summary import Summary
from nearkin.core.work import Work

R = TypeVar("R")
Arguments = tuple[Any, ...]


class ShardExecutor(Protocol):
    """Where shards live."""

    @property
    def threads(self) -> int:
        """How many calls it can run at once."""

    def run(
        self, function: Callable[..., R], calls: Sequence[tuple["Shard", Arguments]], work: Work
    ) -> list[R]:
        """Return `function(the shard's segment, *arguments)` for every call, or raise.

        A `Cache` among the arguments stands for the one beside the segment.
        """


@dataclass(frozen=True, eq=False)
class Profile:
    """A segment's mergeable figures, under the names that the segment has for them."""

    nbytes: int
    summary: Summary
    label_counts: dict[Label, int]
    target_summary: Summary | None
    _levels: Mapping[str, dict[Level, int]]
    _missing: Mapping[str, int]

    def levels(self, name: str) -> dict[Level, int]:
        return self._levels[name]

    def missing(self, name: str) -> int:
        return self._missing[name]


def profile_of(segment: Segment) -> Profile:
    has_classes = segment.schema.task == "classification"
    return Profile(
        segment.nbytes,
        segment.summary,
        segment.label_counts if has_classes else {},
        None if has_classes else segment.target_summary,
        {c.name: segment.levels(c.name) for c in segment.schema.columns if c.type == "category"},
        {name: segment.missing(name) for name in segment.block.others},
    )


class Stored(NamedTuple):
    """The rows of a dataset in the store, as the version `written_version` wrote them."""

    dataset: str
    created: int
    written_version: int


class Subset(NamedTuple):
    """The rows of another shard whose bits are set."""

    parent: "Shard"
    bits: bytes


@dataclass(eq=False)
class Shard:
    """`count` rows, numbered within `first` and `last`.

    `profile` is there once it `is_open`, which means that the host has had its rows, or from the
    start if this process wrote them.
    """

    executor: ShardExecutor
    source: Stored | Subset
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

    def take(self, positions: Ints) -> "Shard":
        """Return a shard, yet to be opened, of the rows at ascending `positions`."""
        if len(positions) == self.count:
            return self
        kept = np.zeros(self.count, np.bool_)
        kept[positions] = True
        source = Subset(self, np.packbits(kept).tobytes())
        return Shard(self.executor, source, self.first, self.last, len(positions))


def take_subset(parent: Segment, bits: bytes) -> Segment:
    return parent.take(np.flatnonzero(np.unpackbits(np.frombuffer(bits, np.uint8))))
