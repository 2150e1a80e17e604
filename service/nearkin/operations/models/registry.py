"""Models stored under a name. Each predicts from the latest version of its dataset."""

from nearkin.core.warnings import ApiWarning
from nearkin.errors import ConflictError, InvalidInputError, NotFoundError, listing
from nearkin.operations.context import Context, check_version, find, find_dataset
from nearkin.operations.models.fit import check_k
from nearkin.operations.models.snapshot import fields_of, take_snapshot, with_stored
from nearkin.operations.models.spec import Model, bind_model, resolve_rule
from nearkin.schemas.base import Reply
from nearkin.schemas.stored_models import ModelRequest
from nearkin.store.records import Dataset, State, StoredModel


def put_model(
    context: Context, name: str, fields: ModelRequest, if_match: str | None
) -> tuple[Reply, bool]:
    """Check a model against its dataset and store it. Also returns whether the name is new."""
    if (base := fields.model) is not None:
        copied = context.look_up(lambda state: find(state.models, base, "model"))
        fields = with_stored(context, fields, copied)
    if fields.dataset is None:
        raise InvalidInputError("No `dataset` came; name the rows that the model predicts from.")
    given = fields.model_fields_set - {"model", "min_version"}
    with context.write_on(fields.dataset) as write:
        old = write.state.models.get(name)
        check_version(if_match, name, old.version if old else None)
        model = _bind(fields, find_dataset(write.state, fields.dataset))
        stored = write.put_model(name, fields.model_dump(include=given, exclude_none=True))
    return _describe(stored, model), old is None


def delete_model(context: Context, name: str, if_match: str | None) -> None:
    with context.catalog.write() as write:
        check_version(if_match, name, find(write.state.models, name, "model").version)
        write.delete_model(name)


def list_models(context: Context) -> Reply:
    models = context.catalog.state.models
    return {"models": [_entry(models[name]) for name in sorted(models)], "warnings": []}


def describe_model(context: Context, name: str, min_version: int | None) -> Reply:
    request = ModelRequest().model_copy(update={"model": name, "min_version": min_version})
    try:
        context, fields = take_snapshot(context, request)
        model = _bind(fields, context.dataset(str(fields.dataset)))
    except (InvalidInputError, NotFoundError) as error:
        stored = find(context.snapshot.models or context.catalog.state.models, name, "model")
        broken = ApiWarning("broken_model", f"This model cannot predict now: {error}")
        return _entry(stored) | {"task": None, "classes": None, "spec": None, "warnings": [broken]}
    return _describe(context.snapshot.models[name], model)


def _describe(stored: StoredModel, model: Model) -> Reply:
    task = model.dataset.table.task
    found = {"task": task.name, "classes": task.classes or None, "spec": model.spec()}
    return _entry(stored) | found | {"warnings": []}


def _entry(stored: StoredModel) -> Reply:
    return {"name": stored.name, "version": stored.version, **stored.fields}


def _bind(fields: ModelRequest, dataset: Dataset) -> Model:
    model = bind_model(fields, dataset)
    check_k(fields.k, dataset.table.n_rows)
    resolve_rule(fields, dataset.table.task)
    return model


def models_on(state: State, dataset: str) -> list[StoredModel]:
    return [model for model in state.models.values() if model.fields["dataset"] == dataset]


def refuse_breaking(context: Context, state: State, old: Dataset) -> None:
    """Raise `ConflictError` if a model that worked on `old` would break or change in `state`."""
    own, new = models_on(state, old.name), state.datasets.get(old.name)
    faults = {m.name: f for m in own if (f := _fault(fields_of(context, m), old, new))}
    if faults:
        raise ConflictError(
            f"This would break the stored model {listing(faults)} "
            f"({next(iter(faults.values()))}); change or delete that first, or send `force=true`."
        )


def _fault(fields: ModelRequest, old: Dataset, new: Dataset | None) -> str | None:
    """Return why replacing `old` by `new` would break a model, or None if it would not."""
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
