"""The warnings that a reply carries."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from nearkin.core.arrays import Ints

MAX_LISTED_ROWS = 20


@dataclass(frozen=True)
class ApiWarning:
    """A warning with a `code` from `schemas/codes.toml`, and what it is about.

    `rows` may be cut short; the message has the full count.
    """

    code: str
    message: str
    rows: tuple[int, ...] = ()
    columns: tuple[str, ...] = ()
    models: tuple[str, ...] = ()


def about_rows(
    code: str, message: str, rows: Sequence[int] | Ints, columns: Iterable[str] = ()
) -> ApiWarning:
    """Return a warning that lists the first few of `rows`."""
    return ApiWarning(
        code, message, tuple(int(row) for row in rows[:MAX_LISTED_ROWS]), tuple(columns)
    )
