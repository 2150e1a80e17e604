"""The entry point for reading a file in any format."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa

from nearkin.core.ingest import Cells
from nearkin.errors import InvalidInputError, TooLargeError, quote
from nearkin.formats.archives import expand
from nearkin.formats.arff import read_arff
from nearkin.formats.delimited import read_csv
from nearkin.formats.ipc import read_arrow
from nearkin.formats.json_rows import read_json, read_json_lines
from nearkin.formats.matrices import read_libsvm, read_npy
from nearkin.formats.options import FileOptions, Format, ReadLimits
from nearkin.formats.parquet import read_parquet
from nearkin.formats.recognizing import recognize
from nearkin.formats.statistical import read_statistical
from nearkin.formats.workbook import read_workbook

_READERS = {
    "csv": read_csv,
    "parquet": read_parquet,
    "arrow": read_arrow,
    "jsonl": read_json_lines,
    "json": read_json,
    "xlsx": read_workbook,
    "xls": read_workbook,
    "ods": read_workbook,
    "arff": read_arff,
    "libsvm": read_libsvm,
    "npy": read_npy,
    **dict.fromkeys(("sav", "dta", "xpt", "sas7bdat"), read_statistical),
}


def read_file(
    data: bytes | bytearray | memoryview, options: FileOptions, limits: ReadLimits
) -> Cells:
    """Read a whole file, or raise `InvalidInputError` or `TooLargeError`.

    The result may share memory with `data`, which must not change afterwards.
    """
    view, options, limits = expand(memoryview(data).cast("B"), options, limits)
    name = check_start(view, options)
    with reading_as(name):
        return _READERS[name](view, replace(options, format=name), limits)


def check_start(data: memoryview, options: FileOptions) -> Format:
    """Check the options and the first bytes, and return the format."""
    if options.decimal not in (None, ".", ","):
        raise InvalidInputError(f"`decimal` is {quote(options.decimal)}; use '.' or ','.")
    if options.skip is not None and options.skip < 0:
        raise InvalidInputError(f"`skip` is {options.skip}; use 0 or more.")
    return recognize(data, options.format)


@contextmanager
def reading_as(name: str) -> Iterator[None]:
    """Turn the errors of a format's reader into service errors."""
    try:
        yield
    except MemoryError:
        raise TooLargeError("The file does not fit in memory; send fewer rows.") from None
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InvalidInputError(
            f"The file cannot be read as {name} ({quote(str(error), 160)}); "
            "check that it is whole and that `format` is right."
        ) from None
