"""A model's own target, which may be any column of numbers or categories."""

from nearkin.core.ingest.targets import MAX_INTEGER_CLASSES
from nearkin.core.runtime import Runtime
from nearkin.core.table.schema import Schema, TaskName
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.core.table.views import labelled
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, listing, quote

_TYPES = ("number", "category", "target")


def voting_rows(table: Table, target: str | None, task: TaskName | None, run: Runtime) -> Table:
    """Return the rows that have a `target`, as a table with that target. It is open if `table` is.

    Without `target` and `task`, they are the table's own. The result is its own `voting_rows`.
    """
    schema = table.schema
    if (name := schema.target_name if target is None else target) is None:
        if task is not None:
            raise InvalidInputError("`task` came without a `target`; name the column to predict.")
        return table
    if name not in schema.by_name or schema.by_name[name].type not in _TYPES:
        usable = (column.name for column in schema.columns if column.type in _TYPES)
        raise InvalidInputError(
            f"`target` names {quote(name)}, which is no column of numbers or categories; choose "
            f"from {listing(usable, limit=40)}.",
            columns=[name],
        )
    task = task or _usual_task(table, name, run)
    if name != schema.target_name or task != schema.task or table.missing(name):
        run.leave_event_loop()
    view = labelled(table, name, task, run.cache)
    if view is not table and all(shard.is_open for shard in table.shards):
        view.open(run.at(view).work)
    return view


def target_warnings(schema: Schema) -> list[ApiWarning]:
    """`schema` is that of `voting_rows`."""
    if schema.task == "none" or not (target := schema.target).markers:
        return []
    markers = " or ".join(f"{marker:.15g}" for marker in target.markers)
    message = (
        f"Rows with {markers} in {quote(target.name)} are left out, since that is far outside its "
        "other values and is probably a code. If it means unknown, list it under `missing`; if it "
        "is an amount, make the column the dataset's target."
    )
    return [ApiWarning("markers_left_out", message, columns=(target.name,))]


def _usual_task(table: Table, name: str, run: Runtime) -> TaskName:
    """As in an upload, numbers are classes if they are whole and few."""
    if (kind := table.schema.by_name[name].type) != "number":
        return table.schema.task if kind == "target" else "classification"
    values = run.cached(table, ("few", name), lambda: set().union(*table.map(_some_values, name)))
    are_labels = len(values) <= MAX_INTEGER_CLASSES and all(map(float.is_integer, values))
    return "classification" if are_labels else "regression"


def _some_values(rows: Segment, name: str) -> list[float]:
    return list(rows.unmarked(name).unique().drop_null()[: MAX_INTEGER_CLASSES + 1].to_pylist())
