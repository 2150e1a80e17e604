"""Changing a dataset's rows within a write, with one shard in memory at a time."""

from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Bools, Ints
from nearkin.core.table import edits
from nearkin.core.table.block import Block
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning
from nearkin.errors import TooLargeError, listing
from nearkin.operations.context import Context
from nearkin.operations.datasets.selection import find_ids
from nearkin.store.records import Dataset
from nearkin.store.write import Write


def check_size(context: Context, n_rows: int, width: int) -> None:
    settings = context.settings
    for size, limit, what in (
        (n_rows, settings.max_rows, "rows"),
        (width, settings.max_width, "columns"),
    ):
        if size > limit:
            raise TooLargeError(
                f"The dataset would have {size:,} {what} and the limit is {limit:,}; send fewer."
            )


def add_block(
    context: Context,
    write: Write,
    dataset: Dataset,
    block: Block,
    before: Table | None,
    unsent: Mapping[str, Bools],
) -> Dataset:
    """Append rows. A row replaces the one with its id in `before`, the table before this write.

    A replaced row keeps the cells that are `unsent`.
    """
    key = dataset.table.schema.id
    if key is not None and before is not None:
        known = find_ids(before, key.name, block.others[key.name])
        if len(found := np.flatnonzero(known >= 0)):
            found = found[np.argsort(known[found])]
            kept = {name: mask[found] for name, mask in unsent.items()}
            dataset = replace_rows(write, dataset, known[found], block.take(found), kept)
            block = block.take(np.flatnonzero(known < 0))
    if not len(block):
        return dataset
    old = dataset.table
    check_size(context, old.n_rows + len(block), 0)
    table = edits.append_rows(old, block, write.layout(dataset))
    return write.change(dataset, table, np.arange(old.next_row, table.next_row))


def has_ids(table: Table, ids: pa.Array) -> Bools:
    """Return which of the `ids` a table has. They may repeat or be null."""
    if table.schema.id is None or not len(distinct := ids.unique().drop_null()):
        return np.zeros(len(ids), np.bool_)
    stored = distinct.filter(find_ids(table, table.schema.id.name, distinct) >= 0)
    return np.asarray(pc.is_in(ids, stored))


def new_class_warnings(table: Table, block: Block) -> list[ApiWarning]:
    """Warn about the labels of `block` that `table` does not have."""
    if not table.task.is_classification:
        return []
    target, known = table.schema.target, set(table.task.classes)
    labels = map(target.spelled, block.others[target.name].unique().drop_null().to_pylist())
    if not (new := [label for label in labels if label not in known]):
        return []
    message = (
        f"The rows add the classes {listing(new)} to {listing(table.task.classes)}; "
        "if one is a misspelling, delete or replace its rows."
    )
    return [ApiWarning("new_class", message)]


def replace_rows(
    write: Write, dataset: Dataset, rows: Ints, block: Block, kept: Mapping[str, Bools]
) -> Dataset:
    """See `edits.replace_rows`."""

    def edit(table: Table, own: Ints, layout: edits.Layout) -> Table:
        own_kept = {name: keeps[own] for name, keeps in kept.items()}
        return edits.replace_rows(table, rows[own], block.take(own), layout, own_kept)

    return _edit(write, dataset, rows, edit)


def remove_rows(write: Write, dataset: Dataset, rows: Ints) -> Dataset:
    """Delete rows by their row numbers, which must be distinct and ascending."""

    def edit(table: Table, own: Ints, layout: edits.Layout) -> Table:
        return edits.delete_rows(table, rows[own], layout)

    return _edit(write, dataset, rows, edit)


def _edit(
    write: Write, dataset: Dataset, rows: Ints, edit: Callable[[Table, Ints, edits.Layout], Table]
) -> Dataset:
    """Call `edit` with indices into `rows`: once for a local table, or once for each shard."""
    table = dataset.table
    steps = (
        [own for _, own in edits.rows_by_segment(table, rows)]
        if table.executor
        else [np.arange(len(rows))]
    )
    for own in steps:
        dataset = write.change(dataset, edit(dataset.table, own, write.layout(dataset)), rows[own])
    return dataset
