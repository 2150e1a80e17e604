"""What the client raises."""

import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 60


class NearkinError(Exception):
    """The base class of the client's errors.

    `code` is a stable name for the cause. `status` is the HTTP status, or None if no reply came.
    `errors` holds a `{loc, msg}` for each invalid field. `columns`, `rows`, `models` and `options`
    say what the error is about, and `harms` what `force=True` would allow.
    """

    def __init__(
        self,
        message: str,
        code: str = "invalid_input",
        status: int | None = None,
        errors: Sequence[Mapping[str, Any]] = (),
        problem: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(message)
        self.message, self.code, self.status, self.errors = message, code, status, list(errors)
        self.columns, self.rows, self.models, self.options, self.harms = (
            list((problem or {}).get(name, ()))
            for name in ("columns", "rows", "models", "options", "harms")
        )


class RequestError(NearkinError):
    """The server refused the request with a 4xx status, or the client could not encode it."""


class ServerError(NearkinError):
    """The server failed or is overloaded, or the reply did not come from nearkin."""


class UnreachableError(NearkinError):
    """No reply came. A write may still have been applied."""


def from_problem(problem: Mapping[str, Any]) -> NearkinError:
    kind = RequestError if problem["status"] < 500 else ServerError
    return kind(
        problem["detail"], problem["code"], problem["status"], problem.get("errors") or (), problem
    )


def quote(value: object) -> str:
    """Return a short, printable form of a value, for use in a message."""
    return _SHORT.repr(value)
