"""Models stored under a name. Each predicts from the latest version of its dataset."""

from nearkin.core.learned.serialize import write_fit
from nearkin.core.warnings import ApiWarning
from nearkin.errors import ConflictError, InvalidInputError, NotFoundError, listing
from nearkin.operations.context import Context, Preconditions, find, find_dataset
from nearkin.operations.models.fit import check_k
from nearkin.operations.models.learning import learning_warnings, with_learned_metric
from nearkin.operations.models.snapshot import fields_of, take_snapshot, with_stored
from nearkin.operations.models.spec import Model, bind_model, resolve_rule, with_stored_fit
from nearkin.operations.models.where import resolve_where
from nearkin.schemas.base import Reply
from nearkin.schemas.metrics import Learned
from nearkin.schemas.stored_models import ModelRequest
from nearkin.store.records import Dataset, State, StoredModel


def put_model(
    context: Context, name: str, fields: ModelRequest, preconditions: Preconditions
) -> tuple[Reply, bool]:
    """Check a model against its dataset and store it. Also returns whether the name is new."""
    if (base := fields.model) is not None:
        copied = context.look_up(lambda state: find(state.models, base, "model"))
        fields = with_stored(context, fields, copied)
    if fields.dataset is None:
        raise InvalidInputError("No `dataset` came; name the rows that the model predicts from.")
    context.look_up(lambda state: _check_min_version(state, fields))
    given = fields.model_fields_set - {"model", "min_version"}
    fit = None
    if isinstance(fields.metric, Learned):  # Before the write, so that other writers need not wait.
        fit = context.retry_on_stale(lambda own: _learn(own, name, fields, preconditions))
    context.work.check()
    with context.write_on(fields.dataset) as write:
        is_new = _check_precondition(write.state, name, preconditions)
        stored = write.put_model(name, fields.model_dump(include=given, exclude_none=True), fit)
        model = _bind(context, stored, find_dataset(write.state, fields.dataset))
        resolve_where(context, model.dataset.table, fields.where)
    return _describe(stored, model), is_new


def _check_min_version(state: State, fields: ModelRequest) -> None:
    """`min_version` may come from a write of the dataset, or of the model that is copied."""
    if fields.min_version is not None:
        copied = find(state.models, fields.model, "model").version if fields.model else 0
        if fields.min_version > copied:
            find_dataset(state, str(fields.dataset), fields.min_version)


def _check_precondition(state: State, name: str, preconditions: Preconditions) -> bool:
    """Raise unless the preconditions hold. Return whether the name is new."""
    old = state.models.get(name)
    preconditions.check(name, old.version if old else None)
    return old is None


def _learn(
    context: Context, name: str, fields: ModelRequest, preconditions: Preconditions
) -> bytes:
    """Check all that can be checked first, since learning takes a while."""
    _check_precondition(context.catalog.refresh(), name, preconditions)
    model = bind_model(fields, context.latest_dataset(str(fields.dataset), None))
    _check(fields, model)
    learned = with_learned_metric(context, model).learned
    assert learned is not None
    return write_fit(learned)


def delete_model(context: Context, name: str, preconditions: Preconditions) -> None:
    with context.catalog.write() as write:
        preconditions.check(name, find(write.state.models, name, "model").version)
        write.delete_model(name)


def list_models(context: Context) -> Reply:
    models = context.catalog.state.models
    return {"models": [_entry(models[name]) for name in sorted(models)], "warnings": []}


def describe_model(context: Context, name: str, min_version: int | None) -> Reply:
    request = ModelRequest().model_copy(update={"model": name, "min_version": min_version})
    try:
        context, fields = take_snapshot(context, request)
        stored = context.snapshot.models[name]
        model = _bind(context, stored, context.dataset(str(fields.dataset)))
    except (InvalidInputError, NotFoundError) as error:
        stored = find(context.snapshot.models or context.catalog.state.models, name, "model")
        broken = ApiWarning("broken_model", f"This model cannot predict now: {error}")
        return _entry(stored) | {"task": None, "classes": None, "spec": None, "warnings": [broken]}
    return _describe(stored, model)


def _describe(stored: StoredModel, model: Model) -> Reply:
    task = model.dataset.table.task
    found: Reply = {"task": task.name, "classes": task.classes or None, "spec": model.spec()}
    if model.learned is not None:
        names = "dataset_version", "n_rows", "score_share"
        found["fit"] = {name: getattr(model.learned, name) for name in names}
    found |= {"importance": model.importance(), "warnings": learning_warnings(model)}
    return _entry(stored) | found


def _entry(stored: StoredModel) -> Reply:
    return {"name": stored.name, "version": stored.version, **stored.fields}


def _bind(context: Context, stored: StoredModel, dataset: Dataset) -> Model:
    fields = fields_of(context, stored)
    model = with_stored_fit(context, bind_model(fields, dataset), stored, required=True)
    _check(fields, model)
    return model


def _check(fields: ModelRequest, model: Model) -> None:
    check_k(model.fields.k, model.dataset.table.n_rows)
    resolve_rule(fields, model.dataset.table.task)


def models_on(state: State, dataset: str) -> list[StoredModel]:
    return [model for model in state.models.values() if model.fields["dataset"] == dataset]


def refuse_breaking(context: Context, state: State, old: Dataset) -> None:
    """Raise `ConflictError` if a model that worked on `old` would break or change in `state`."""
    own, new = models_on(state, old.name), state.datasets.get(old.name)
    faults = {m.name: f for m in own if (f := _fault(context, m, old, new))}
    if faults:
        raise ConflictError(
            f"This would break the stored model {listing(faults)} "
            f"({next(iter(faults.values()))}); change or delete that first, or send `force=true`."
        )


def _fault(context: Context, stored: StoredModel, old: Dataset, new: Dataset | None) -> str | None:
    """Return why replacing `old` by `new` would break a model, or None if it would not."""
    try:
        before = _bind(context, stored, old)
    except InvalidInputError:
        return None
    if new is None:
        return "its dataset would be gone"
    try:
        after = _bind(context, stored, new)
    except InvalidInputError as error:
        return str(error).partition(";")[0]
    if (target := new.table.schema.target_name) != old.table.schema.target_name:
        return f"its target would become {target!r}"
    if new.table.schema.task != old.table.schema.task:
        return f"its task would become {new.table.schema.task}"
    if _inputs(after) != _inputs(before):
        features = listing(after.features)
        return f"its features would change in name, order, type or embedding, to {features}"
    return None


def _inputs(model: Model) -> list[tuple[object, ...]]:
    columns = map(model.dataset.table.schema.by_name.__getitem__, model.inputs)
    return [(column.name, column.type, column.width, column.embedder) for column in columns]
