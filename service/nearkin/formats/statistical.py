"""The files of SPSS, Stata and SAS. Reading them needs the extra `stats`."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pyarrow as pa

from nearkin.core.ingest import Cells, RawColumn
from nearkin.core.ingest.cells import STRING
from nearkin.core.ingest.names import check_names
from nearkin.errors import InvalidInputError, quote
from nearkin.formats.options import FileOptions, ReadLimits

_SCRIPT = Path(__file__).with_name("statistical_script.py")


def read_statistical(data: memoryview, options: FileOptions, limits: ReadLimits) -> Cells:
    if find_spec("pyreadstat") is None:
        raise InvalidInputError(
            f"This server cannot read {options.format} files; save the file as CSV, or install the "
            "extra on the server, with `pip install '.[stats]'` in a checkout."
        )
    limits.check(n_bytes=10 * len(data))
    arguments = json.dumps([options.format, options.encoding, limits.max_bytes])
    try:
        done = subprocess.run(
            [sys.executable, "-P", _SCRIPT, arguments],
            input=data,
            capture_output=True,
            timeout=60 + len(data) / 1e5,
            check=True,
        )
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        cause = (error.stderr or b"").decode(errors="replace").strip().rpartition(": ")[2]
        raise InvalidInputError(
            f"The file cannot be read as {options.format} ({quote(cause or 'damaged', 160)}); "
            "check that it is whole, and that `format` and `encoding` are right."
        ) from None
    table = pa.ipc.open_stream(done.stdout).read_all()
    n_bytes = int(table.schema.metadata[b"n_bytes"])
    limits.check(n_rows=len(table), n_columns=table.num_columns, n_bytes=n_bytes)
    check_names(table.column_names)
    return Cells(tuple(map(_column, table.column_names, table.columns)))


def _column(name: str, values: pa.ChunkedArray) -> RawColumn:
    if pa.types.is_dictionary(values.type):
        return RawColumn(name, values.cast(STRING), declared="category")
    return RawColumn(name, values)
