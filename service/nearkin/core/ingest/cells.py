"""A table as it was read, before its columns have types."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Bools, Ints
from nearkin.core.table.dates import DayOrder, given_order
from nearkin.core.table.schema import Schema, TaskName
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, quote

STRING = pa.large_string()
_SHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
MISSING = ("na", "n/a", "nan", "null", "?", "\\n", *_SHEET_ERRORS)
# Sodium and a given name. No program writes a missing cell in this letter case.
WORDS = ("Na", "Nan")

Origin = Literal["typed", "spelled", "mixed", "nested"]
# How sure the decimal mark is. It is "doubtful" where a point may well group digits.
Certainty = Literal["known", "assumed", "doubtful"]
Locate = Callable[[int], str]


def row_at(position: int) -> str:
    return f"row {position}"


def is_marker(cell: str, missing: Collection[str]) -> bool:
    return cell.lower() in missing and not (missing is MISSING and cell in WORDS)


@dataclass(frozen=True, eq=False)
class RawColumn:
    """One column's cells, as an Arrow array or chunked array.

    `origin` says how to interpret strings. In a "typed" column, a string is just a string. In a
    "spelled" column, as from CSV, it may stand for a number, a boolean or a missing cell. "mixed"
    and "nested" columns hold values that fit no single Arrow type, as text. `odd_row` is the first
    row that does not fit. `locate` describes where a row is in the upload, such as "line 7",
    and `position` gives its number among the upload's rows.

    `declared` is what the file itself says that the column is. `markers` are the lower-case
    spellings of a missing cell, if they are not the default ones. `absent` marks the rows of JSON
    that lack the key, if any do. With `quotes_markers`, the file's quotes show that "NA" is text.
    """

    name: str
    values: pa.ChunkedArray
    origin: Origin = "typed"
    decimal: str = "."
    locate: Locate = row_at
    odd_row: int = 0
    unnamed: bool = False
    declared: Literal["category", "period", "index", "label"] | None = None
    markers: tuple[str, ...] | None = None
    certainty: Certainty = "assumed"
    absent: Bools | None = None
    position: Callable[[int], int] = int
    quotes_markers: bool = False

    @property
    def missing(self) -> tuple[str, ...]:
        return MISSING if self.markers is None else self.markers

    @property
    def is_empty(self) -> bool:
        return bool(self.values.null_count == len(self.values))

    def cell(self, row: int) -> str:
        """Return "Column 'a' has 'x' at line 7", to start a message with."""
        try:
            value = quote(self.values[row].as_py())
        except (ValueError, OverflowError, KeyError, pa.ArrowException):
            value = f"a {self.values.type} value"
        shown = "no value" if value == "None" else value
        return f"Column {quote(self.name)} has {shown} at {self.locate(row)}"

    def refuse(self, row: int, reason: str) -> InvalidInputError:
        message = f"{self.cell(row)}, {reason}."
        return InvalidInputError(message, columns=[self.name], rows=[self.position(row)])

    def warn(self, code: str, message: str, *rows: int) -> ApiWarning:
        return ApiWarning(code, message, tuple(map(self.position, rows)), (self.name,))

    def derive(self, values: pa.ChunkedArray, source: Callable[[int], int]) -> "RawColumn":
        """Return a column of `values`, whose cell i comes from this column's row `source(i)`."""
        return replace(
            self,
            values=values,
            locate=lambda row: self.locate(source(row)),
            position=lambda row: self.position(source(row)),
        )

    def as_spelled(self) -> "RawColumn":
        """Let its strings stand for numbers, as they do in a column that has the type `number`."""
        has_strings = self.origin != "nested" and is_string(self.values.type)
        return replace(self, origin="spelled") if has_strings else self

    def take(self, rows: Ints) -> "RawColumn":
        return replace(
            self.derive(self.values.take(rows), lambda row: int(rows[row])),
            absent=None if self.absent is None else self.absent[rows],
            odd_row=min(int(rows.searchsorted(self.odd_row)), len(rows) - 1),
        )


@dataclass(frozen=True, eq=False)
class Cells:
    """Columns of equal length with distinct names, and the warnings from reading them.

    A reader may parse numbers early to save memory. It then supplies `reread`, which returns the
    table with the named columns as their original text. `advice` names the options to check when
    the columns are not the expected ones. `naming` says where the names come from: the file, the
    columns' positions, or the indices of a sparse file, in which an absent column holds zeros.
    `sheets` names a workbook's sheets, starting with the one that was read.
    """

    columns: tuple[RawColumn, ...]
    warnings: tuple[ApiWarning, ...] = ()
    reread: Callable[[Collection[str]], "Cells"] | None = None
    advice: str = ""
    naming: Literal["name", "position", "index"] = "name"
    sheets: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.columns[0].values) if self.columns else 0

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def refuse(self, reason: str, columns: Collection[str] = ()) -> InvalidInputError:
        message = f"{reason}, and {self.advice}." if self.advice else f"{reason}."
        return InvalidInputError(message, columns=columns)

    def with_spelling(self, names: Collection[str]) -> "Cells":
        """Return the table with the columns `names` as text, if they were parsed early."""
        early = any(raw.name in names and raw.origin == "typed" for raw in self.columns)
        return self.reread(names) if self.reread and early else self


@dataclass(frozen=True)
class Roles:
    """The column roles and types that the user gave. The rest are inferred.

    `former` is the schema of a dataset that is replaced, and `had_level` says whether one of its
    columns has a level. It `is_followed` if a stored model will go on with the new rows.
    """

    target: str | None = None
    task: TaskName | None = None
    id: str | None = None
    ignore: tuple[str, ...] = ()
    number: tuple[str, ...] = ()
    category: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    missing: tuple[str, ...] | None = None
    date: tuple[str, ...] = ()
    day_first: bool | None = None
    time: str | None = None
    group: str | None = None
    former: Schema | None = None
    had_level: Callable[[str, str], bool] = lambda name, level: False
    is_followed: bool = False

    @property
    def day_order(self) -> DayOrder:
        return given_order(self.day_first)


def first_true(mask: pa.ChunkedArray) -> int | None:
    """Return the position of the first true cell, or None."""
    position = pc.index(mask, True).as_py()
    return None if position < 0 else int(position)


def first_present(values: pa.ChunkedArray) -> int:
    return first_true(pc.is_valid(values)) or 0


def count_present(values: pa.ChunkedArray) -> int:
    return int(len(values) - values.null_count)


def blank_out(values: pa.ChunkedArray, mask: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return `values` with null wherever `mask` is true."""
    if not pc.any(mask).as_py():
        return values
    return pc.if_else(mask, pa.scalar(None, values.type), values)


def is_nothing(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a mask of the empty strings."""
    return pc.equal(text, pa.scalar("", text.type))  # A scalar without a type is slow to make.


def one_array(values: pa.ChunkedArray) -> pa.Array:
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def is_string(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_string(dtype) or pa.types.is_large_string(dtype))


def is_number(dtype: pa.DataType) -> bool:
    types = pa.types
    return bool(types.is_integer(dtype) or types.is_floating(dtype) or types.is_decimal(dtype))


def is_list(dtype: pa.DataType) -> bool:
    types = pa.types
    return bool(
        types.is_list(dtype) or types.is_large_list(dtype) or types.is_fixed_size_list(dtype)
    )
