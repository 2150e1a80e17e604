"""What the store keeps under a name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nearkin.core.table.edits import Layout
from nearkin.core.table.schema import TaskName
from nearkin.core.table.shard import ShardExecutor
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning


@dataclass(frozen=True)
class Sharding:
    """A dataset of more than `layout.max_rows` rows is held by `executor`, as shards."""

    executor: ShardExecutor
    layout: Layout


class Retention(NamedTuple):
    """How long a replaced version or revision is kept, and how many a name keeps in all."""

    seconds: float = 0
    n_versions: int = 1


class Author(NamedTuple):
    """The kind of a write, and the name of the key that sent it."""

    kind: str = "upload"
    key: str | None = None


@dataclass(frozen=True, eq=False)
class Dataset:
    """One version of a dataset.

    `created` is the version that last created or replaced it, and `warnings` come from that write.
    `written_versions` has the version that wrote each segment. `chunk_rows` is how many row numbers
    one stored chunk spans. Since version `edited`, rows have only been appended.
    `purged` is the version of the latest purge, or else the first under this name. After a restore,
    `origins` has the ranges of earlier versions whose rows it has too. `changes` has the version of
    the latest upload, restore or purge, and how many rows have been written or deleted since.
    """

    name: str
    version: int
    created: int
    table: Table
    written_versions: tuple[int, ...]
    chunk_rows: int
    warnings: tuple[ApiWarning, ...]
    edited: int
    purged: int
    changes: tuple[int, int]
    origins: tuple[tuple[int, int], ...] = ()

    def has_rows_of(self, version: int) -> bool:
        """Return whether it has every row of an earlier version, unchanged."""
        return version >= self.edited or any(a <= version <= b for a, b in self.origins)


@dataclass(frozen=True, eq=False)
class StoredModel:
    """`fields` are the model and decision fields as they were sent, in JSON form.

    `defaults` has every other field of its spec, as it was resolved on version `saved_on` of its
    dataset. `fit` is its learned metric, if it has one, as `core.learned.serialize` writes it.

    `origin` is the revision that somebody saved, from which this one comes by refits. In a draft,
    0 stands for the new revision itself. `revision` counts the revisions of its name from 1.
    """

    name: str
    version: int
    fields: Mapping[str, Any]
    defaults: Mapping[str, Any]
    saved_on: int
    fit: bytes | None
    origin: int = 0
    revision: int = 0

    @property
    def in_effect(self) -> Mapping[str, Any]:
        """Its `fields`, with the threshold that any `goal` has given it."""
        if "goal" in self.fields:
            return {**self.fields, "threshold": self.defaults["threshold"]}
        return self.fields

    @property
    def refit(self) -> str:
        return str(self.fields.get("refit") or self.defaults.get("refit") or "never")

    @property
    def pinned(self) -> int | None:
        """The version of its dataset that it stays on. With None, it follows the newest."""
        return self.fields.get("dataset_version")

    @property
    def aim(self) -> tuple[str | None, TaskName | None]:
        """Its target and its task, each None if it is the dataset's."""
        return self.fields.get("target"), self.fields.get("task") or self.defaults.get("task")


@dataclass(frozen=True, eq=False)
class State:
    """Everything in the store after `clock` writes. Versions are values of this counter.

    `stamps` has the clock and a random number for each of the latest commits.
    """

    clock: int = 0
    datasets: Mapping[str, Dataset] = field(default_factory=dict)
    models: Mapping[str, StoredModel] = field(default_factory=dict)
    stamps: tuple[tuple[int, int], ...] = ()
