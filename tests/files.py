"""An Arrow table as a file of each format, written without the package's own writers."""

import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
from openpyxl import Workbook


def as_file(table, format):
    file, rows = io.BytesIO(), table.to_pylist()
    if format == "parquet":
        pq.write_table(table, file)
    elif format == "arrow":
        with pa.ipc.new_file(file, table.schema) as writer:
            writer.write_table(table)
    elif format == "xlsx":
        book = Workbook()
        for cells in [table.column_names, *(list(row.values()) for row in rows)]:
            book.active.append(cells)
        book.save(file)
    elif format == "csv":
        lines = [
            table.column_names,
            *(["" if v is None else str(v) for v in r.values()] for r in rows),
        ]
        return "\n".join(map(",".join, lines)).encode()
    else:
        return (json.dumps(rows) if format == "json" else "\n".join(map(json.dumps, rows))).encode()
    return file.getvalue()
