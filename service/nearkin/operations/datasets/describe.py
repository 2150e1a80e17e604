"""What a dataset holds, and what about it could make a model wrong."""

import heapq
from collections.abc import Iterable

from nearkin.core.table.schema import Column
from nearkin.core.table.summary import Summary
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning
from nearkin.errors import listing
from nearkin.operations.context import Context
from nearkin.operations.datasets.duplicates import duplicate_warnings
from nearkin.schemas.base import Reply
from nearkin.store.records import Dataset

MAX_LEVELS_SHOWN = 50


def list_datasets(context: Context) -> Reply:
    datasets = context.catalog.state.datasets
    return {"datasets": [_entry(datasets[name]) for name in sorted(datasets)], "warnings": []}


def _entry(dataset: Dataset) -> Reply:
    return {
        "name": dataset.name,
        "version": dataset.version,
        "task": dataset.table.schema.task,
        "n_rows": dataset.table.n_rows,
    }


def describe(context: Context, dataset: Dataset, warnings: Iterable[ApiWarning] = ()) -> Reply:
    """Return the description, with `warnings` about the latest write among its warnings."""
    table, schema = dataset.table, dataset.table.schema
    columns, doubts = context.cache.get(table, "columns", lambda: _describe_columns(table))
    repeats = duplicate_warnings(context, table)
    return _entry(dataset) | {
        "target": schema.target.name,
        "id": schema.id and schema.id.name,
        "classes": table.task.classes or None,
        "class_counts": table.class_counts if table.task.is_classification else None,
        "columns": columns,
        "warnings": list(dict.fromkeys((*warnings, *dataset.warnings, *repeats, *doubts))),
    }


def _describe_columns(table: Table) -> tuple[list[Reply], list[ApiWarning]]:
    columns = [
        {"name": column.name, "type": column.type} | _statistics(table, column)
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
        warnings.append(ApiWarning("constant_column", message))
    if len(table.task.classes) == 1:
        message = (
            f"Every row has the label {listing(table.task.classes)}, so nothing else is predicted."
        )
        warnings.append(ApiWarning("one_class", message))
    return columns, warnings


def _statistics(table: Table, column: Column) -> Reply:
    if column.type == "number":
        return _numbers(table.summary, table.schema.spans[column.name].start, table.n_rows)
    if column.type == "vector":
        present = table.summary.count[table.schema.spans[column.name]].max()
        return {"missing": table.n_rows - int(present), "width": column.width}
    if column.type == "target" and not table.task.is_classification:
        return _numbers(table.target_summary, 0, table.n_rows)
    figures: Reply = {"missing": table.missing(column.name)}
    if column.type == "category":
        counts = table.levels(column.name)
        common = heapq.nsmallest(MAX_LEVELS_SHOWN, counts, lambda v: (-counts[v], v is None, v))
        figures["n_levels"] = len(counts)
        figures["levels"] = [{"level": level, "count": counts[level]} for level in common]
    return figures


def _numbers(summary: Summary, j: int, n_rows: int) -> Reply:
    low, count = float(summary.low[j]), int(summary.count[j])
    figures = {
        "min": low,
        "max": float(summary.high[j]),
        "mean": low + float(summary.rise[j]),
        "std": float(summary.deviation[j]),
    }
    return {"missing": n_rows - count} | (figures if count else dict.fromkeys(figures))
