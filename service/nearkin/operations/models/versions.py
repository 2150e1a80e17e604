"""Finding old versions of datasets and old revisions of models, for callers who may see them."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from nearkin.errors import ForbiddenError
from nearkin.operations.caller import reach
from nearkin.operations.context import Context, find, find_dataset
from nearkin.schemas.base import Reply
from nearkin.store import history
from nearkin.store.records import Dataset, State, StoredModel


def require_history(context: Context, what: str) -> None:
    """History has deleted rows, so it is only for those who could have deleted them."""
    if not context.caller.may_write:
        raise ForbiddenError(f"{what} looks into history, which needs a key that can write.")


def dataset_at(
    context: Context, newest: Dataset, version: int | None, *, is_pinned: bool = False
) -> Dataset:
    """Return a version of a dataset. One that a current model pins is kept, and open to all."""
    if version is None or version == newest.version:
        return newest
    if version > newest.version:
        raise history.no_version("dataset", newest.name, version)
    if is_pinned and (cached := context.catalog.memory.peek(newest, version)):
        return cached
    context.leave_event_loop()
    if not is_pinned:
        require_history(context, f"Reading version {version} of {newest.name!r}")
        context.catalog.read(history.require_version, newest.name, version)
    return context.catalog.old_version(newest, version)


def open_dataset(
    context: Context, name: str, version: int | None, min_version: int | None = None
) -> Dataset:
    """Return a dataset with its shards loaded, at `version` if that is given."""
    return context.opened(
        context.look_up(
            lambda state: dataset_at(context, find_dataset(state, name, min_version), version)
        )
    )


def model_at(context: Context, state: State, name: str, version: int | None) -> StoredModel:
    newest = find(state.models, name, "model")
    if version is None or version == newest.version:
        return newest
    if version > newest.version:
        raise history.no_version("model", name, version)
    require_history(context, f"Using revision {version} of {name!r}")
    revision = context.cached(
        state,
        ("revision", name, version),
        lambda: context.catalog.read(history.read_revision, name, version),
    )
    reach("model", name, revision)  # It may have had another dataset.
    return revision


def history_entry(row: sa.Row[Any]) -> Reply:
    entry = dict(zip(map(str, row._fields), row, strict=True))
    time = datetime.fromtimestamp(entry.pop("written_at"), UTC).isoformat(timespec="milliseconds")
    return {"version": row.version, "time": time.replace("+00:00", "Z")} | entry
