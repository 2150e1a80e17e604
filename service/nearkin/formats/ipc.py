"""Arrow IPC streams and files (Feather 2)."""

import struct
from collections.abc import Iterator

import pyarrow as pa

from nearkin.core.ingest import Cells
from nearkin.errors import InvalidInputError
from nearkin.formats.columnar import table_cells
from nearkin.formats.options import FileOptions, ReadLimits

_MAGIC = b"ARROW1"
# Field numbers in Arrow's Message.fbs and File.fbs.
_MESSAGE_HEADER, _DICTIONARY_DATA, _BATCH_BUFFERS, _BATCH_COMPRESSION = 2, 1, 2, 3
_FOOTER_BLOCKS = (2, 3)


def read_arrow(data: memoryview, options: FileOptions, limits: ReadLimits) -> Cells:
    buffer = pa.py_buffer(data)
    is_file = data[: len(_MAGIC)] == _MAGIC
    settings = pa.ipc.IpcReadOptions(use_threads=False)
    try:
        messages = _file_messages(buffer) if is_file else pa.ipc.MessageReader.open_stream(buffer)
        limits.check(n_bytes=sum(map(_unpacked_bytes, messages)))
    except (struct.error, EOFError, IndexError):
        raise InvalidInputError("The Arrow file is damaged; write it again.") from None
    reader = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(buffer, options=settings)
    return table_cells(reader.read_all(), limits)


class _Table:
    """A FlatBuffers table. pyarrow does not tell a batch's size before it has unpacked it."""

    def __init__(self, data: bytes, pointer: int = 0) -> None:
        self.data = data
        self.start = pointer + self._read("<I", pointer)

    def field(self, number: int) -> int | None:
        """Return where a field lies, or None if it is absent."""
        directory = self.start - self._read("<i", self.start)
        slot = 4 + 2 * number
        offset = self._read("<H", directory + slot) if slot < self._read("<H", directory) else 0
        return self.start + offset if offset else None

    def table(self, number: int) -> "_Table":
        if (pointer := self.field(number)) is None:
            raise IndexError(number)
        return _Table(self.data, pointer)

    def structs(self, number: int, layout: str) -> Iterator[tuple[int, ...]]:
        if (pointer := self.field(number)) is None:
            return iter(())
        start = pointer + self._read("<I", pointer)
        size = self._read("<I", start) * struct.calcsize(layout)
        return struct.iter_unpack(layout, self.data[start + 4 : start + 4 + size])

    def _read(self, layout: str, position: int) -> int:
        return int(struct.unpack_from(layout, self.data, position)[0])


def _file_messages(buffer: pa.Buffer) -> Iterator[pa.ipc.Message]:
    pa.ipc.open_file(buffer)  # Checks the footer.
    end = len(buffer) - len(_MAGIC) - 4
    (size,) = struct.unpack_from("<i", buffer, end)
    footer = _Table(buffer[end - size : end].to_pybytes())
    for number in _FOOTER_BLOCKS:
        for offset, _, _ in footer.structs(number, "<qqq"):
            yield pa.ipc.read_message(buffer.slice(offset))


def _unpacked_bytes(message: pa.ipc.Message) -> int:
    """Return the size of a compressed batch. Each of its buffers starts with its own size."""
    if message.type not in ("record batch", "dictionary"):
        return 0
    batch = _Table(message.metadata.to_pybytes()).table(_MESSAGE_HEADER)
    if message.type == "dictionary":
        batch = batch.table(_DICTIONARY_DATA)
    if batch.field(_BATCH_COMPRESSION) is None:
        return 0
    buffers = [offset for offset, size in batch.structs(_BATCH_BUFFERS, "<qq") if size]
    body = message.body or b""
    return sum(max(struct.unpack_from("<q", body, offset)[0], 0) for offset in buffers)
