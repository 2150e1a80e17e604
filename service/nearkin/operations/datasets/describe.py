"""What a dataset holds, and what about it could make a model wrong."""

import heapq
from collections.abc import Callable, Iterable
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.core.arrays import Ints
from nearkin.core.table.schema import Column
from nearkin.core.table.segment import Segment
from nearkin.core.table.summary import Summary
from nearkin.core.table.table import Part, Table
from nearkin.core.warnings import MAX_LISTED_ROWS, ApiWarning, about_rows
from nearkin.errors import ShardUnavailableError, StoreUnavailableError, TooLargeError, listing
from nearkin.operations.caller import visible
from nearkin.operations.context import Context
from nearkin.schemas.base import Reply
from nearkin.store.erasure import KEPT_WARNING
from nearkin.store.records import Dataset

MAX_LEVELS_SHOWN = 50
# Larger sharded datasets are not checked, since every write would fetch and sort one hash per row.
MAX_SHARDED_ROWS = 4_000_000


def list_datasets(context: Context) -> Reply:
    datasets = visible(context.catalog.state.datasets)
    entries = [_entry(datasets[name]) for name in sorted(datasets)]
    return {"datasets": entries, "may_write": context.caller.may_write, "warnings": []}


def _entry(dataset: Dataset) -> Reply:
    return {
        "name": dataset.name,
        "version": dataset.version,
        "task": dataset.table.schema.task,
        "n_rows": dataset.table.n_rows,
    }


def describe(context: Context, dataset: Dataset, warnings: Iterable[ApiWarning] = ()) -> Reply:
    """Describe a dataset. `warnings` come from the latest write, and are listed first."""
    table, schema = dataset.table, dataset.table.schema
    columns, column_warnings = context.cache.get(table, "columns", lambda: _describe_columns(table))
    repeats = duplicate_warnings(context, table)
    stored = dataset.warnings if context.caller.may_write else current_warnings(dataset)
    return _entry(dataset) | {
        "target": schema.target_name,
        "n_unlabelled": table.missing(schema.target_name) if schema.target_name else 0,
        "id": schema.id and schema.id.name,
        "time": schema.time,
        "group": schema.group,
        "classes": table.task.classes or None,
        "class_counts": table.class_counts if table.task.is_classification else None,
        "columns": columns,
        "warnings": list(dict.fromkeys((*warnings, *stored, *repeats, *column_warnings))),
    }


def current_warnings(dataset: Dataset) -> tuple[ApiWarning, ...]:
    """Return the upload's warnings, without those that may quote a changed or deleted cell."""
    is_intact = dataset.has_rows_of(dataset.created)
    return tuple(own for own in dataset.warnings if is_intact or own.code == KEPT_WARNING)


def _describe_columns(table: Table) -> tuple[list[Reply], list[ApiWarning]]:
    columns = [
        {"name": column.name, "type": column.plain.type} | _statistics(table, column)
        for column in table.schema.columns
    ]
    warnings = []
    constant = [
        column["name"]
        for column in columns
        if (column["type"] == "number" and column["min"] == column["max"])
        or column.get("n_levels") == 1
    ]
    if constant:
        message = f"There is one value only in {listing(constant)}, which cannot tell rows apart."
        warnings.append(ApiWarning("constant_column", message, columns=tuple(constant)))
    if len(table.task.classes) == 1:
        message = (
            f"Every row has the label {listing(table.task.classes)}, so nothing else is predicted."
        )
        warnings.append(ApiWarning("one_class", message))
    return columns, warnings


def _statistics(table: Table, column: Column) -> Reply:
    if embedder := column.embedder:
        embedding = {"model": embedder.name, "revision": embedder.revision, "width": column.width}
        return {"missing": table.missing(column.name), "embedding": embedding}
    if column.type == "number":
        numbers = _numbers(table.summary, table.schema.spans[column.name].start, table.n_rows)
        return numbers | ({"markers": column.markers} if column.markers else {})
    if column.type == "vector":
        present = table.summary.count[table.schema.spans[column.name]].max()
        return {"missing": table.n_rows - int(present), "width": column.width}
    if column.type == "target" and not table.task.is_classification:
        return _numbers(table.target_summary, 0, table.n_rows)
    figures: Reply = {"missing": table.missing(column.name)}
    if column.type == "date":
        days = table.day_summary(column.name)
        figures["missing"] = table.n_rows - int(days.count[0])
        figures["day_first"] = column.day_order and column.day_order == "day first"
        if days.count[0]:
            figures |= {"first": _moment(days.low[0]), "last": _moment(days.high[0])}
    if column.type == "category":
        counts = table.levels(column.name)
        common = heapq.nsmallest(MAX_LEVELS_SHOWN, counts, lambda v: (-counts[v], v is None, v))
        figures["n_levels"] = len(counts)
        figures["levels"] = [{"level": level, "count": counts[level]} for level in common]
    return figures


def _moment(days: float) -> str:
    return str(np.datetime64(round(days * 86_400), "s")).removesuffix("T00:00:00")


def _numbers(summary: Summary, j: int, n_rows: int) -> Reply:
    low, count = float(summary.low[j]), int(summary.count[j])
    figures = {
        "min": low,
        "max": float(summary.high[j]),
        "mean": low + float(summary.mean_above_low[j]),
        "std": float(summary.deviation[j]),
    }
    return {"missing": n_rows - count} | (figures if count else dict.fromkeys(figures))


def duplicate_warnings(context: Context, table: Table) -> list[ApiWarning]:
    """Warn about duplicate rows. The write that asks may have committed, so this must not fail."""
    if table.executor and table.n_rows > MAX_SHARDED_ROWS:
        return _unchecked(f"the dataset has shards and over {MAX_SHARDED_ROWS:,} rows")

    def find() -> list[ApiWarning]:
        context.require_for_each_row(table, 32, "Comparing")
        if not (table.executor and context.held and (write := context.held.write)):
            hashes = np.concatenate(table.map(attrgetter("hashes")))
            return _duplicates(hashes, lambda positions: table.row_metadata(positions).rows)
        # Workers cannot read the rows of a write before it commits.
        context.require_for_each_row(table, 64, "Comparing")
        load = write.layout(next(d for d in write.state.datasets.values() if d.table is table)).load
        parts = [
            context.cache.get(shard, "hashes", partial(_hashes_and_rows, load, shard))
            for shard in table.segments
        ]
        hashes, rows = map(np.concatenate, zip(*parts, strict=True))
        return _duplicates(hashes, rows.__getitem__)

    try:
        return context.cache.get(table, "duplicates", find)
    except TooLargeError:
        return _unchecked("their hashes do not fit the memory budget")
    except (ShardUnavailableError, StoreUnavailableError):
        return _unchecked("a shard is missing")


def _unchecked(reason: str) -> list[ApiWarning]:
    return [
        ApiWarning("duplicates_unchecked", f"Repeated rows were not looked for, since {reason}.")
    ]


def _hashes_and_rows(load: Callable[[Part], Segment], shard: Part) -> tuple[NDArray[Any], Ints]:
    segment = load(shard)
    return segment.hashes, segment.rows


def _duplicates(hashes: NDArray[Any], rows_at: Callable[[Ints], Ints]) -> list[ApiWarning]:
    ordered = np.sort(hashes)
    count = int(np.count_nonzero(ordered[1:] == ordered[:-1]))
    if not count:
        return []
    # The duplicates to list are usually near the start, so try the first rows before sorting all.
    for stop in (min(2**14, len(hashes)), len(hashes)):
        repeats = np.delete(np.arange(stop), np.unique(hashes[:stop], return_index=True)[1])
        if len(repeats) >= min(count, MAX_LISTED_ROWS):
            break
    message = (
        f"{count:,} {'rows repeat' if count > 1 else 'row repeats'} an earlier row's features and "
        "target; if they are copies, they count several times in a vote."
    )
    return [about_rows("duplicate_rows", message, rows_at(repeats[:MAX_LISTED_ROWS]))]
