"""The file formats, and the options and limits for reading them."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from nearkin.core.table.sizes import blame_column
from nearkin.core.work import Work
from nearkin.errors import TooLargeError

Format = Literal[
    "csv", "parquet", "arrow", "jsonl", "json", "xlsx", "xls", "ods", "arff", "libsvm", "npy",
    "sav", "dta", "xpt", "sas7bdat",
]  # fmt: skip

MEDIA_TYPES: dict[str, str] = {
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
    "arrow": "application/vnd.apache.arrow.stream",
    "jsonl": "application/x-ndjson",
    "json": "application/json",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "xls": "application/x-msexcel",  # Windows sends CSV files as application/vnd.ms-excel.
    "ods": "application/vnd.oasis.opendocument.spreadsheet",
    "arff": "text/x-arff",
    "libsvm": "text/x-libsvm",
    "npy": "application/x-npy",
    "sav": "application/x-spss-sav",
    "dta": "application/x-stata-dta",
    "xpt": "application/x-sas-xport",
    "sas7bdat": "application/x-sas-data",
}
_NAMES: dict[Format, tuple[str, ...]] = {
    "csv": (".csv", ".tsv", "text/tab-separated-values"),
    "parquet": (".parquet", ".pq", "application/x-parquet", "application/parquet"),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc", "application/vnd.apache.arrow.file"),
    "jsonl": (".jsonl", ".ndjson", "application/jsonl", "application/x-jsonlines"),
    "json": (".json",),
    "xlsx": (".xlsx", ".xlsm"),
    "xls": (".xls",),
    "ods": (".ods",),
    "arff": (".arff",),
    "libsvm": (".libsvm", ".svm", ".svmlight"),
    "npy": (".npy",),
    "sav": (".sav", ".zsav"),
    "dta": (".dta",),
    "xpt": (".xpt",),
    "sas7bdat": (".sas7bdat",),
}
_FORMATS = {name: key for key, names in _NAMES.items() for name in (MEDIA_TYPES[key], *names)}


@dataclass(frozen=True)
class FileOptions:
    """How to read a file. `skip` counts the lines, or a sheet's rows, above the header.

    A file that `holds_queries` gets a reply for each row, so no row of it is passed over.
    `expected` names some columns that it should have, which helps to find the sheet and the header.
    """

    format: Format | None = None
    encoding: str | None = None
    decimal: str | None = None
    delimiter: str | None = None
    skip: int | None = None
    header: bool = True
    sheet: str | None = None
    holds_queries: bool = False
    expected: tuple[str, ...] = ()
    is_header_given: bool = False


@dataclass(frozen=True)
class ReadLimits:
    """`max_bytes` is the memory that reading and typing may take, beside the file itself.

    `max_file_bytes` is the size to which a compressed file may expand. `reserve` is told the
    memory that the read takes in all, before it is taken. A reader that `may_destroy` the file can
    free its bytes as it goes. `work` has the threads to read with.
    """

    max_bytes: int
    max_rows: int
    max_columns: int
    max_file_bytes: int = sys.maxsize
    reserve: Callable[[int], None] = lambda _: None
    may_destroy: bool = False
    work: Work = field(default_factory=Work)

    def check(
        self,
        *,
        n_rows: int = 0,
        n_columns: int = 0,
        n_bytes: int = 0,
        sizes: Mapping[str, int] | None = None,
    ) -> None:
        """`sizes` has the bytes of each column, so that a refusal can name the largest."""
        if n_columns > self.max_columns:
            raise TooLargeError(
                f"The file has {n_columns:,} columns, but at most {self.max_columns:,} are "
                "allowed; send fewer, or join numbers into a vector column."
            )
        if n_rows > self.max_rows:
            raise TooLargeError(
                f"The file has {n_rows:,} rows, but at most {self.max_rows:,} are allowed; "
                "send fewer."
            )
        if n_bytes > self.max_bytes:
            remedy = blame_column(sizes or {}) or "send fewer rows or columns"
            raise TooLargeError(
                f"Reading the file would take {n_bytes / 1e6:,.1f} MB or more, but only "
                f"{self.max_bytes / 1e6:,.1f} MB of memory are free for it; "
                f"{remedy}, or raise the memory budget."
            )
        self.reserve(n_bytes)


def choose_format(media_type: str | None, file_name: str | None) -> Format:
    """Return the format that the file name implies, else the media type, else csv.

    The name goes first because clients guess the media type from it, often wrongly.
    """
    media = (media_type or "").partition(";")[0].strip().lower()
    return format_named(file_name or "") or _FORMATS.get(media) or "csv"


def format_named(file_name: str) -> Format | None:
    """Return the format of a name's extension, looking past .gz and .zip."""
    name = file_name.strip().lower().removesuffix(".gz").removesuffix(".zip")
    return _FORMATS.get("." + name.rpartition(".")[2])
