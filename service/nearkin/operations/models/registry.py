"""Models kept under a name, which follow the latest version of their dataset."""

from dataclasses import dataclass
from typing import TypeVar

from pydantic import BaseModel

from nearkin.core.warnings import ApiWarning
from nearkin.errors import ConflictError, InvalidInputError, NotFoundError, listing
from nearkin.operations.context import Context, check_version, find
from nearkin.operations.models.fit import check_k
from nearkin.operations.models.spec import Model, bind_model, resolve_rule
from nearkin.schemas.base import Reply
from nearkin.schemas.compare import CompareRequest
from nearkin.schemas.model import ModelFields
from nearkin.schemas.stored_models import ModelRequest
from nearkin.store.records import Dataset, State, StoredModel

R = TypeVar("R", bound=BaseModel)

_DECIDERS = {"threshold", "costs"}


@dataclass(frozen=True, eq=False)
class _Parsed:
    fields: ModelRequest
    nbytes: int


def find_model(context: Context, name: str, min_version: int | None = None) -> StoredModel:
    """Return a model as it stands in a state no older than the write `min_version`, if any is."""
    state = context.state(min_version)
    if name not in state.models:
        context.leave_event_loop()
        state = context.catalog.refresh()
    return find(state.models, name, "model")


def fields_of(context: Context, stored: StoredModel) -> ModelRequest:
    def parse() -> _Parsed:
        return _Parsed(ModelRequest.model_validate(stored.fields), 2 * len(repr(stored.fields)))

    return context.kept(stored, "fields", parse).fields


def with_model(context: Context, request: R) -> R:
    """Return the request with the fields of the stored model that it names, as defaults."""
    if isinstance(request, CompareRequest):
        sides = {"a": with_model(context, request.a), "b": with_model(context, request.b)}
        return request.model_copy(update=sides)
    if not isinstance(request, ModelFields) or request.model is None:
        return request
    found = find_model(context, request.model, request.min_version)
    stored, own = fields_of(context, found), request.model_fields_set
    # A request's own way to decide replaces the model's, whichever that is.
    names = stored.model_fields_set - own - (_DECIDERS if own & _DECIDERS else set())
    defaults = {name: getattr(stored, name) for name in names if name in vars(request)}
    if request.min_version and request.min_version <= found.version:
        # The version was the model's, which its dataset may precede.
        defaults["min_version"] = None
    return request.model_copy(update=defaults)


def put_model(
    context: Context, name: str, request: ModelRequest, if_match: str | None
) -> tuple[Reply, bool]:
    """Store a model that works on its dataset as that is now. Also returns whether it is new."""
    fields = with_model(context, request)
    if fields.dataset is None:
        raise InvalidInputError("No `dataset` came; name the rows that the model predicts from.")
    given = fields.model_fields_set - {"model", "min_version"}
    with context.write_on(fields.dataset) as write:
        old = write.state.models.get(name)
        check_version(if_match, name, old.version if old else None)
        _bind(fields, find(write.state.datasets, fields.dataset, "dataset"))
        stored = write.put_model(name, fields.model_dump(include=given, exclude_none=True))
    return describe_model(context, stored), old is None


def delete_model(context: Context, name: str, if_match: str | None) -> None:
    with context.catalog.write() as write:
        check_version(if_match, name, find(write.state.models, name, "model").version)
        write.delete_model(name)


def list_models(context: Context) -> Reply:
    models = context.catalog.state.models
    return {"models": [_entry(models[name]) for name in sorted(models)], "warnings": []}


def describe_model(context: Context, stored: StoredModel, min_version: int | None = None) -> Reply:
    fields = fields_of(context, stored)
    wanted = min_version if (min_version or 0) > stored.version else None
    try:
        model = _bind(fields, context.dataset(str(fields.dataset), wanted))
    except (InvalidInputError, NotFoundError) as error:
        broken = ApiWarning("broken_model", f"This model cannot predict now: {error}")
        return _entry(stored) | {"task": None, "classes": None, "spec": None, "warnings": [broken]}
    table = model.dataset.table
    found = {"task": table.schema.task, "classes": table.classes, "spec": model.spec()}
    return _entry(stored) | found | {"warnings": []}


def _entry(stored: StoredModel) -> Reply:
    return {"name": stored.name, "version": stored.version, **stored.fields}


def _bind(fields: ModelRequest, dataset: Dataset) -> Model:
    model = bind_model(fields, dataset)
    check_k(fields.k, dataset.table.n_rows)
    resolve_rule(fields, dataset.table.classes)
    return model


def models_on(state: State, dataset: str) -> list[StoredModel]:
    return [model for model in state.models.values() if model.fields["dataset"] == dataset]


def refuse_breaking(context: Context, state: State, old: Dataset) -> None:
    """Raise `ConflictError` if a model that worked on `old` would not work alike in `state`."""
    own, new = models_on(state, old.name), state.datasets.get(old.name)
    faults = {m.name: f for m in own if (f := _fault(fields_of(context, m), old, new))}
    if faults:
        raise ConflictError(
            f"This would break the stored model {listing(faults)} "
            f"({next(iter(faults.values()))}); change or delete that first, or send `force=true`."
        )


def _fault(fields: ModelRequest, old: Dataset, new: Dataset | None) -> str | None:
    try:
        before = _bind(fields, old)
    except InvalidInputError:
        return None
    if new is None:
        return "its dataset would be gone"
    try:
        after = _bind(fields, new)
    except InvalidInputError as error:
        return str(error).partition(";")[0]
    if new.table.schema.task != old.table.schema.task:
        return f"its task would become {new.table.schema.task}"
    if _inputs(after) != _inputs(before):
        return f"its features would change in name, order or type, to {listing(after.features)}"
    return None


def _inputs(model: Model) -> list[tuple[str, str, int]]:
    columns = map(model.dataset.table.schema.by_name.__getitem__, model.features)
    return [(column.name, column.type, column.width) for column in columns]
