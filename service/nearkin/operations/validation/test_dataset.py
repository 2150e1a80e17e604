"""Another dataset as test rows, matched to the training rows by column name."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from nearkin.core.arrays import Floats, Ints
from nearkin.core.ingest import Cells, RawColumn, conform_queries, to_arrow
from nearkin.core.ingest.names import match_names
from nearkin.core.runtime import Runtime
from nearkin.core.table.block import Block
from nearkin.core.table.dates import microseconds_of
from nearkin.core.table.levels import level_of
from nearkin.core.table.schema import Column, Label, Task
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, listing, quote
from nearkin.operations.context import Context
from nearkin.operations.embedding import embed_rows
from nearkin.store.records import Dataset


def as_queries(
    context: Context,
    table: Table,
    tested: Dataset,
    block: Block,
    features: Sequence[str],
    run: Runtime,
) -> Block:
    """Return some rows of `tested` as queries for a model of `table`."""
    schema, own = table.schema, tested.table.schema
    if own.spans == schema.spans and all(
        _kind(own.by_name.get(name)) == _kind(schema.by_name[name]) for name in features
    ):
        return block
    names = match_names(features, own.by_name)
    if absent := [name for name in features if name not in names]:
        raise InvalidInputError(
            f"The test dataset {tested.name!r} lacks the features {listing(absent)}; add them, or "
            "leave them out of `features`.",
            columns=absent,
        )
    cells = to_arrow(own, block)
    for name, column in ((name, own.by_name[given]) for name, given in names.items()):
        if column.type == schema.by_name[name].type == "date":  # Each has its own order of days.
            counts, is_missing = microseconds_of(block.others[column.name], column.day_order)
            moments = pa.array(counts, pa.timestamp("us"), mask=is_missing)
            cells = cells.set_column(cells.column_names.index(column.name), column.name, moments)
    queries = _conform(cells, names, table, tested.name)
    return embed_rows(replace(context, work=run.work), schema, queries, features, (own, block))[0]


def _kind(column: Column | None) -> tuple[object, ...] | None:
    return (column.type, column.width, column.embedder, column.day_order) if column else None


def _conform(cells: pa.Table, names: dict[str, str], table: Table, dataset: str) -> Block:
    schema = table.schema.plain
    columns = [RawColumn(name, cells[own]) for name, own in names.items()]
    # An ignored column of a CSV file was stored as text, but it may hold numbers.
    spelled = [
        replace(raw, origin="spelled") if raw.values.type == pa.large_string() else raw
        for raw in columns
    ]
    pairs = zip(columns, spelled, strict=True)
    chosen = tuple(b if a.name in schema.spans else a for a, b in pairs)
    try:
        return conform_queries(Cells(chosen), schema, list(names), table.has_level)[0]
    except InvalidInputError as error:
        message = f"In the test dataset {dataset!r}: {error}"
        raise InvalidInputError(message, columns=error.about["columns"]) from None


def match_targets(
    training: Dataset, tested: Dataset, targets: Floats
) -> tuple[Task, Floats, list[ApiWarning]]:
    """Return the task with the classes of both datasets, and the test `targets` coded for it."""
    task, table = training.table.task, tested.table
    name, own_name = training.table.schema.target.name, table.schema.target.name
    warnings = []
    if training is tested:
        message = "The test rows are the training rows, so each is its own nearest neighbor."
        warnings.append(ApiWarning("tested_on_training_rows", message))
    if not match_names([own_name], [name]):
        message = f"The target is {quote(name)} in training and {quote(own_name)} in the test rows."
        warnings.append(ApiWarning("target_renamed", message, columns=(name, own_name)))
    if not task.is_classification and not table.task.is_classification:
        return task, targets, warnings
    values, codes = _distinct_targets(table.task, targets)
    labels = [_as_target(value, training, tested) for value in values]
    if not task.is_classification:
        return task, np.array(labels, np.float64)[codes], warnings
    if unseen := sorted(set(labels) - set(task.classes)):
        message = f"No training row has the label {listing(unseen)}, so it is never predicted."
        warnings.append(ApiWarning("unseen_label", message))
    task = replace(task, classes=tuple(sorted({*task.classes, *labels})))
    place = {label: i for i, label in enumerate(task.classes)}
    return task, np.array([place[label] for label in labels], np.float64)[codes], warnings


def _distinct_targets(task: Task, targets: Floats) -> tuple[list[Label | float], Ints]:
    if task.is_classification:
        return list(task.classes), targets.astype(np.int64)
    numbers, codes = np.unique(targets, return_inverse=True)
    return [int(x) if x.is_integer() else x for x in numbers.tolist()], codes


def _as_target(value: Label | float, training: Dataset, tested: Dataset) -> Label:
    """Convert a test target to the type of the training targets.

    Each file's types were inferred separately, so the label "1" may have been read as the number 1.
    """
    known = training.table.task.classes
    if type(value) in ((type(known[0]),) if known else (int, float)):
        return training.table.schema.target.spelled(value)  # type: ignore[arg-type]
    if (spelled := level_of(value)) in known:
        return str(spelled)
    expected = f"labels such as {quote(known[0])}" if known else "numbers"
    raise InvalidInputError(
        f"The target of {tested.name!r} has {quote(value)}, but that of {training.name!r} has "
        f"{expected}; give both the same kind of target."
    )
