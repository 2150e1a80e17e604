"""The errors that the service reports, each with a code from `schemas/codes.toml`."""

from collections.abc import Iterable
from itertools import islice
from typing import Any


class ServiceError(Exception):
    """An error whose message says what came, what is allowed and what to do.

    The other arguments say what it is about, and must tell the caller no more than the message.
    """

    code = "internal_error"

    def __init__(
        self,
        message: str = "",
        *,
        columns: Iterable[str] = (),
        rows: Iterable[int] = (),
        models: Iterable[str] = (),
        harms: Iterable[str] = (),
        decision: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(message)
        self.about: dict[str, Any] = {
            # A user's text may hold lone surrogates, which JSON cannot.
            "columns": [name.encode(errors="replace").decode() for name in columns],
            "rows": list(map(int, rows)),
            "models": list(models),
            "harms": list(harms),
            "decision": decision,
        }


class InvalidInputError(ServiceError):
    code = "invalid_input"


class ReusedKeyError(InvalidInputError):
    code = "idempotency_key_reused"


class PartialBodyError(ServiceError):
    code = "partial_body"


class ErasedError(ServiceError):
    """A stored reply was erased, because it may have quoted rows that were."""

    code = "erased"


class UnsupportedMediaError(ServiceError):
    code = "unsupported_media_type"


class NotFoundError(ServiceError):
    code = "not_found"


class ConflictError(ServiceError):
    code = "conflict"


class VersionMismatchError(ServiceError):
    code = "version_mismatch"


class TooLargeError(ServiceError):
    """The input is past a stated limit or does not fit the memory budget."""

    code = "too_large"


class BudgetBusyError(TooLargeError):
    """The work would fit the memory budget if other requests were not using it."""

    code = "overloaded"


class TooLongError(ServiceError):
    code = "too_long"


class UnauthorizedError(ServiceError):
    code = "unauthorized"


class ForbiddenError(ServiceError):
    code = "forbidden"


class NotAcceptableError(ServiceError):
    code = "not_acceptable"


class OverloadedError(ServiceError):
    code = "overloaded"


class StoreFullError(ServiceError):
    code = "store_full"


class StoreUnavailableError(ServiceError):
    code = "store_unavailable"


class ShardUnavailableError(ServiceError):
    code = "shard_unavailable"


class StaleShardError(ShardUnavailableError):
    """The shard's version has expired or been erased, so the shard cannot be loaded."""


class NotReadyError(ServiceError):
    code = "not_ready"


class CancelledError(ServiceError):
    code = "cancelled"


def quote(value: object, limit: int = 60) -> str:
    """Return a short, printable form of a user's value, for use in a message."""
    text = repr(value)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def listing(values: Iterable[object], limit: int = 20) -> str:
    """Return the first `limit` values, quoted and joined, with an ellipsis if more follow."""
    shown = [quote(value) for value in islice(values, limit + 1)]
    return ", ".join(shown[:limit]) + (", …" if len(shown) > limit else "")
