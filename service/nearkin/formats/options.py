"""The file formats, and the options and limits for reading them."""

from dataclasses import dataclass
from typing import Literal

from nearkin.errors import TooLargeError

Format = Literal["csv", "parquet", "arrow", "jsonl", "json", "xlsx"]

MEDIA_TYPES: dict[str, str] = {
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
    "arrow": "application/vnd.apache.arrow.stream",
    "jsonl": "application/x-ndjson",
    "json": "application/json",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
_NAMES: dict[Format, tuple[str, ...]] = {
    "csv": (".csv", ".tsv", "text/tab-separated-values"),
    "parquet": (".parquet", ".pq", "application/x-parquet", "application/parquet"),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc", "application/vnd.apache.arrow.file"),
    "jsonl": (".jsonl", ".ndjson", "application/jsonl", "application/x-jsonlines"),
    "json": (".json",),
    "xlsx": (".xlsx", ".xlsm"),
}
_FORMATS = {name: key for key, names in _NAMES.items() for name in (MEDIA_TYPES[key], *names)}


@dataclass(frozen=True)
class FileOptions:
    """How to read a file. `skip` counts the lines, or a sheet's rows, above the header."""

    format: Format | None = None
    encoding: str | None = None
    decimal: str | None = None
    delimiter: str | None = None
    skip: int | None = None
    header: bool = True
    sheet: str | None = None


@dataclass(frozen=True)
class ReadLimits:
    """`max_bytes` is the memory that reading and typing may take, beside the file itself."""

    max_bytes: int
    max_rows: int
    max_columns: int

    def check(self, *, n_rows: int = 0, n_columns: int = 0, n_bytes: int = 0) -> None:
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
            raise TooLargeError(
                f"Reading the file would take {n_bytes / 1e6:,.1f} MB or more, but only "
                f"{self.max_bytes / 1e6:,.1f} MB of memory are free for it; "
                "send fewer rows or columns, or raise the memory budget."
            )


def choose_format(media_type: str | None, file_name: str | None) -> Format:
    """Return the format that the file name implies, else the media type, else csv.

    The name goes first because clients guess the media type from it, often wrongly.
    """
    suffix = "." + (file_name or "").rpartition(".")[2].strip().lower()
    media = (media_type or "").partition(";")[0].strip().lower()
    return _FORMATS.get(suffix) or _FORMATS.get(media) or "csv"
