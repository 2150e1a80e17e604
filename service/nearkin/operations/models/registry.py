"""Models stored under a name. Each follows its dataset, or is pinned to one version of it."""

import orjson

from nearkin.core.learned.serialize import write_fit
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, NotFoundError
from nearkin.operations.caller import reach, visible
from nearkin.operations.context import Context, Preconditions, find, find_dataset
from nearkin.operations.models.fit import check_k
from nearkin.operations.models.learning import learning_warnings, with_learned_metric
from nearkin.operations.models.snapshot import fields_of, no_model_named, take_snapshot, with_stored
from nearkin.operations.models.spec import Model, bind_model, resolve_rule, with_stored_fit
from nearkin.operations.models.versions import (
    history_entry,
    model_at,
    open_dataset,
    require_history,
)
from nearkin.operations.models.weights import resolve_weights
from nearkin.operations.models.where import check_cells, resolve_where
from nearkin.schemas.base import Reply
from nearkin.schemas.metrics import Learned
from nearkin.schemas.stored_models import ModelRequest
from nearkin.store import history
from nearkin.store.records import Dataset, State, StoredModel


def put_model(
    context: Context, name: str, fields: ModelRequest, preconditions: Preconditions
) -> tuple[Reply, bool]:
    """Check a model against its dataset and store it. Also returns whether the name is new."""
    sent = fields
    if (base := fields.model) is not None:
        copied = context.look_up(lambda state: model_at(context, state, base, sent.model_version))
        fields = with_stored(context, fields, copied)
    elif fields.model_version is not None:
        raise no_model_named()
    if fields.dataset is None:
        raise InvalidInputError("No `dataset` came; name the rows that the model predicts from.")
    context.look_up(lambda state: _check_min_version(state, fields))
    given = fields.model_fields_set - {"model", "model_version", "min_version"}
    stored, saved = fields.model_dump(include=given, exclude_none=True), None
    while saved is None:
        _check_precondition(context.catalog.refresh(), name, preconditions)
        dataset = open_dataset(context, fields.dataset, fields.dataset_version)
        # Learn before the write, so that other writers need not wait.
        fit = _learn(context, fields, dataset) if isinstance(fields.metric, Learned) else None
        context.work.check()
        saved = _save(context, StoredModel(name, 0, stored, fit), dataset, preconditions, None)
    return saved


def restore_model(context: Context, name: str, version: int, preconditions: Preconditions) -> Reply:
    saved = None
    while saved is None:
        state = context.catalog.refresh()
        old = model_at(context, state, name, version)
        dataset = open_dataset(context, old.fields["dataset"], old.pinned)
        saved = _save(context, old, dataset, preconditions, version)
    return saved[0]


def _save(
    context: Context,
    draft: StoredModel,
    dataset: Dataset,
    preconditions: Preconditions,
    restored: int | None,
) -> tuple[Reply, bool] | None:
    """Add a revision, unless rows have been purged since `dataset` was read."""
    with context.write_on(dataset.name, "restore" if restored else "save") as write:
        newest = find_dataset(write.state, dataset.name)
        if newest.purged != dataset.purged:
            return None
        is_new = _check_precondition(write.state, draft.name, preconditions)
        if restored:
            history.require_revision(write.connection, draft.name, restored)
        if draft.pinned:
            history.require_version(write.connection, dataset.name, draft.pinned)
        stored = write.put_model(draft.name, draft.fields, draft.fit, restored)
        model = bind_stored(context, stored, dataset if draft.pinned else newest)
        resolve_where(context, model.dataset.table, model.fields.where)
        resolve_weights(context, model.dataset.table, model.fields.row_weights)
    return _describe(stored, model), is_new


def list_revisions(context: Context, name: str) -> Reply:
    require_history(context, "Listing revisions")
    find(context.catalog.refresh().models, name, "model")
    found = context.catalog.read(history.list_revisions, name)
    entries = [history_entry(row) | {"fields": orjson.loads(row.fields)} for row in found]
    entries = [entry for entry in entries if context.caller.matches(entry["fields"]["dataset"])]
    return {"versions": entries, "warnings": []}


def _check_min_version(state: State, fields: ModelRequest) -> None:
    """`min_version` may come from a write of the dataset, or of the model that is copied."""
    if fields.min_version is not None:
        copied = find(state.models, fields.model, "model").version if fields.model else 0
        if fields.min_version > copied:
            find_dataset(state, str(fields.dataset), fields.min_version)


def _check_precondition(state: State, name: str, preconditions: Preconditions) -> bool:
    """Raise unless the preconditions hold. Return whether the name is new."""
    reach("model", name, old := state.models.get(name))
    preconditions.check(name, old.version if old else None)
    return old is None


def _learn(context: Context, fields: ModelRequest, dataset: Dataset) -> bytes:
    """Check all that can be checked first, since learning takes a while."""
    model = bind_model(fields, dataset)
    _check(fields, model)
    learned = with_learned_metric(context, model).learned
    assert learned is not None
    return write_fit(learned)


def delete_model(context: Context, name: str, preconditions: Preconditions) -> None:
    with context.write("delete") as write:
        preconditions.check(name, find(write.state.models, name, "model").version)
        write.delete_model(name)


def list_models(context: Context) -> Reply:
    models = visible(context.catalog.state.models)
    return {"models": [_entry(models[name]) for name in sorted(models)], "warnings": []}


def describe_model(
    context: Context, name: str, min_version: int | None, version: int | None
) -> Reply:
    named = {"model": name, "model_version": version, "min_version": min_version}
    stored = None
    try:
        context, fields = take_snapshot(context, ModelRequest().model_copy(update=named))
        stored = context.stored_model(name, version)
        assert stored is not None
        dataset = context.dataset(str(fields.dataset), fields.dataset_version)
        model = bind_stored(context, stored, dataset)
    except (InvalidInputError, NotFoundError) as error:
        stored = stored or model_at(context, context.catalog.state, name, version)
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


def bind_stored(context: Context, stored: StoredModel, dataset: Dataset) -> Model:
    fields = fields_of(context, stored)
    model = with_stored_fit(context, bind_model(fields, dataset), stored, required=True)
    _check(fields, model)
    if not dataset.table.executor:  # Workers cannot read the rows of a write before it commits.
        resolve_weights(context, dataset.table, fields.row_weights)
        check_cells(context, dataset.table, fields.where)
    return model


def _check(fields: ModelRequest, model: Model) -> None:
    check_k(model.fields.k, model.dataset.table.n_rows)
    resolve_rule(fields, model.dataset.table.task)
