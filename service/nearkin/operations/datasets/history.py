"""Listing a dataset's versions, and bringing one back."""

from nearkin.operations.context import Context, Preconditions, find
from nearkin.operations.datasets.describe import describe
from nearkin.operations.datasets.write import writing
from nearkin.operations.models.versions import dataset_at, history_entry, require_history
from nearkin.schemas.base import Reply
from nearkin.store import history


def list_versions(context: Context, name: str) -> Reply:
    require_history(context, "Listing versions")
    find(context.catalog.refresh().datasets, name, "dataset")
    found = context.catalog.read(history.list_versions, name)
    return {"versions": list(map(history_entry, found)), "warnings": []}


def restore_dataset(
    context: Context, name: str, version: int, preconditions: Preconditions
) -> Reply:
    known = find(context.catalog.refresh().datasets, name, "dataset")
    preconditions.check(name, known.version)
    # Load it before taking the write lock, so that other writes need not wait for that.
    old = context.opened(dataset_at(context, known, version))
    with writing(context, name, preconditions, "restore") as write:
        dataset = find(write.state.datasets, name, "dataset")
        if is_unchanged := dataset.purged == known.purged:
            dataset = write.restore(old)
    if not is_unchanged:  # A purge may have erased some of the loaded rows meanwhile.
        return restore_dataset(context, name, version, preconditions)
    return describe(context, dataset)
