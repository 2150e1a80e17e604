"""Protecting stored models from writes to their dataset."""

from nearkin.core.warnings import ApiWarning
from nearkin.errors import ConflictError, InvalidInputError, listing
from nearkin.operations.caller import name_models
from nearkin.operations.context import Context
from nearkin.operations.models.registry import bind_stored
from nearkin.operations.models.spec import Model
from nearkin.store.records import Dataset, State, StoredModel


def models_on(state: State, dataset: str) -> list[StoredModel]:
    return [model for model in state.models.values() if model.fields["dataset"] == dataset]


def refuse_breaking(context: Context, state: State, old: Dataset) -> None:
    """Raise `ConflictError` if a model that worked on `old` would break or change in `state`."""
    own, new = models_on(state, old.name), state.datasets.get(old.name)
    faults = {m.name: f for m in own if (f := _fault(context, m, old, new))}
    if faults:
        # A fault may quote the model's name or its fields.
        shown = (f" ({fault})" for name, fault in faults.items() if context.caller.matches(name))
        raise ConflictError(
            f"This would break the stored model {name_models(faults)}{next(shown, '')}; change or "
            "delete that first, or send `force=true`."
        )


def _fault(context: Context, stored: StoredModel, old: Dataset, new: Dataset | None) -> str | None:
    """Return why replacing `old` by `new` would break a model, or None if it would not."""
    if stored.pinned is not None:
        return None if new else "its dataset would be gone"
    try:
        before = bind_stored(context, stored, old)
    except InvalidInputError:
        return None
    if new is None:
        return "its dataset would be gone"
    try:
        after = bind_stored(context, stored, new)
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


def harm_warnings(state: State, old: Dataset, *, is_kept: bool) -> list[ApiWarning]:
    """Warn if `state` takes classes or most rows from the models that followed `old`."""
    names = [model.name for model in models_on(state, old.name) if model.pinned is None]
    if not names or (new := state.datasets.get(old.name)) is None:
        return []
    before, after, losses = old.table, new.table, []
    if 2 * after.n_rows < before.n_rows:
        losses.append(f"leaves {after.n_rows:,} of the {before.n_rows:,} rows")
    # A forced write does not wait for the cluster, so the classes of shards may be unknown.
    if all(shard.profile for shard in (*before.shards, *after.shards)):
        kept, classes = set(after.task.classes), before.task.classes
        if lost := [label for label in classes if label not in kept]:
            losses.append(
                f"removes {len(lost):,} of the {len(classes):,} classes ({listing(lost, 5)})"
            )
    if not losses:
        return []
    message = f"This write {' and '.join(losses)} under the stored model {name_models(names)}."
    if is_kept:
        message += (
            f" If that was not meant, restore version {old.version} with POST "
            f"/datasets/{old.name}/restore."
        )
    return [ApiWarning("harmful_write", message)]
