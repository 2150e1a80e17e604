"""Decoding the columns of Parquet and Arrow files, after checking that they fit in memory."""

import json
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.ingest import Cells, RawColumn
from nearkin.core.ingest.cells import STRING, is_list, is_number
from nearkin.core.ingest.names import check_names
from nearkin.formats.options import ReadLimits

_PANDAS_INDEX = "__index_level_"


def table_cells(table: pa.Table, limits: ReadLimits) -> Cells:
    """Return the table's columns, decoded if that fits the limits."""
    limits.check(n_rows=table.num_rows, n_columns=table.num_columns)
    check_names(table.column_names)
    table.validate(full=True)
    sizes = {
        name: sum(map(_typed_bytes, values.chunks))
        for name, values in zip(table.column_names, table.columns, strict=True)
    }
    limits.check(n_bytes=table.get_total_buffer_size() + sum(sizes.values()), sizes=sizes)
    declared = _declared(table.schema)
    return Cells(
        tuple(
            RawColumn(
                name,
                decoded(values),
                unnamed=name.startswith(_PANDAS_INDEX),
                declared=declared.get(name),
            )
            for name, values in zip(table.column_names, table.columns, strict=True)
        )
    )


def _declared(schema: pa.Schema) -> dict[str, Any]:
    """Find the columns whose values would pass for plain features: codes, periods and indexes."""
    declared = {}
    categorical = {field.name for field in schema if pa.types.is_dictionary(field.type)}
    with suppress(ValueError, KeyError, TypeError):  # The notes of pandas are optional.
        notes = json.loads((schema.metadata or {})[b"pandas"])
        for column in notes["columns"]:
            name = column["field_name"]
            if name in notes["index_columns"]:
                declared[name] = "index"
            elif str(column["numpy_type"]).startswith("period["):
                declared[name] = "period"
            elif column["pandas_type"] == "categorical":
                categorical.add(name)
    for field in schema:
        if field.name in categorical and is_number(_plain_type(field.type)):
            declared.setdefault(field.name, "category")
    return declared


def typed_size(table: pa.Table) -> int:
    return sum(_typed_bytes(chunk) for values in table.columns for chunk in values.chunks)


def _typed_bytes(values: pa.Array) -> int:
    """Return the memory that `values` take once decoded and typed, without decoding them."""
    dtype, types, size = values.type, pa.types, 8 * len(values)
    if isinstance(dtype, pa.BaseExtensionType):
        return _typed_bytes(values.storage)
    if types.is_dictionary(dtype):
        return size + _repeated_bytes(values.dictionary, values.indices)
    if types.is_run_end_encoded(dtype):
        return size + len(values) * _largest_cell(values.values)
    if types.is_list_view(dtype) or types.is_large_list_view(dtype):
        return size + _total(values.sizes) * (8 + _largest_cell(values.values))
    if types.is_string_view(dtype) or types.is_binary_view(dtype):
        views = pa.Array.from_buffers(pa.int32(), 4 * len(values), [None, values.buffers()[1]])
        return size + int(views.to_numpy()[::4].clip(0).sum(dtype="int64"))
    if is_list(dtype) or types.is_map(dtype):
        return size + _typed_bytes(values.values)
    if types.is_struct(dtype):
        return size + sum(_typed_bytes(values.field(i)) for i in range(dtype.num_fields))
    if types.is_union(dtype):
        largest = (_largest_cell(values.field(i)) for i in range(dtype.num_fields))
        return size + len(values) * max(largest, default=0)
    return max(size, int(values.nbytes))


def _is_bytes(dtype: pa.DataType) -> bool:
    return dtype in (pa.string(), STRING, pa.binary(), pa.large_binary())


def _repeated_bytes(cells: pa.Array, positions: pa.Array) -> int:
    if _is_bytes(cells.type):
        return _total(pc.binary_length(cells).take(positions))
    return len(positions) * _largest_cell(cells)


def _largest_cell(cells: pa.Array) -> int:
    """Return a bound on the bytes of any one cell."""
    if _is_bytes(cells.type):
        return int(pc.max(pc.binary_length(cells)).as_py() or 0)
    if pa.types.is_string_view(cells.type):
        return _typed_bytes(cells)
    return 8 if pa.types.is_primitive(cells.type) else _typed_bytes(cells)


def _total(counts: pa.Array) -> int:
    return int(pc.sum(counts.cast(pa.float64(), safe=False)).as_py() or 0)


def decoded(values: pa.ChunkedArray) -> pa.ChunkedArray:
    dtype, types = values.type, pa.types
    if isinstance(dtype, pa.UuidType):
        return pa.chunked_array(
            [[key and str(key) for key in c.to_pylist()] for c in values.chunks], STRING
        )
    if isinstance(dtype, pa.BaseExtensionType):
        storage = [chunk.storage for chunk in values.chunks]
        return decoded(pa.chunked_array(storage, dtype.storage_type))
    if types.is_run_end_encoded(dtype):
        return decoded(pc.run_end_decode(values))
    if types.is_dictionary(dtype):
        if not values.num_chunks:
            return pa.chunked_array([], pa.null())
        levels = [decoded(pa.chunked_array([c.dictionary])).combine_chunks() for c in values.chunks]
        return pa.chunked_array(map(pc.take, levels, (chunk.indices for chunk in values.chunks)))
    if (types.is_list_view(dtype) or types.is_large_list_view(dtype)) and values.num_chunks:
        return decoded(pa.chunked_array([_from_views(chunk) for chunk in values.chunks]))
    plain = _plain_type(dtype)
    return values if plain == dtype else values.cast(plain)


def _from_views(lists: pa.Array) -> pa.Array:
    lengths = pc.fill_null(pc.list_value_length(lists), 0).cast(pa.int64())
    offsets = pa.concat_arrays([pa.array([0]), pc.cumulative_sum(lengths)])
    return pa.LargeListArray.from_arrays(offsets, lists.flatten(), mask=pc.is_null(lists))


def _plain_type(dtype: pa.DataType) -> pa.DataType:
    types = pa.types
    if types.is_dictionary(dtype):
        return _plain_type(dtype.value_type)
    if types.is_string(dtype) or types.is_string_view(dtype):
        return STRING
    if types.is_binary(dtype) or types.is_binary_view(dtype):
        return pa.large_binary()
    if types.is_float16(dtype):
        return pa.float32()
    if is_list(dtype):
        return pa.large_list(_plain_type(dtype.value_type))
    if types.is_struct(dtype):
        return pa.struct([(field.name, _plain_type(field.type)) for field in dtype])
    return dtype
