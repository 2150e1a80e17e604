"""A script that turns an SPSS, Stata or SAS file on its input into Arrow on its output.

It has a process of its own, because the library crashes on some damaged files.
"""

import io
import json
import sys
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyreadstat

# What Python takes for a parsed cell, beside its text.
_CELL_BYTES = 80


def convert(data: bytes, kind: str, encoding: str | None, max_bytes: int) -> pa.Table:
    """The metadata has the memory that reading takes. Beyond `max_bytes`, no rows are returned."""
    read = getattr(pyreadstat, "read_xport" if kind == "xpt" else f"read_{kind}")
    given = {"encoding": encoding, "output_format": "dict"}
    widths = read(io.BytesIO(data), metadataonly=True, **given)[1].variable_storage_width
    row_bytes = sum(_CELL_BYTES + width for width in widths.values()) or 1
    columns, about = read(io.BytesIO(data), row_limit=max_bytes // row_bytes + 1, **given)
    labels = about.variable_value_labels
    table = pa.table({name: _cells(own, labels.get(name, {})) for name, own in columns.items()})
    n_bytes = max(row_bytes * len(table), 2 * table.nbytes)
    table = table.replace_schema_metadata({"n_bytes": str(n_bytes)})
    return table if n_bytes <= max_bytes else table.slice(0, 0)


def _cells(cells: list[Any], labels: Mapping[Any, str]) -> pa.Array:
    """Put labels in place of values if each has one. A scale with labelled ends keeps numbers."""
    values = pa.array(cells, from_pandas=True)
    if not labels or set(values.unique().to_pylist()) - {None, ""} - labels.keys():
        return values
    return pa.array(map(labels.get, cells), pa.string()).dictionary_encode()


if __name__ == "__main__":
    result = convert(sys.stdin.buffer.read(), *json.loads(sys.argv[1]))
    with pa.ipc.new_stream(sys.stdout.buffer, result.schema) as writer:
        writer.write_table(result)
