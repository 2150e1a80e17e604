"""Protecting stored models from writes to their dataset."""

from collections.abc import Iterable
from typing import NamedTuple

from nearkin.errors import ConflictError, InvalidInputError, listing
from nearkin.operations.caller import known_models, name_models
from nearkin.operations.context import Context
from nearkin.operations.models.binding import Binding
from nearkin.operations.models.losses import losses_of, rows_after
from nearkin.operations.models.registry import bind_stored
from nearkin.store.records import Dataset, State, StoredModel
from nearkin.store.write import Write


class Harm(NamedTuple):
    """What a write would do, in words that follow "This would", and the models it would hit."""

    text: str
    models: Iterable[str] = ()


def models_on(state: State, dataset: str) -> list[StoredModel]:
    return [model for model in state.models.values() if model.fields["dataset"] == dataset]


def name_revisions(revisions: Iterable[tuple[str, int]]) -> str:
    """List revisions, each given as its model's name and its version, for a message."""
    names, versions = zip(*revisions, strict=True)
    return f"the revisions {listing(versions)} of {name_models(dict.fromkeys(names))}"


def refuse(harms: list[Harm]) -> None:
    """Raise `ConflictError` with all that `force` would allow, if there is anything."""
    if texts := [harm.text for harm in harms]:
        raise ConflictError(
            f"This would {', and '.join(texts)}; nothing was changed, so if that is meant, send "
            "`force=true`.",
            models=known_models(dict.fromkeys(name for harm in harms for name in harm.models)),
            harms=texts,
        )


def harms_of(context: Context, write: Write, old: Dataset) -> list[Harm]:
    """Say how what `write` has made of `old` would break, change or starve the stored models."""
    own, new, harms = models_on(write.state, old.name), write.state.datasets.get(old.name), []
    if faults := {m.name: f for m in own if (f := _fault(context, write, m, old, new))}:
        # A fault may quote the model's name or its fields.
        shown = (f" ({fault})" for name, fault in faults.items() if context.caller.matches(name))
        harms.append(Harm(f"break the stored model {name_models(faults)}{next(shown, '')}", faults))
    if new is not None and not new.has_rows_of(old.version):
        following = [model for model in own if model.pinned is None and model.name not in faults]
        for loss, names in losses_of(context, write, old, new, following).items():
            harms.append(Harm(f"{loss} under the stored model {name_models(names)}", names))
    return harms


def _fault(
    context: Context, write: Write, stored: StoredModel, old: Dataset, new: Dataset | None
) -> str | None:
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
        rows_after(context, write, stored, new)
        after = bind_stored(context, stored, new)
    except InvalidInputError as error:
        return str(error)
    if (target := after.table.schema.target_name) != before.table.schema.target_name:
        return f"its target would become {target!r}"
    if after.table.schema.task != before.table.schema.task:
        return f"its task would become {after.table.schema.task}"
    if _inputs(after) != _inputs(before):
        features = listing(after.spec.features)
        return f"its features would change in type or embedding, among {features}"
    for name in before.spec.inputs:
        order = old.table.schema.by_name[name].day_order
        if order and order != new.table.schema.by_name[name].day_order:
            return f"the dates of its queries in {name!r} would no longer have the {order}"
    return None


def _inputs(binding: Binding) -> list[tuple[object, ...]]:
    columns = map(binding.table.schema.by_name.__getitem__, binding.spec.inputs)
    return [(column.name, column.type, column.width, column.embedder) for column in columns]
