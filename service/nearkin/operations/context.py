"""What an operation gets besides its request."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeVar

from nearkin.core.cache import Cache
from nearkin.core.work import Work
from nearkin.errors import (
    NotFoundError,
    TooLargeError,
    TooLongError,
    VersionMismatchError,
    listing,
    quote,
)
from nearkin.settings import Settings
from nearkin.store.catalog import Catalog
from nearkin.store.records import Dataset

T = TypeVar("T")

# Up to this, a search costs less than handing it to a thread and back.
TINY_SECONDS = 5e-4
_QUICK_SECONDS = 0.1

# Where a request runs. Short work starts in the first two, and moves on if it proves long.
Lane = Literal["event loop", "quick", "write", "long", "job"]


class HandOff(Exception):
    """The work is too long for its lane, and must start over in the next one."""


@dataclass(frozen=True)
class Context:
    settings: Settings
    catalog: Catalog
    cache: Cache
    work: Work
    lane: Lane = "long"

    @property
    def on_event_loop(self) -> bool:
        return self.lane == "event loop"

    def check_reply_size(self, n_values: int, remedy: str) -> None:
        """Refuse, before the work is done, a reply of too many numbers and labels."""
        if n_values > self.settings.max_reply_values:
            raise TooLargeError(
                f"The reply would hold {n_values:,} values and the limit is "
                f"{self.settings.max_reply_values:,}; {remedy}."
            )

    def expect(self, seconds: float) -> None:
        """Announce about how long this stretch of the work would take on one core."""
        if seconds <= TINY_SECONDS:
            return
        self.leave_event_loop()
        if seconds > _QUICK_SECONDS and self.lane == "quick":
            raise HandOff
        self.check_duration(seconds)

    def check_duration(self, seconds: float) -> None:
        """Refuse work that, with the rest of its request, would take too long."""
        whole = seconds / self.work.threads / (self.work.stop - self.work.start or 1)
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
        if self.on_event_loop:
            raise HandOff

    def dataset(self, name: str, min_version: int | None = None) -> Dataset:
        """Return the latest version of a dataset. The store is asked only if that falls short."""
        dataset = self.catalog.state.datasets.get(name)
        if dataset is None or dataset.version < (min_version or 0):
            self.leave_event_loop()
            dataset = find(self.catalog.refresh().datasets, name, "dataset")
        if dataset.version < (min_version or 0):
            raise VersionMismatchError(
                f"`min_version` is {min_version} but {name!r} is at version {dataset.version}; "
                "use a version that a write has returned."
            )
        return dataset


def find(named: Mapping[str, T], name: str, kind: str) -> T:
    if name not in named:
        known = f"there are {listing(sorted(named))}" if named else "there are none yet"
        raise NotFoundError(
            f"There is no {kind} {quote(name)}; {known}, and PUT /{kind}s/{{name}} makes one."
        )
    return named[name]


def check_version(if_match: str | None, name: str, version: int | None) -> None:
    if if_match is None:
        return
    tags = {tag.strip().removeprefix("W/").strip('"') for tag in if_match.split(",")}
    if version is None or not tags & {"*", str(version)}:
        state = "does not exist" if version is None else f"is at version {version}"
        raise VersionMismatchError(
            f"`If-Match` is {quote(if_match)} but {name!r} {state}; read it again before writing."
        )
