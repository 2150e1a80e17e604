"""Small files, built in memory, and short ways to load them."""

import io
import json
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from nearkin.core.ingest import Roles, infer, to_arrow
from nearkin.formats import FileOptions, ReadLimits, read_file

ROOMY = ReadLimits(max_bytes=10**9, max_rows=10**7, max_columns=10**4)
TIGHT = ReadLimits(max_bytes=10**7, max_rows=10**9, max_columns=10**5)


def load(data, roles=None, limits=ROOMY, **options):
    """Return the schema, the rows as dicts and the warnings by code."""
    data = data.encode() if isinstance(data, str) else data
    cells = read_file(data, FileOptions(**options), limits)
    schema, block, warnings = infer(cells, roles or Roles("y"))
    warnings = {warning.code: warning.message for warning in warnings}
    return schema, to_arrow(schema, block).to_pylist(), warnings


def parquet(table, **options):
    sink = io.BytesIO()
    pq.write_table(table, sink, **options)
    return sink.getvalue()


def arrow(table, new=pa.ipc.new_stream, **options):
    sink = io.BytesIO()
    with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return sink.getvalue()


def workbook(rows, change=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    if change:
        change(book)
    sink = io.BytesIO()
    book.save(sink)
    return sink.getvalue()


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return sink.getvalue()


def in_every_format(records):
    table = pa.Table.from_pylist(records)
    grid = [list(records[0])] + [
        [json.dumps(cell) if isinstance(cell, list) else cell for cell in row.values()]
        for row in records
    ]
    text = "\n".join(",".join("" if c is None else f'"{c}"' for c in row) for row in grid)
    return {
        "csv": text.encode(),
        "parquet": parquet(table),
        "arrow": arrow(table),
        "jsonl": "\n".join(map(json.dumps, records)).encode(),
        "json": json.dumps(records).encode(),
        "xlsx": workbook(grid),
    }
