"""Changing a dataset's rows within a write, with one shard in memory at a time."""

from collections.abc import Callable

import numpy as np

from nearkin.core.arrays import Ints
from nearkin.core.table import edits
from nearkin.core.table.block import Block
from nearkin.core.table.table import Table
from nearkin.errors import TooLargeError
from nearkin.operations.context import Context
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
    context: Context, write: Write, dataset: Dataset, block: Block, before: Table | None
) -> Dataset:
    """Append rows. A row replaces the one with its id in `before`, the table before this write."""
    key = dataset.table.schema.id
    if key is not None and before is not None:
        known = edits.find_rows(before, key.name, block.others[key.name])
        if len(found := np.flatnonzero(known >= 0)):
            found = found[np.argsort(known[found])]
            dataset = _replace(write, dataset, known[found], block.take(found))
            block = block.take(np.flatnonzero(known < 0))
    if not len(block):
        return dataset
    old = dataset.table
    check_size(context, old.n_rows + len(block), 0)
    table = edits.append_rows(old, block, write.layout(dataset))
    return write.change(dataset, table, np.arange(old.next_row, table.next_row))


def _replace(write: Write, dataset: Dataset, rows: Ints, block: Block) -> Dataset:
    def edit(table: Table, own: Ints, layout: edits.Layout) -> Table:
        return edits.replace_rows(table, rows[own], block.take(own), layout)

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
