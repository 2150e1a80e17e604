"""What a key with the scope `predict` may send and learn.

Each rule lists what is allowed, so a new field, warning or error is closed until it is added here.
"""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import ParamSpec, TypeVar

from pydantic import BaseModel, ValidationError

from nearkin import errors
from nearkin.errors import ForbiddenError, InvalidInputError, ServiceError, listing
from nearkin.operations.caller import Access
from nearkin.schemas.base import Reply

P = ParamSpec("P")
T = TypeVar("T")

_FIELDS = ("model", "rows", "include", "top", "min_version", "model_version")
# `novelty` measures the distance to the nearest training row, which repeated queries could locate.
_INCLUDED = ("probabilities", "reasons")
_REPLY = {"predictions", "classes", "probabilities", "top", "abstained", "sets", "intervals"}
_REPLY |= {"reasons"}
_SPEC = {"dataset_version", "k", "scaling", "features", "weighting", "ties", "vote_ties"}
_SPEC |= {"model", "model_version"}
# Not `out_of_range` or `unseen_category`, which would tell which values the training rows have.
_ROW_WARNINGS = {"imputed", "empty_text", "undefined_interval"}

_CAUSES: dict[type[Exception], str] = {
    errors.BudgetBusyError: "Other requests are using the memory budget; try again shortly.",
    errors.OverloadedError: "The server is busy; try again shortly.",
    errors.TooLargeError: "This needs more than the server's limits allow; send fewer rows.",
    errors.TooLongError: "This would take too long; send fewer rows, or `Prefer: respond-async`.",
    errors.VersionMismatchError: "The model's data has not reached `min_version`.",
    errors.ForbiddenError: "The key may call only a model's current revision, as it was saved.",
    errors.NotFoundError: "The model has no such version, or its data is gone.",
}
_ASK = "This key is not told more; the same request with a key that can read gets the full reason."
_ABOUT_REQUEST = "It describes only the request."


def about_request(read: Callable[P, T]) -> Callable[P, T]:
    """Mark a function whose refusals quote only the request and the model's inputs."""

    @wraps(read)
    def marked(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return read(*args, **kwargs)
        except (InvalidInputError, ForbiddenError, errors.UnsupportedMediaError) as error:
            error.add_note(_ABOUT_REQUEST)
            raise

    return marked


def check_fields(request: BaseModel) -> None:
    """Refuse a request that does more than call a stored model as it was saved."""
    sent = request.model_fields_set.difference(_FIELDS)
    if sent or getattr(request, "model", None) is None:
        fault = f"sends {listing(sorted(sent))}" if sent else "names no `model`"
        raise ForbiddenError(
            f"The key may only call a stored model as it was saved, but this request {fault}; "
            f"send only {listing(_FIELDS)}."
        )


@about_request
def check_included(include: Iterable[str]) -> None:
    if refused := [name for name in include if name not in _INCLUDED]:
        raise ForbiddenError(
            f"The key may only predict, and {listing(refused)} would describe the training rows; "
            f"ask only for {listing(_INCLUDED)}."
        )


def restricted_reply(reply: Reply) -> Reply:
    """Return the part of a prediction that tells nothing else about the training rows."""
    full = reply["spec"]
    spec = {name: value for name, value in full.items() if name in _SPEC}
    metric = full["metric"] if isinstance(full["metric"], str) else full["metric"]["type"]
    spec |= {"dataset": "", "metric": metric, "class_weights": None}
    warnings = [own for own in reply["warnings"] if own.rows and own.code in _ROW_WARNINGS]
    kept = {name: value for name, value in reply.items() if name in _REPLY}
    return kept | {"spec": spec, "warnings": warnings}


def restricted_error(access: Access, error: Exception) -> Exception:
    """Return the error to report. It keeps its status, but loses a message that may quote rows."""
    if not (access.caller.only_predicts and access.has_found):
        return error
    if _ABOUT_REQUEST in getattr(error, "__notes__", ()):
        return error
    message = f"{_CAUSES.get(type(error), 'The model cannot answer this request.')} {_ASK}"
    if isinstance(error, ServiceError):
        return type(error)(message)
    return InvalidInputError(message) if isinstance(error, ValidationError) else error
