"""What an operation gets besides its request."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from nearkin.core.cache import Cache
from nearkin.core.features.metric import Recipe
from nearkin.core.neighbors.effort import search_seconds, settle_seconds
from nearkin.core.work import Work
from nearkin.errors import NotFoundError, TooLargeError, VersionMismatchError, listing, quote
from nearkin.settings import Settings
from nearkin.store.catalog import Catalog
from nearkin.store.records import Dataset

T = TypeVar("T")

# Up to this, a search costs less than handing it to a thread and back.
_TINY_SECONDS = 5e-4


class HandOff(Exception):
    """Work that began on the event loop is not tiny after all, and must start over on a thread."""


@dataclass(frozen=True)
class Context:
    settings: Settings
    catalog: Catalog
    cache: Cache
    work: Work
    on_event_loop: bool = False

    def check_reply_size(self, n_values: int, remedy: str) -> None:
        """Refuse, before the work is done, a reply of too many numbers and labels."""
        if n_values > self.settings.max_reply_values:
            raise TooLargeError(
                f"The reply would hold {n_values:,} values and the limit is "
                f"{self.settings.max_reply_values:,}; {remedy}."
            )

    def expect_search(self, n_queries: int, n_rows: int, width: int, recipe: Recipe, k: int) -> None:
        """Announce a search, before it starts."""
        self._expect(search_seconds(n_queries, n_rows, width, recipe, k))

    def expect_settling(self, n_pairs: int, width: int, recipe: Recipe) -> None:
        """Announce some exact distances, before they are computed."""
        self._expect(settle_seconds(n_pairs, width, recipe))

    def _expect(self, seconds: float) -> None:
        if seconds > _TINY_SECONDS:
            self.leave_event_loop()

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
