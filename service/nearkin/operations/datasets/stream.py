"""Writing a file that is too large to hold, piece by piece and within one write."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.ingest import Roles, conform, infer
from nearkin.core.ingest.cells import row_at
from nearkin.core.ingest.targets import NoTargetError, missing_target
from nearkin.core.table import edits
from nearkin.core.table.block import Block
from nearkin.core.table.schema import Schema
from nearkin.core.warnings import MAX_LISTED_ROWS, ApiWarning
from nearkin.errors import InvalidInputError, quote
from nearkin.formats.parquet_stream import ParquetStream
from nearkin.operations.context import Context
from nearkin.operations.datasets.edit import add_block, check_size
from nearkin.store.records import Dataset
from nearkin.store.write import Write

# Warnings that depend on every row, or on their order, which a sample cannot give.
_NOT_FROM_A_SAMPLE = {"missing_target", "total_row"}


def create(
    context: Context, write: Write, name: str, stream: ParquetStream, roles: Roles
) -> Dataset:
    """Create or replace a dataset, with the types that a sample of its rows suggests."""
    schema, warnings = _infer(stream, roles)
    check_size(context, 0, max(schema.width, len(schema.columns) - 1))
    typing, write.streams = _Typing(context, stream, schema), True
    blocks = typing.blocks()
    dataset = write.create(name, edits.new_table(schema, next(blocks), context.catalog.layout), ())
    for block in blocks:
        dataset = add_block(context, write, dataset, block, None)
        del block
    found = {warning.code: warning for warning in typing.warnings()}
    warnings = [*found.values(), *(warning for warning in warnings if warning.code not in found)]
    return _settle(write, replace(dataset, warnings=tuple(warnings)))


def append(
    context: Context, write: Write, old: Dataset, stream: ParquetStream
) -> tuple[Dataset, list[ApiWarning]]:
    dataset, typing, write.streams = old, _Typing(context, stream, old.table.schema), True
    for block in typing.blocks():
        dataset = add_block(context, write, dataset, block, old.table)
        del block
    return _settle(write, dataset), typing.warnings()


def _settle(write: Write, dataset: Dataset) -> Dataset:
    """Rows may have been left out or replaced, so that too few remain for shards."""
    write.streams = False
    return write.change(dataset, dataset.table, np.zeros(0, np.int64))


def _infer(stream: ParquetStream, roles: Roles) -> tuple[Schema, list[ApiWarning]]:
    sample = stream.sample()
    schema, _, warnings = infer(sample, roles)
    message = (
        f"The types come from {len(sample):,} of the {stream.n_rows:,} rows, taken from all over "
        "the file, and so do the counts in warnings about types; set `task` or a column's type if "
        "one is wrong."
    )
    warnings = [warning for warning in warnings if warning.code not in _NOT_FROM_A_SAMPLE]
    return schema, [ApiWarning("types_from_sample", message), *warnings]


class _Typing:
    """Types the pieces of a file, and checks what must hold across them."""

    def __init__(self, context: Context, stream: ParquetStream, schema: Schema) -> None:
        self._cache, self._stream, self._schema = context.cache, stream, schema
        self._warnings: dict[str, ApiWarning] = {}
        self._n_typed = 0
        self._left_out: list[int] = []

    def blocks(self) -> Iterator[Block]:
        """Yield one or more blocks. After the last it raises if an id has come twice."""
        ids, key = [], self._schema.id
        refusal = None
        with ExitStack() as holds:
            for start, cells in self._stream.pieces():
                try:
                    block, warnings = conform(cells, self._schema)
                except NoTargetError as error:
                    refusal = error
                    self._left_out += range(start, start + len(cells))[:MAX_LISTED_ROWS]
                    continue
                del cells
                edits.check_sizes(self._schema, block, self._n_typed)
                self._note(start, len(block), warnings)
                if key is not None:
                    ids.append(block.others[key.name])
                    holds.enter_context(self._cache.reserve(3 * ids[-1].nbytes, "Checking the ids"))
                yield block
                del block
            if refusal and not self._n_typed:
                raise refusal
            if key is not None:
                _refuse_repeats(key.name, pa.chunked_array(ids))

    def _note(self, start: int, n_typed: int, warnings: list[ApiWarning]) -> None:
        self._n_typed += n_typed
        for warning in warnings:
            if warning.code == "missing_target":
                self._left_out += (start + row for row in warning.rows or ())
            else:
                self._warnings.setdefault(warning.code, warning)

    def warnings(self) -> list[ApiWarning]:
        """Return the first warning of each kind, once every block has been taken."""
        warnings, n_rows = list(self._warnings.values()), self._stream.n_rows
        if rows := self._left_out:
            name, count = self._schema.target.name, n_rows - self._n_typed
            warnings.append(missing_target(name, count, n_rows, row_at(rows[0]), np.array(rows)))
        return warnings


def _refuse_repeats(name: str, ids: pa.ChunkedArray) -> None:
    ordered = ids.sort()
    repeats = ordered[1:].filter(pc.equal(ordered[1:], ordered[:-1]))
    if len(repeats):
        raise InvalidInputError(
            f"Column {quote(name)} has {quote(repeats[0].as_py())} more than once, but ids must be "
            "unique; fix one of the rows."
        )
