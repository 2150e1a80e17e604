"""Reading an uploaded file within the memory budget."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import IO

import pyarrow as pa

from nearkin.core.ingest import Cells
from nearkin.core.ingest.likely_target import likely_target
from nearkin.core.table.dates import DayOrder, given_order
from nearkin.formats import FileOptions, ReadLimits, choose_format, read_file
from nearkin.formats.parquet import ParquetColumns
from nearkin.formats.parquet_stream import ParquetStream
from nearkin.formats.reading import check_start, reading_as
from nearkin.formats.spool import new_spool
from nearkin.operations.context import Context
from nearkin.schemas.base import Reply
from nearkin.schemas.datasets import FileQuery

# The store runs one write at a time anyway, so memory is reserved for one stream only.
_stream_lock = threading.Lock()
# A stream holds three copies of a piece: as read, as converted, and as split into shards.
_PIECES_HELD = 3


@dataclass(frozen=True, eq=False)
class Upload:
    """An uploaded file.

    If `file` is set, `content` is a memory map of it and is not yet counted in the memory budget.
    """

    content: bytearray | memoryview
    media_type: str | None
    file_name: str | None
    options: FileQuery
    file: IO[bytes] | None = None

    @property
    def day_order(self) -> DayOrder:
        return given_order(self.options.day_first)

    def pieces(self) -> Iterator[bytes | bytearray | memoryview]:
        """Yield the content. A file is read, since pages of its map would stay in memory."""
        if self.file is None:
            yield self.content
        else:
            self.file.seek(0)
            yield from iter(partial(self.file.read, 2**20), b"")

    def discard(self) -> None:
        """Free the content, unless cells that were read from it still share its memory."""
        with suppress(BufferError):
            self.content.clear() if isinstance(self.content, bytearray) else self.content.release()


def _options(upload: Upload) -> FileOptions:
    given = {name: getattr(upload.options, name) for name in FileQuery.model_fields}
    del given["day_first"]  # Readers do not type cells.
    implied = choose_format(upload.media_type, upload.file_name)
    # csv is the reader's default, so the name of a zip archive's file can still override it.
    given["format"] = given["format"] or (None if implied == "csv" else implied)
    header = given.pop("header")
    return FileOptions(**given, header=header is not False, is_header_given=header is not None)


def _limits(context: Context) -> ReadLimits:
    settings = context.settings
    return ReadLimits(
        context.cache.room_alone,
        settings.max_rows,
        settings.max_width + 1,
        settings.max_upload_bytes,
        work=context.work.without_progress(),
    )


@contextmanager
def reading(
    context: Context,
    upload: Upload,
    expected: Iterable[str] = (),
    *,
    is_last_use: bool = False,
    holds_queries: bool = False,
) -> Iterator[Callable[[], Cells]]:
    """Yield a function that reads the file. The memory to convert it is reserved until exit.

    With `is_last_use`, the file's content may be destroyed as it is read.
    """
    cache, mapped = context.cache, len(upload.content) if upload.file else 0
    with (
        cache.reserve(mapped, "The file, which is not streamed like Parquet,"),
        cache.step() as step,
    ):
        limits = replace(_limits(context), reserve=lambda n: step.hold(n, "Reading the file"))
        limits = replace(limits, may_destroy=is_last_use)
        options = replace(_options(upload), holds_queries=holds_queries, expected=tuple(expected))
        try:
            yield lambda: read_file(upload.content, options, limits)
        finally:
            pa.default_memory_pool().release_unused()


def name_columns(context: Context, upload: Upload) -> Reply:
    with reading(context, upload) as read:
        cells = read()
        found = {"columns": cells.names, "target": likely_target(cells), "sheets": cells.sheets}
        return found | {"warnings": cells.warnings}


@contextmanager
def streaming(context: Context, upload: Upload, n_stored: int) -> Iterator[ParquetStream | None]:
    """Yield the upload as a stream of pieces, or None if it should be read whole.

    Only a Parquet file on disk is streamed. It must be larger than one piece, and its rows plus the
    `n_stored` existing rows must exceed one shard.
    """
    options, layout = _options(upload), context.catalog.layout
    if upload.file is None or options.format != "parquet" or bytes(upload.content[:4]) != b"PAR1":
        yield None
        return
    check_start(data := memoryview(upload.content), options)
    with reading_as("parquet"):
        file = ParquetColumns(upload.file, data, _limits(context), layout.max_bytes)
    # `file.n_bytes` counts each cell twice: as read and as converted.
    piece_rows = max(1, int(1.8 * layout.max_bytes * file.n_rows / max(file.n_bytes, 1)))
    if file.n_rows <= piece_rows or n_stored + file.n_rows <= layout.max_rows:
        yield None
        return
    piece_rows -= piece_rows % min(piece_rows, layout.max_rows)
    with _stream_lock, new_spool() as spool:
        limits = _limits(context)
        with context.cache.reserve(_PIECES_HELD * layout.max_bytes, "Streaming the file"):
            try:
                yield ParquetStream(file, spool, piece_rows, layout.max_bytes, limits)
            finally:
                pa.default_memory_pool().release_unused()
