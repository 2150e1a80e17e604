"""The entry point for reading a file in any format."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from nearkin.core.ingest import Cells
from nearkin.errors import InvalidInputError, TooLargeError, quote
from nearkin.formats.archives import expand
from nearkin.formats.arff import read_arff
from nearkin.formats.delimited import read_csv
from nearkin.formats.ipc import read_arrow
from nearkin.formats.json_rows import read_json, read_json_lines
from nearkin.formats.matrices import read_libsvm, read_npy
from nearkin.formats.options import FileOptions, ReadLimits
from nearkin.formats.parquet import read_parquet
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
}
_SIGNATURES = {
    "parquet": rb"PAR1[\x00-\x08\x10-\x1f]",
    "arrow": rb"ARROW1\0\0|\xff\xff\xff\xff",
    "ods": rb"(?s)PK\x03\x04.{26}mimetypeapplication/vnd.oasis",
    "xlsx": rb"(?s)PK\x03\x04(?!.{26}mimetype)",
    "xls": rb"\xd0\xcf\x11\xe0",
    "npy": rb"\x93NUMPY",
    "arff": rb"(?i)(?:\s|%[^\r\n]*+)*+@relation\s",
    "libsvm": rb"[-+]?[\d.]+(?: +\d+:[-+\d.eE]+){2,} *[\r\n]",
}
_COMPRESSED = rb"\x1f\x8b|\x28\xb5\x2f\xfd|\xfd7zXZ|BZh\d1AY"
_JSON = rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"[^"\n]*"\s*:'


def read_file(
    data: bytes | bytearray | memoryview, options: FileOptions, limits: ReadLimits
) -> Cells:
    """Read a whole file, or raise `InvalidInputError` or `TooLargeError`.

    The result may share memory with `data`, which must not change afterwards.
    """
    view, options, limits = expand(memoryview(data).cast("B"), options, limits)
    name = options.format or "csv"
    check_start(view, options)
    with reading_as(name):
        return _READERS[name](view, options, limits)


def check_start(data: memoryview, options: FileOptions) -> None:
    _check_options(options)
    _check_signature(bytes(data[:16384]), options.format or "csv")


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


def _check_options(options: FileOptions) -> None:
    if options.decimal not in (None, ".", ","):
        raise InvalidInputError(f"`decimal` is {quote(options.decimal)}; use '.' or ','.")
    if options.skip is not None and options.skip < 0:
        raise InvalidInputError(f"`skip` is {options.skip}; use 0 or more.")


def _check_signature(start: bytes, name: str) -> None:
    if not start:
        raise InvalidInputError("The file is empty; send a header and at least one row.")
    for other, signature in _SIGNATURES.items():
        if other != name and (other, name) != ("xlsx", "ods") and re.match(signature, start):
            raise InvalidInputError(
                f"The file looks like {other} but was sent as {name}; set `format` to {other}."
            )
    if re.match(_COMPRESSED, start):
        raise InvalidInputError(
            "The file is compressed, but not once by gzip or zip; unpack it first."
        )
    if name == "csv" and re.match(_JSON, start):
        raise InvalidInputError(
            "The file looks like JSON but was sent as csv; set `format` to json or jsonl."
        )
