"""What an operation gets besides its request."""

from dataclasses import dataclass

from nearkin.core.cache import Cache
from nearkin.core.work import Work
from nearkin.errors import TooLargeError
from nearkin.settings import Settings
from nearkin.store.catalog import Catalog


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
