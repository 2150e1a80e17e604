"""Models stored under a name. Each follows its dataset, or is pinned to one version of it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import orjson

from nearkin.core.learned.serialize import write_fit
from nearkin.core.model.columns import check_cells, resolve_weights
from nearkin.core.model.fitting import check
from nearkin.core.model.learning import learning_warnings
from nearkin.core.model.spec import METHOD_FIELDS, check_k
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, NotFoundError, ShardUnavailableError, TooLargeError
from nearkin.operations.caller import reach, visible
from nearkin.operations.context import Context, Preconditions, find, find_dataset
from nearkin.operations.models.binding import Binding, bind_fields
from nearkin.operations.models.readying import make_ready
from nearkin.operations.models.refitting import require_refittable, why_fixed
from nearkin.operations.models.snapshot import no_model_named, take_snapshot, with_stored
from nearkin.operations.models.versions import (
    dataset_at,
    history_entry,
    model_at,
    require_history,
)
from nearkin.schemas.base import Reply
from nearkin.schemas.history import RestoreModelRequest
from nearkin.schemas.stored_models import ModelRequest
from nearkin.schemas.thresholds import GoalObject
from nearkin.store import history, outcomes
from nearkin.store.records import Dataset, State, StoredModel
from nearkin.store.write import Write

# With only these fields, a copy gives the answers of its source.
_OF_A_COPY = {"model", "model_version", "min_version", "dataset_version", "refit"}
# Derives the threshold that meets a goal.
ThresholdFor = Callable[[Context, Binding, GoalObject], float]


def put_model(
    context: Context,
    name: str,
    request: ModelRequest,
    preconditions: Preconditions,
    threshold_for: ThresholdFor,
) -> tuple[Reply, bool]:
    """Check a model against its dataset and store it. Also returns whether the name is new."""
    if request.model is None and request.model_version is not None:
        raise no_model_named()
    if request.goal and (request.threshold is not None or request.costs or request.strict):
        raise InvalidInputError(
            "`goal` derives the threshold, so it goes without `threshold`, `strict` and `costs`; "
            "send one of them."
        )
    saved = None
    while saved is None:
        state, fields, source = context.catalog.refresh(), request, None
        if request.model is not None:
            source = model_at(context, state, request.model, request.model_version)
            fields = with_stored(context, request, source)
        if fields.dataset is None:
            raise InvalidInputError(
                "No `dataset` came; name the rows that the model predicts from."
            )
        _check_min_version(state, fields)
        _check_precondition(state, name, preconditions)
        newest = find_dataset(state, fields.dataset)
        dataset = context.opened(dataset_at(context, newest, fields.dataset_version))
        # Learn before the write, so that other writers need not wait.
        sent = request.model_fields_set
        draft = _draft(context, name, fields, sent, dataset, source, threshold_for)
        context.work.check()
        saved = save(context, draft, dataset, preconditions, "save")
    return saved


def _draft(
    context: Context,
    name: str,
    request: ModelRequest,
    sent: set[str],
    dataset: Dataset,
    source: StoredModel | None,
    threshold_for: ThresholdFor,
) -> StoredModel:
    """A copy of `source` under another name keeps its defaults and its fit, and so its answers.

    Under its own name, a model takes the dataset's present features and learns again. `request`
    has the fields that were `sent`, and those of `source`.
    """
    if source is not None and source.name == name:
        renewed = ("features", "refit", "since", *METHOD_FIELDS)
        kept = {field: value for field, value in source.defaults.items() if field not in renewed}
        source = replace(source, defaults=kept, fit=None)
    given = request.model_fields_set - {"model", "model_version", "min_version"}
    fields = request.model_dump(include=given, exclude_none=True)
    if request.goal:
        fields.pop("threshold", None)
        fields |= {
            "goal": request.goal.model_dump(exclude_unset=True) | {"type": request.goal.type}
        }
    binding = bind_fields(context, fields, dataset, source)
    check(binding.table, binding.spec, context)  # Learning takes a while.
    is_fixed = why_fixed(fields, binding.spec) is not None
    if is_fixed and fields.get("refit") == "auto":
        if "refit" in sent:
            require_refittable(fields, binding.spec)
        del fields["refit"]
    is_copy = source is not None and source.name != name
    # A migrated model stays as it is, also as a copy.
    is_fixed |= bool(is_copy and source and "refit" not in {*source.defaults, *source.fields})
    binding = binding.learn(context.part(0, 2) if request.goal else context)
    defaults = binding.spec.fields() | {"refit": "never" if is_fixed else "auto"}
    defaults |= {"since": binding.since} if binding.since else {}
    if request.goal and is_copy and sent <= _OF_A_COPY:
        defaults["threshold"] = request.threshold
    elif request.goal:
        defaults["threshold"] = threshold_for(context.part(1, 2), binding, request.goal)
    defaults = {field: value for field, value in defaults.items() if field not in fields}
    fit = write_fit(binding.spec.learned) if binding.spec.learned else None
    return StoredModel(name, 0, fields, defaults, dataset.version, fit)


def restore_model(
    context: Context, name: str, request: RestoreModelRequest, preconditions: Preconditions
) -> Reply:
    """Make a revision the newest, on the rows that it was saved on if those have changed.

    It does not learn again by itself, which would undo the restore.
    """
    saved, warnings = None, list[ApiWarning]()
    while saved is None:
        state = context.catalog.refresh()
        old, warnings = model_at(context, state, name, request.version), []
        newest = find_dataset(state, old.fields["dataset"])
        if request.pin and old.pinned is None and not newest.has_rows_of(old.saved_on):
            pinned = context.catalog.read(history.oldest_since, newest.name, old.saved_on)
            old = replace(old, fields={**old.fields, "dataset_version": pinned})
            warnings = [_pinned_warning(newest.name, old.saved_on, pinned)]
        dataset = context.opened(dataset_at(context, newest, old.pinned))
        fields = {**old.fields, **({"refit": "never"} if "refit" in old.fields else {})}
        defaults = {**_defaults_on(dataset, old), "refit": "never"}
        draft = StoredModel(name, 0, fields, defaults, dataset.version, old.fit)
        saved = save(context, draft, dataset, preconditions, "restore", request.version)
    return saved[0] | {"warnings": warnings + saved[0]["warnings"]}


def _defaults_on(dataset: Dataset, revision: StoredModel) -> Mapping[str, Any]:
    """A migrated revision may list features that its dataset gained after it was saved."""
    if dataset.version != revision.saved_on or not revision.defaults.get("features"):
        return revision.defaults
    present = set(dataset.table.schema.feature_names)
    features = [name for name in revision.defaults["features"] if name in present]
    return {**revision.defaults, "features": features or None}


def _pinned_warning(dataset: str, saved_on: int, pinned: int) -> ApiWarning:
    which = "that version" if pinned == saved_on else f"version {pinned}, the oldest kept since"
    message = (
        f"Rows of {dataset!r} have been replaced, changed or deleted since version {saved_on}, "
        f"which this revision was saved on, so it is now pinned to {which}. To follow the dataset "
        'instead, restore it with `"pin": false`.'
    )
    return ApiWarning("pinned_on_restore", message)


def save(
    context: Context,
    draft: StoredModel,
    dataset: Dataset,
    preconditions: Preconditions,
    kind: str,
    restored: int | None = None,
    within: Callable[[Write, StoredModel], None] = lambda *_: None,
) -> tuple[Reply, bool] | None:
    """Add a revision, unless rows have been purged since `dataset` was read.

    Its rows are indexed first, so that no query has to wait for that.
    `within` is called with it before the write commits.
    """
    with suppress(InvalidInputError):  # The write says what is wrong.
        make_ready(context.without_progress(), bind_stored(context, draft, dataset))
    with context.write_on(dataset.name, kind) as write:
        newest = find_dataset(write.state, dataset.name)
        if newest.purged != dataset.purged:
            return None
        is_new = _check_precondition(write.state, draft.name, preconditions)
        if restored:
            history.require_revision(write.connection, draft.name, restored)
        if draft.pinned:
            history.require_version(write.connection, dataset.name, draft.pinned)
        stored = write.put_model(draft, restored)
        if learned := context.cache.peek(draft, "fit"):
            context.cache.put(stored, "fit", learned)
        binding = bind_stored(context, stored, dataset if draft.pinned else newest)
        check(binding.table, binding.spec, context)
        within(write, stored)
    return describe_bound(stored, binding), is_new


def list_revisions(context: Context, name: str) -> Reply:
    require_history(context, "Listing revisions")
    find(context.catalog.refresh().models, name, "model")
    found = context.catalog.read(history.list_revisions, name)
    entries = [history_entry(row) | {"fields": orjson.loads(row.fields)} for row in found]
    entries = [entry for entry in entries if context.caller.matches(entry["fields"]["dataset"])]
    decisions = context.catalog.read(outcomes.list_decisions, name)
    shown = [own["shown"] for own in decisions if context.caller.matches(own["dataset"])]
    return {"versions": entries, "decisions": shown, "warnings": []}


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


def delete_model(context: Context, name: str, preconditions: Preconditions) -> None:
    with context.write("delete") as write:
        preconditions.check(name, find(write.state.models, name, "model").version)
        write.delete_model(name)


def list_models(context: Context) -> Reply:
    state = context.catalog.state
    models = [model for _, model in sorted(visible(state.models).items())]
    warnings = [_broken(own, fault) for own in models if (fault := _fault(context, state, own))]
    return {"models": list(map(_entry, models)), "warnings": warnings}


def _fault(context: Context, state: State, stored: StoredModel) -> str:
    """Say why a model cannot predict. Shards are not loaded to find out."""
    if (newest := state.datasets.get(name := stored.fields["dataset"])) is None:
        return f"There is no dataset {name!r}."
    is_intact = stored.pinned is not None and stored.pinned >= newest.purged

    def check() -> str:
        try:
            dataset = dataset_at(context, newest, stored.pinned, is_pinned=True)
            bind_stored(context, stored, context.opened(dataset))
        except (InvalidInputError, NotFoundError) as error:
            return str(error)
        return ""

    if not is_intact and all(shard.is_open for shard in newest.table.shards):
        with suppress(ShardUnavailableError, TooLargeError):
            return context.cached(newest, ("fault", stored.version), check)
    return ""


def _broken(stored: StoredModel, fault: object) -> ApiWarning:
    message = f"The model {stored.name!r} cannot predict now: {fault}"
    return ApiWarning("broken_model", message, models=(stored.name,))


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
        binding = bind_stored(context, stored, dataset)
    except (InvalidInputError, NotFoundError) as error:
        stored = stored or model_at(context, context.catalog.state, name, version)
        return (
            _entry(stored)
            | dict.fromkeys(("task", "classes", "spec"))
            | {"revision": stored.revision, "refit": stored.refit}
            | {"warnings": [_broken(stored, error)]}
        )
    return describe_bound(stored, binding)


def describe_bound(stored: StoredModel, binding: Binding) -> Reply:
    task, spec = binding.table.task, binding.spec
    found: Reply = {"task": task.name, "classes": task.classes or None, "spec": binding.shown()}
    if spec.learned is not None:
        names = "dataset_version", "n_rows", "score_share"
        found["fit"] = {name: getattr(spec.learned, name) for name in names}
        if since := binding.since:
            found["fit"]["since"] = since.get("time", since.get("row"))
    found |= {"revision": stored.revision, "refit": stored.refit}
    warnings = learning_warnings(spec)
    return _entry(stored) | found | {"importance": spec.importance(), "warnings": warnings}


def _entry(stored: StoredModel) -> Reply:
    return {"name": stored.name, "version": stored.version, **stored.in_effect}


def bind_stored(context: Context, stored: StoredModel, dataset: Dataset) -> Binding:
    """Resolve a stored model against a version of its dataset, or raise why it is broken."""
    table = (binding := bind_fields(context, stored.in_effect, dataset, stored)).table
    check_k(binding.spec.k, table.n_rows)
    binding.spec.rule(table.task)
    if not table.executor:  # Workers cannot read the rows of a write before it commits.
        resolve_weights(context, table, binding.spec.row_weights)
        check_cells(context, table, binding.spec.where)
    return binding
