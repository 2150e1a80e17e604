"""Freeing the parts of an uploaded file that have been read, while the rest is still in use."""

import ctypes
import io
import mmap
import sys
from functools import cache

import pyarrow as pa

# A reader of Parquet may take up to 100 bytes beyond a column's end, which the next one needs.
_MARGIN = 128


class ReadOnce:
    """Bytes in memory whose pages go back to the system as they are read. This destroys them."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._address = data, pa.py_buffer(data).address
        self._offset = self._address % mmap.PAGESIZE
        self._is_freed = bytearray(len(data) // mmap.PAGESIZE + 2)

    def __len__(self) -> int:
        return len(self._data)

    def take(self, start: int, stop: int) -> bytes:
        content, size = bytes(self._data[start:stop]), mmap.PAGESIZE
        start += self._offset
        stop = start + len(content)
        if self._is_freed.find(1, start // size, -(-stop // size)) >= 0:
            raise OSError("its parts overlap")
        first, end = -(-(start + _MARGIN) // size), (stop - _MARGIN) // size
        if first < end:
            self._is_freed[first:end] = b"\1" * (end - first)
            if sys.platform == "linux":
                address = ctypes.c_void_p(self._address - self._offset + first * size)
                _libc().madvise(address, ctypes.c_size_t((end - first) * size), mmap.MADV_DONTNEED)
        return content


class ReadOnceFile(io.RawIOBase):
    """A position in `ReadOnce` bytes. Each thread needs its own."""

    def __init__(self, source: ReadOnce) -> None:
        self._source, self._position = source, 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, len(self._source))[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = self._position
        content = self._source.take(start, start + size if size >= 0 else len(self._source))
        self._position += len(content)
        return content


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
