"""The first step of a request: finding every dataset and stored model that it names."""

from typing import TypeVar

from pydantic import BaseModel

from nearkin.errors import InvalidInputError
from nearkin.operations.context import Context, find_dataset, snapshot_key
from nearkin.operations.models.versions import dataset_at, model_at, require_history
from nearkin.operations.predict_scope import check_fields
from nearkin.schemas.compare import CompareRequest
from nearkin.schemas.model import MODEL_FIELDS, ModelFields
from nearkin.schemas.predict import PredictFields
from nearkin.schemas.stored_models import ModelRequest
from nearkin.schemas.validation import OtherDataset
from nearkin.store.records import State, StoredModel

R = TypeVar("R", bound=BaseModel)
F = TypeVar("F", bound=ModelFields)

_DECISION_RULES = {"threshold", "costs", "goal"}
_ABOUT_ROWS = {"neighbors", "explanation", "novelty"}
# With `abstain`, repeated queries could measure the distance to a row, and so locate it.
_CHOOSING_ROWS = {*MODEL_FIELDS, "abstain"} - {
    "model",
    "model_version",
    "min_version",
    "dataset",
    "dataset_version",
}


def take_snapshot(context: Context, request: R) -> tuple[Context, R]:
    """Return a context with a snapshot, and the request with its stored models' fields filled in.

    The snapshot holds only what the request names, so a long job keeps nothing else in memory.
    """
    return context.look_up(lambda state: snapshot_of(context, state, request))


def snapshot_of(context: Context, state: State, request: R) -> tuple[Context, R]:
    if context.caller.only_predicts:
        check_fields(request)
    datasets, models, test_version = {}, {}, 0
    validation = vars(request).get("validation")  # A failing getattr is slow in pydantic.
    if validation is not None and isinstance(validation, OtherDataset):
        datasets[validation.name] = find_dataset(state, validation.name)
        test_version = datasets[validation.name].version

    def complete(sent: F) -> F:
        fields, newest, pinned = sent, test_version, None
        if fields.model is not None:
            stored = model_at(context, state, fields.model, fields.model_version)
            models[snapshot_key(fields.model, fields.model_version)] = stored
            fields, newest = with_stored(context, fields, stored), max(newest, stored.version)
            pinned = stored.pinned
        elif fields.model_version is not None:
            raise no_model_named()
        if (name := fields.dataset) is not None:
            # `min_version` may come from a write of the model or of the test dataset instead.
            wanted = fields.min_version if (fields.min_version or 0) > newest else None
            dataset = find_dataset(state, name, wanted)
            if (version := fields.dataset_version) is None:
                datasets[name] = dataset
                return fields
            is_pinned = version == pinned and name == stored.fields["dataset"]
            if is_pinned and not (context.caller.may_write or dataset.has_rows_of(version)):
                _require_plain_prediction(context, sent)
            if vars(fields).get("ids") and sent.dataset_version is None:  # They name today's rows.
                datasets[name] = dataset
            if (key := snapshot_key(name, version)) not in datasets:
                datasets[key] = dataset_at(context, dataset, version, is_pinned=is_pinned)
        return fields

    if isinstance(request, ModelFields):
        request = complete(request)
    elif isinstance(request, CompareRequest):
        request = request.model_copy(update={"a": complete(request.a), "b": complete(request.b)})
    return context.with_snapshot(State(state.clock, datasets, models)), request


def no_model_named() -> InvalidInputError:
    return InvalidInputError("`model_version` came without `model`; name the stored model too.")


def _require_plain_prediction(context: Context, sent: ModelFields) -> None:
    """A pinned version may have rows that are deleted now. It predicts, but does not show them."""
    shows_rows = not isinstance(sent, PredictFields | ModelRequest) or (
        isinstance(sent, PredictFields) and (sent.columns or _ABOUT_ROWS.intersection(sent.include))
    )
    if shows_rows or sent.model_fields_set & _CHOOSING_ROWS:
        require_history(
            context,
            f"The model {sent.model!r} is pinned to rows that have changed since, so anything but "
            "a prediction with its own fields and without neighbors",
        )


def fields_of(context: Context, stored: StoredModel) -> ModelRequest:
    return context.cached(stored, "fields", lambda: ModelRequest.model_validate(stored.in_effect))


def with_stored(context: Context, request: F, stored: StoredModel) -> F:
    """Return the request with the stored model's fields in place of those that it did not send."""
    saved, sent = fields_of(context, stored), request.model_fields_set
    # Any decision rule in the request replaces that of the model.
    names = saved.model_fields_set - sent - (_DECISION_RULES if sent & _DECISION_RULES else set())
    if "dataset" in sent and request.dataset != saved.dataset:
        names.discard("dataset_version")
    if "target" in sent and request.target != saved.target:
        names.discard("task")
    return request.model_copy(update={n: getattr(saved, n) for n in names if n in vars(request)})
