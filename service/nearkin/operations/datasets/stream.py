"""Storing a file that does not fit in memory, piece by piece within one write."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.ingest import Roles, infer_types
from nearkin.core.ingest.conforming import Upsert, conform_upsert
from nearkin.core.ingest.matching import no_levels
from nearkin.core.table import edits
from nearkin.core.table.dates import DayOrder
from nearkin.core.table.schema import Schema
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, quote
from nearkin.formats.parquet_stream import ParquetStream
from nearkin.operations.context import Context
from nearkin.operations.datasets.edit import add_block, check_size, has_ids, new_class_warnings
from nearkin.store.records import Dataset
from nearkin.store.write import Write


def create_from_stream(
    context: Context, write: Write, name: str, stream: ParquetStream, roles: Roles
) -> Dataset:
    """Create or replace a dataset, with the types that a sample of its rows suggests."""
    schema, warnings = _infer(stream, roles)
    check_size(context, 0, max(schema.width, len(schema.columns) - 1))
    converter = _PieceConverter(context, stream, schema)
    write.begin_stream()
    blocks = converter.blocks()
    dataset = write.create(
        name, edits.new_table(schema, next(blocks).block, context.catalog.layout), ()
    )
    for piece in blocks:
        dataset = add_block(context, write, dataset, piece.block, None, {})
        del piece
    found = {warning.code: warning for warning in converter.warnings()}
    warnings = [*found.values(), *(warning for warning in warnings if warning.code not in found)]
    return write.end_stream(replace(dataset, warnings=tuple(warnings)))


def append_stream(
    context: Context, write: Write, old: Dataset, stream: ParquetStream, order: DayOrder
) -> tuple[Dataset, list[ApiWarning]]:
    converter = _PieceConverter(context, stream, old.table.schema, old.table, order)
    dataset, added = old, list[ApiWarning]()
    write.begin_stream()
    for piece in converter.blocks():
        added = added or new_class_warnings(old.table, piece.block)
        dataset = add_block(context, write, dataset, piece.block, old.table, piece.unsent)
        del piece
    return write.end_stream(dataset), converter.warnings() + added


def _infer(stream: ParquetStream, roles: Roles) -> tuple[Schema, list[ApiWarning]]:
    sample = stream.sample()
    typed, warnings = infer_types(sample, roles)
    message = (
        f"The types come from {len(sample):,} of the {stream.n_rows:,} rows, taken from all over "
        "the file, and so do the counts in warnings about types; set `task` or a column's type if "
        "one is wrong."
    )
    return typed.schema, [ApiWarning("types_from_sample", message), *warnings]


class _PieceConverter:
    """Converts the pieces of a file to the schema's types, and runs the checks that span pieces."""

    def __init__(
        self,
        context: Context,
        stream: ParquetStream,
        schema: Schema,
        stored: Table | None = None,
        order: DayOrder = None,
    ) -> None:
        self._order = order
        self._has_level = stored.has_level if stored else no_levels
        self._has_ids = partial(has_ids, stored) if stored else None
        self._cache, self._stream, self._schema = context.cache, stream, schema
        self._warnings: dict[str, ApiWarning] = {}

    def blocks(self) -> Iterator[Upsert]:
        """Yield at least one block. After the last one, raise if an id occurred twice."""
        ids, key = [], self._schema.id
        with ExitStack() as reservations:
            for start, cells in self._stream.pieces():
                piece = conform_upsert(
                    cells, self._schema, self._has_level, self._has_ids, self._order
                )
                del cells
                edits.check_sizes(self._schema, piece.block, start)
                self._warnings = {own.code: own for own in piece.warnings[::-1]} | self._warnings
                if key is not None:
                    ids.append(piece.block.others[key.name])
                    reservations.enter_context(
                        self._cache.reserve(
                            3 * ids[-1].nbytes, f"Checking the ids in {quote(key.name)}"
                        )
                    )
                yield piece
                del piece
            if key is not None:
                _refuse_repeats(key.name, pa.chunked_array(ids))

    def warnings(self) -> list[ApiWarning]:
        """Return the first warning of each kind. Call this after `blocks` is exhausted."""
        return list(self._warnings.values())


def _refuse_repeats(name: str, ids: pa.ChunkedArray) -> None:
    ordered = ids.sort()
    repeats = ordered[1:].filter(pc.equal(ordered[1:], ordered[:-1]))
    if len(repeats):
        raise InvalidInputError(
            f"Column {quote(name)} has {quote(repeats[0].as_py())} more than once, but ids must be "
            "unique; fix one of the rows.",
            columns=[name],
        )
