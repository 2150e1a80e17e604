"""The sizes that a Parquet footer states for each column chunk.

pyarrow has them too, but its accessor aborts the whole process on a damaged footer.
"""

from dataclasses import dataclass
from typing import Any

from nearkin.errors import InvalidInputError

# Type codes of Thrift's compact protocol, and field numbers in parquet.thrift.
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _STRUCT = *range(1, 11), 12
_ROW_GROUPS, _COLUMNS, _META_DATA, _ENCODINGS, _NUM_VALUES, _UNCOMPRESSED_SIZE = 4, 1, 3, 2, 5, 6
_DELTA_ENCODINGS = {6, 7}


@dataclass(frozen=True)
class Chunk:
    """One column of one row group. `is_delta` says that its strings are delta-encoded."""

    n_values: int
    n_bytes: int
    is_delta: bool


def read_chunks(data: memoryview, n_columns: int) -> list[list[Chunk]]:
    """Return the chunks of each column, from a footer that pyarrow has accepted."""
    size = int.from_bytes(data[-8:-4], "little")
    try:
        groups = _Thrift(bytes(data[-8 - size : -8])).struct()[_ROW_GROUPS]
        return [
            [_chunk(group[_COLUMNS][index][_META_DATA]) for group in groups]
            for index in range(n_columns)
        ]
    except (LookupError, TypeError, ValueError, RecursionError):
        raise InvalidInputError("The Parquet file is damaged; write it again.") from None


def _chunk(fields: dict[int, Any]) -> Chunk:
    is_delta = not _DELTA_ENCODINGS.isdisjoint(fields[_ENCODINGS])
    return Chunk(abs(fields[_NUM_VALUES]), abs(fields[_UNCOMPRESSED_SIZE]), is_delta)


class _Thrift:
    """Reads structs, lists and integers, and steps over the rest."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 0

    def struct(self) -> dict[int, Any]:
        fields, number = {}, 0
        while head := self._byte():
            number = number + (head >> 4) if head >> 4 else self._value(_I16)
            kind = head & 15
            fields[number] = None if kind in (_TRUE, _FALSE) else self._value(kind)
        return fields

    def _value(self, kind: int) -> Any:
        if kind in (_I16, _I32, _I64):
            zigzag = self._varint()
            return (zigzag >> 1) ^ -(zigzag & 1)
        if kind == _STRUCT:
            return self.struct()
        if kind in (_LIST, _SET):
            head = self._byte()
            length = head >> 4 if head >> 4 < 15 else self._varint()
            return [self._value(head & 15) for _ in range(length)]
        size = (
            self._varint() if kind == _BINARY else {_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}[kind]
        )
        self.position += size
        if self.position > len(self.data):
            raise IndexError(self.position)
        return None

    def _varint(self) -> int:
        value = shift = 0
        while (byte := self._byte()) & 128:
            value, shift = value | (byte & 127) << shift, shift + 7
        return value | byte << shift

    def _byte(self) -> int:
        self.position += 1
        return self.data[self.position - 1]
