"""`DELETE /datasets/{name}/rows`."""

from contextlib import suppress

from nearkin.core.warnings import ApiWarning
from nearkin.operations.context import Context, Preconditions, find
from nearkin.operations.datasets.describe import describe
from nearkin.operations.datasets.edit import (
    remove_rows,
)
from nearkin.operations.datasets.selection import no_rows_named, select_rows
from nearkin.operations.datasets.write import writing
from nearkin.operations.deleting.purge import purge_rows
from nearkin.operations.deleting.relearn import Relearning, TrialEnded
from nearkin.operations.prediction.record import settle_records
from nearkin.schemas.base import Reply
from nearkin.schemas.datasets import DeleteRowsQuery


def delete_rows(
    context: Context, name: str, which: DeleteRowsQuery, preconditions: Preconditions
) -> Reply:
    if which.purge:
        settle_records(context, name)
    relearning = Relearning()
    with suppress(TrialEnded):
        return _delete_rows(context, name, which, preconditions, relearning)
    relearning.learn(context)
    return _delete_rows(context, name, which, preconditions, relearning)


def _delete_rows(
    context: Context,
    name: str,
    which: DeleteRowsQuery,
    preconditions: Preconditions,
    relearning: Relearning,
) -> Reply:
    warnings = list[ApiWarning]()
    with writing(context, name, preconditions, "purge" if which.purge else "delete") as write:
        dataset = old = find(write.state.datasets, name, "dataset")
        if which.purge and not which.is_empty_list:
            dataset, warnings = purge_rows(context, write, old, which, relearning)
        elif (positions := select_rows(context, old, which, "nothing was deleted")) is None:
            raise no_rows_named()
        elif len(positions):
            dataset = remove_rows(write, old, old.table.row_metadata(positions).rows)
    unmatched = ApiWarning("no_rows_matched", "No row is selected, so nothing was deleted.")
    return describe(context, dataset, [unmatched] if dataset is old else warnings)
