"""Reading an uploaded file within the memory budget."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from nearkin.core.ingest import Cells
from nearkin.formats import FileOptions, ReadLimits, choose_format, read_file
from nearkin.operations.context import Context
from nearkin.schemas.datasets import FileQuery

# A file may expand to all the free memory, however small it is.
_one_at_a_time = threading.Lock()


@dataclass(frozen=True, eq=False)
class Upload:
    content: bytearray | memoryview
    media_type: str | None
    file_name: str | None
    options: FileQuery


@contextmanager
def reading(context: Context, upload: Upload) -> Iterator[Callable[[], Cells]]:
    """Yield a function that reads the file. The memory for typing it is held until the exit."""
    settings, cache = context.settings, context.cache
    given = {name: getattr(upload.options, name) for name in FileQuery.model_fields}
    given["format"] = given["format"] or choose_format(upload.media_type, upload.file_name)
    options = FileOptions(**given)
    with _one_at_a_time:
        limits = ReadLimits(cache.room, settings.max_rows, settings.max_width + 1)
        cache.require(min(cache.room, 6 * len(upload.content)), "Reading the file")
        try:
            yield lambda: read_file(upload.content, options, limits)
        finally:
            pa.default_memory_pool().release_unused()
