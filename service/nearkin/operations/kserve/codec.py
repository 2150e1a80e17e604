"""Tensors of the Open Inference Protocol, as JSON and as binary data."""

import math
import struct
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.errors import InvalidInputError, quote
from nearkin.operations.predict_scope import about_request
from nearkin.schemas.inference import InputTensor

# An array of numbers, or an object array of strings, integers or booleans with None for missing.
Values = NDArray[Any]

_DTYPES = {
    "BOOL": np.dtype("?"),
    **{f"UINT{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
    **{f"INT{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
    "BYTES": np.dtype(object),
}
_JSON_TYPES: dict[str, set[type]] = {
    "b": {bool},
    "u": {int},
    "i": {int},
    "f": {int, float},
    "O": {str},
}
_BATCH = 2**16
_LENGTH = struct.Struct("<I")


@about_request
def split_binary(tensors: Sequence[InputTensor], binary: memoryview) -> list[memoryview | None]:
    """Return each tensor's part of `binary`, or None for a tensor that was sent as JSON.

    This also checks each declared shape against the data, so the shapes can be trusted afterwards.
    """
    declared = sum(tensor.parameters.binary_data_size or 0 for tensor in tensors)
    if declared != len(binary):
        raise InvalidInputError(
            f"The inputs declare {declared:,} bytes of binary data but {len(binary):,} follow the "
            "JSON; check `binary_data_size` and the header `Inference-Header-Content-Length`."
        )
    parts: list[memoryview | None] = []
    for tensor in tensors:
        size = tensor.parameters.binary_data_size
        if (size is None) == (tensor.data is None):
            raise _refuse(tensor, "needs either `data` or `parameters.binary_data_size`")
        if size is None:
            _json_cells(tensor)
        else:
            _check_binary_size(tensor, size)
        parts.append(None if size is None else binary[:size])
        binary = binary[size or 0 :]
    return parts


def _json_cells(tensor: InputTensor) -> Iterable[Any]:
    """Return the values row by row. `data` is flat, or nested exactly as the shape says."""
    data, shape = tensor.data or [], tensor.shape
    if len(shape) == 1 or not data or type(data[0]) is not list:
        if len(data) != math.prod(shape):
            raise _refuse(tensor, f"has {len(data):,} values but its shape is {shape}")
        return data
    lists: list[Any] = [data]
    for axis, size in enumerate(shape):
        lists = list(chain.from_iterable(lists)) if axis else lists
        if any(type(own) is not list or len(own) != size for own in lists):
            raise _refuse(tensor, f"has nested `data` that is not of its shape, {shape}")
    return chain.from_iterable(lists)


def _check_binary_size(tensor: InputTensor, size: int) -> None:
    is_text, count = tensor.datatype == "BYTES", math.prod(tensor.shape)
    needed = count * (_LENGTH.size if is_text else _DTYPES[tensor.datatype].itemsize)
    if size < needed or (size > needed and not is_text):
        raise _refuse(
            tensor,
            f"has {size:,} bytes, but {tensor.datatype} of shape {tensor.shape} takes "
            f"{'at least ' * is_text}{needed:,}",
        )


def read_tensor(tensor: InputTensor, part: memoryview | None) -> Values:
    """Return a tensor's values as (rows, columns). `split_binary` must have checked it."""
    if part is None:
        values = _from_json(tensor)
    elif tensor.datatype == "BYTES":
        values = np.array(_strings(tensor, part), object)
    else:
        values = np.frombuffer(part, _DTYPES[tensor.datatype])
    return values.reshape(tensor.shape[0], -1)


def _from_json(tensor: InputTensor) -> Values:
    """Convert a batch at a time, since each conversion holds the GIL."""
    cells, dtype = iter(_json_cells(tensor)), _DTYPES[tensor.datatype]
    allowed = {*_JSON_TYPES[dtype.kind], type(None)}
    values = np.empty(math.prod(tensor.shape), np.float64 if dtype.kind == "f" else object)
    for start in range(0, len(values), _BATCH):
        batch = list(islice(cells, _BATCH))
        if not set(map(type, batch)) <= allowed:
            batch = [
                None if cell != cell else cell for cell in batch
            ]  # NaN is missing in any type.
        if not set(map(type, batch)) <= allowed:
            odd = next(cell for cell in batch if type(cell) not in allowed)
            shown = "a nested value" if isinstance(odd, list | dict) else quote(odd)
            raise _refuse(tensor, f"holds {shown}, which is not {tensor.datatype}")
        try:
            values[start : start + _BATCH] = batch
        except OverflowError:
            raise _refuse(tensor, f"holds a number too large for {tensor.datatype}") from None
    return values


def _strings(tensor: InputTensor, part: memoryview) -> list[str]:
    strings, end = [], 0
    try:
        for _ in range(math.prod(tensor.shape)):
            start = end + _LENGTH.size
            end = start + _LENGTH.unpack_from(part, end)[0]
            strings.append(str(part[start:end], "utf-8"))
    except struct.error:
        end = -1
    except UnicodeDecodeError:
        raise _refuse(tensor, f"has a value, number {len(strings)}, that is not UTF-8") from None
    if end != len(part):
        raise _refuse(tensor, f"is not {tensor.shape} strings, each after its length in 4 bytes")
    return strings


def _refuse(tensor: InputTensor, reason: str) -> InvalidInputError:
    return InvalidInputError(f"The input {quote(tensor.name)} {reason}.")


def tensor_bytes(values: Any, datatype: str) -> bytes:
    if datatype != "BYTES":
        return np.asarray(values, _DTYPES[datatype]).tobytes()
    return b"".join(_LENGTH.pack(len(text)) + text for text in map(str.encode, values))
