"""What an operation gets besides its request: settings, stored data, memory and threads."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Literal, Self, TypeVar

from nearkin.core.runtime import TINY_SECONDS, Runtime
from nearkin.core.table.table import Table
from nearkin.errors import (
    NotFoundError,
    StaleShardError,
    TooLargeError,
    TooLongError,
    VersionMismatchError,
    listing,
    quote,
)
from nearkin.operations.caller import Caller, reach, visible
from nearkin.operations.drift import Tallies
from nearkin.settings import Settings
from nearkin.store.catalog import Catalog
from nearkin.store.records import Dataset, State, StoredModel
from nearkin.store.write import Write

T = TypeVar("T")

_QUICK_SECONDS = 0.1
# A float64 takes up to 24 characters of JSON.
_JSON_VALUE_BYTES, _UNCOUNTED_VALUES = 24, 2**13
_UNRESTRICTED = Caller()

# A lane is where a request runs: on the event loop, or in one of several thread pools. A small
# request starts in one of the first two, and moves if it turns out to be slow or to need shards.
Lane = Literal["event loop", "quick", "shards", "write", "long", "job"]


class HandOff(Exception):
    """Raised when work does not suit its lane. The request then starts over in `lane`."""

    def __init__(self, lane: Lane) -> None:
        self.lane = lane


class OpenWrite(ExitStack):
    """Holds the `write` of a request once it has changed something, and commits it on exit.

    Until then the store is locked, so what follows a write must not read it in another way.
    """

    write: Write | None = None


@dataclass(frozen=True)
class Context(Runtime):
    """`snapshot` holds the datasets and models that the request names, all as of one moment.

    `cores` is set when a cluster does the work, and counts the threads that it can use.
    `n_requests` is above 1 when several requests share the work.
    """

    settings: Settings
    catalog: Catalog
    lane: Lane = "long"
    cores: int | None = None
    caller: Caller = _UNRESTRICTED
    tallies: Tallies = field(default_factory=dict)
    snapshot: State = field(default_factory=State)
    held: OpenWrite | None = None
    n_requests: int = 1

    def with_snapshot(self, snapshot: State) -> "Context":
        # Every request calls this, and a frozen dataclass's constructor sets fields slowly.
        twin = object.__new__(Context)
        vars(twin).update(vars(self), snapshot=snapshot)
        return twin

    @property
    def tiny_seconds(self) -> float:
        return self.n_requests * TINY_SECONDS

    @property
    def max_width(self) -> float:
        return self.settings.max_width

    def check_reply_size(self, n_values: int, remedy: str) -> None:
        """Refuse a reply that would hold too many values, and reserve its JSON. Call this first."""
        if n_values > self.settings.max_reply_values:
            raise TooLargeError(
                f"The reply would hold {n_values:,} values and the limit is "
                f"{self.settings.max_reply_values:,}; {remedy}."
            )
        if n_values > _UNCOUNTED_VALUES:
            self.cache.require(_JSON_VALUE_BYTES * n_values, "The reply", remedy)

    def expect(self, seconds: float) -> None:
        """Move to a lane that suits a step of about `seconds` on one core, or refuse the step."""
        if seconds > self.tiny_seconds:
            self.move_for(seconds)
            self.check_duration(seconds)

    def move_for(self, seconds: float) -> None:
        self.leave_event_loop()
        if seconds > _QUICK_SECONDS and self.lane in ("quick", "write"):
            raise HandOff("long")

    def check_duration(self, seconds: float) -> None:
        """Refuse a step of `seconds` on one core if it implies that the request takes too long."""
        cores = self.cores or self.work.threads
        whole = seconds / cores / (self.work.stop - self.work.start or 1)
        if self.lane == "job":
            limit, remedy = self.settings.max_job_seconds, "test fewer rows, as with a holdout"
        else:
            limit = self.settings.max_request_seconds
            remedy = "send the header `Prefer: respond-async` to run it as a job"
        if whole > limit:
            raise TooLongError(
                f"This would take about {whole:,.1f} s and the limit is {limit:g} s; {remedy}."
            )

    def leave_event_loop(self) -> None:
        if self.lane == "event loop":
            raise HandOff("quick")

    def at(self, table: Table) -> Self:
        """Return the context for work on `table`. Shards need a lane that is allowed to wait."""
        if table.executor is None:
            return self
        if self.lane in ("event loop", "quick"):
            raise HandOff("shards")
        # A cluster that is down has no threads. It reports that itself, when it is called.
        n_shards = len(table.segments)
        return replace(self, cores=min(table.executor.threads or n_shards, n_shards))

    def look_up(self, read: Callable[[State], T]) -> T:
        """Call `read` on this server's catalog, and return its result.

        If a name or a version is missing, another server may just have written it. The catalog is
        then refreshed from the store and read once more.
        """
        try:
            return read(self.catalog.state)
        except (NotFoundError, VersionMismatchError):
            self.leave_event_loop()
        return read(self.catalog.refresh())

    def dataset(self, name: str, version: int | None = None) -> Dataset:
        """Return a dataset of the snapshot, with its shards loaded."""
        return self.opened(self.snapshot.datasets[snapshot_key(name, version)])

    def stored_model(self, name: str | None, version: int | None) -> StoredModel | None:
        """Return a model of the snapshot, if `name` is given."""
        return self.snapshot.models.get(snapshot_key(name or "", version))

    @contextmanager
    def write(self, kind: str) -> Iterator[Write]:
        """Start a write, which history records with its `kind` and the caller's name."""
        with ExitStack() as stack:
            yield (write := stack.enter_context(self.catalog.write(kind, self.caller.name)))
            if self.held is not None and write.has_changes:
                self.held.write = write
                self.held.push(stack.pop_all())

    @contextmanager
    def write_on(self, name: str, kind: str) -> Iterator[Write]:
        """Start a write, and load the shards of the dataset `name` if it exists."""
        # Load them before taking the write lock too, so that other writers need not wait for that.
        if (known := self.catalog.state.datasets.get(name)) is not None:
            with suppress(StaleShardError):
                self.opened(known)
        with self.write(kind) as write:
            if name in write.state.datasets:
                self.opened(write.state.datasets[name])
            yield write

    def opened(self, dataset: Dataset) -> Dataset:
        dataset.table.open(self.at(dataset.table).work)
        return dataset


def snapshot_key(name: str, version: int | None) -> str:
    """A request may name several versions of one dataset or model."""
    return name if version is None else f"{name}/{version}"


def find(named: Mapping[str, T], name: str, kind: str) -> T:
    """Look a dataset or a model up by name. This is where a key's patterns are checked."""
    reach(kind, name, named.get(name))
    if name not in named:
        names = sorted(visible(named))
        known = f"there are {listing(names)}" if names else "there are none yet"
        raise NotFoundError(
            f"There is no {kind} {quote(name)}; {known}, and PUT /{kind}s/{{name}} makes one."
        )
    return named[name]


def find_dataset(state: State, name: str, min_version: int | None = None) -> Dataset:
    dataset = find(state.datasets, name, "dataset")
    if dataset.version < (min_version or 0):
        raise VersionMismatchError(
            f"`min_version` is {min_version} but {name!r} is at version {dataset.version}; "
            "use a version that a write has returned."
        )
    return dataset


@dataclass(frozen=True)
class Preconditions:
    """A write's `If-Match` and `If-None-Match` headers, and whether it may break stored models."""

    if_match: str | None = None
    if_none_match: str | None = None
    force: bool = False

    def check(self, name: str, version: int | None) -> None:
        """Raise unless the headers allow a write to `name`. `version` is None if it is new."""
        state = "does not exist" if version is None else f"is at version {version}"
        if self.if_match is not None and not matches_tag(self.if_match, version):
            raise VersionMismatchError(
                f"`If-Match` is {quote(self.if_match)} but {name!r} {state}; read it again before "
                "writing."
            )
        if self.if_none_match is not None and matches_tag(self.if_none_match, version):
            raise VersionMismatchError(
                f"`If-None-Match` is {quote(self.if_none_match)} but {name!r} exists and {state}; "
                "choose another name, or leave the header out to change it."
            )


def matches_tag(tags: str, version: int | None) -> bool:
    listed = {tag.strip().removeprefix("W/").strip('"') for tag in tags.split(",")}
    return version is not None and bool(listed & {"*", str(version)})
