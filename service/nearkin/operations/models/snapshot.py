"""The first step of a request: finding every dataset and stored model that it names."""

from typing import TypeVar

from pydantic import BaseModel

from nearkin.operations.context import Context, find, find_dataset
from nearkin.schemas.compare import CompareRequest
from nearkin.schemas.model import ModelFields
from nearkin.schemas.stored_models import ModelRequest
from nearkin.schemas.validation import OtherDataset
from nearkin.store.records import State, StoredModel

R = TypeVar("R", bound=BaseModel)
F = TypeVar("F", bound=ModelFields)

_DECISION_RULES = {"threshold", "costs"}


def take_snapshot(context: Context, request: R) -> tuple[Context, R]:
    """Return a context with a snapshot, and the request with its stored models' fields filled in.

    The snapshot holds only what the request names, so a long job keeps nothing else in memory.
    """
    return context.look_up(lambda state: snapshot_of(context, state, request))


def snapshot_of(context: Context, state: State, request: R) -> tuple[Context, R]:
    datasets, models, test_version = {}, {}, 0
    validation = vars(request).get("validation")  # A failing getattr is slow in pydantic.
    if validation is not None and isinstance(validation, OtherDataset):
        datasets[validation.name] = find_dataset(state, validation.name)
        test_version = datasets[validation.name].version

    def complete(fields: F) -> F:
        newest = test_version
        if fields.model is not None:
            stored = models[fields.model] = find(state.models, fields.model, "model")
            fields, newest = with_stored(context, fields, stored), max(newest, stored.version)
        if fields.dataset is not None:
            # `min_version` may come from a write of the model or of the test dataset instead.
            wanted = fields.min_version if (fields.min_version or 0) > newest else None
            datasets[fields.dataset] = find_dataset(state, fields.dataset, wanted)
        return fields

    if isinstance(request, ModelFields):
        request = complete(request)
    elif isinstance(request, CompareRequest):
        request = request.model_copy(update={"a": complete(request.a), "b": complete(request.b)})
    return context.with_snapshot(State(state.clock, datasets, models)), request


def fields_of(context: Context, stored: StoredModel) -> ModelRequest:
    return context.cached(stored, "fields", lambda: ModelRequest.model_validate(stored.fields))


def with_stored(context: Context, request: F, stored: StoredModel) -> F:
    """Return the request with the stored model's fields in place of those that it did not send."""
    saved, sent = fields_of(context, stored), request.model_fields_set
    # Either of `threshold` and `costs` in the request replaces both in the model.
    names = saved.model_fields_set - sent - (_DECISION_RULES if sent & _DECISION_RULES else set())
    return request.model_copy(update={n: getattr(saved, n) for n in names if n in vars(request)})
