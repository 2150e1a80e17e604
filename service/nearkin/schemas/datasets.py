"""Creating, changing and describing datasets."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from nearkin.schemas.base import ColumnNames, Label, Name, Request, Response, Version, Warnings

Task = Literal["classification", "regression", "none"]


class Query(BaseModel):
    """Query parameters arrive as text, so they are not strict; unknown ones are still refused."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)


class VersionQuery(Query):
    min_version: int | None = Field(
        None, ge=0, description="Use at least this version, as returned by an earlier write."
    )


class RoleOptions(BaseModel):
    target: str | None = Field(None, description="The column to predict.")
    task: Task | None = Field(
        None,
        description="By default, strings, booleans and integers with at most 20 distinct values "
        "are classes. `none` needs no `target`, and serves `/neighbors`.",
    )
    id: str | None = Field(None, description="A column of unique keys, not used as a feature.")
    ignore: ColumnNames = Field([], description="Columns to store but not to use as features.")
    number: ColumnNames = Field([], description="Columns to read as numbers.")
    category: ColumnNames = Field([], description="Columns to read as categories.")
    text: ColumnNames = Field([], description="Columns to read as free text.")
    date: ColumnNames = Field([], description="Columns to read as dates, with or without a time.")
    day_first: bool | None = Field(
        None,
        description="Whether 3/4/2020 is in April. By default, each column's dates must show it.",
    )
    time: str | None = Field(
        None,
        description="The column that says when a row came, or `none`. Evaluations then predict "
        "later rows from earlier ones. It is inferred where that is clear.",
    )
    group: str | None = Field(
        None,
        description="The column that says which recurring customer, patient or device a row is "
        "about, or `none`. It is inferred where that is clear.",
    )
    embedding: str | None = Field(
        None,
        description="A sentence model that encodes the text columns, from the server's "
        "`embedding_models`. `none` means the built-in encoding.",
    )
    missing: ColumnNames | None = Field(
        None,
        description="The markers of a missing cell, in place of `NA`, `N/A`, `#N/A`, `NaN`, `null` "
        "and `?`. An empty cell is always missing. Later appends and queries use them too.",
    )


class FileQuery(Query):
    format: (
        Literal[
            "csv",
            "parquet",
            "arrow",
            "jsonl",
            "json",
            "xlsx",
            "xls",
            "ods",
            "arff",
            "libsvm",
            "npy",
            "sav",
            "dta",
            "xpt",
            "sas7bdat",
        ]
        | None
    ) = Field(
        None,
        description="By default from the file name or the media type, and else from the content. "
        "The file may be in gzip, or alone in a zip archive.",
    )
    encoding: str | None = Field(
        None, description="Such as `cp1252`. By default UTF-8, or UTF-16 after a byte-order mark."
    )
    decimal: str | None = Field(None, description="The decimal mark: `.` or `,`.")
    delimiter: str | None = Field(
        None,
        description="The separator of a CSV file: a character, `tab`, "
        "or `whitespace` for runs of spaces.",
    )
    skip: int | None = Field(None, ge=0, lt=2**31, description="The lines above the header.")
    header: bool | None = Field(
        None,
        description="Whether the first row names the columns. By default it does, and an upload "
        "is refused if that row looks like data.",
    )
    sheet: str | None = Field(None, description="The sheet of a workbook.")
    day_first: bool | None = Field(
        None,
        description="Whether 3/4/2020 is in April. By default, a column's stored dates or the "
        "file's must show it.",
    )


class ForceQuery(Query):
    force: bool = Field(
        False, description="Write even if that harms a stored model, or erases more than the rows."
    )


class AppendQuery(FileQuery, ForceQuery):
    pass


class UploadQuery(AppendQuery, RoleOptions):
    pass


class RowSelection(Query):
    """The rows that `row` or `id` name, if either is sent, and that match `where`."""

    row: list[Annotated[int, Field(ge=0, lt=2**63)] | Literal[""]] = Field(
        [], description="Row numbers. `row=` alone is the empty list, which selects no row."
    )
    id: list[str] = Field([], description="Values of the id column.")
    where: str | None = Field(
        None, description='Conditions on the cells, as JSON such as `{"sold": {"gte": 2008}}`.'
    )

    @property
    def numbers(self) -> list[int]:
        return [number for number in self.row if number != ""]

    @property
    def is_empty_list(self) -> bool:
        return bool(self.row) and not (self.numbers or self.id)


class DeleteRowsQuery(ForceQuery, RowSelection):
    purge: bool = Field(
        False, description="Also erase the rows from every earlier version. That cannot be undone."
    )


class RowsQuery(VersionQuery, RowSelection):
    version: Version | None = Field(
        None, description="Read this version. An old one needs a key that can write."
    )
    offset: int = Field(0, ge=0, description="How many rows to skip.")
    limit: int | None = Field(
        None, ge=0, description="The row limit. By default 100 for JSON, and all for a file."
    )
    format: Literal["json", "csv", "parquet", "arrow"] = Field(
        "json", description="A page as JSON, or a file."
    )


class AppendRequest(Request):
    """Either `rows`, or `X` with `y`."""

    rows: Annotated[list[dict[str, Any]], Field(fail_fast=True)] | None = Field(
        None, description="Objects by column name."
    )
    X: Annotated[list[list[Any]], Field(fail_fast=True)] | None = Field(
        None, description="Arrays of features. A new dataset names them `x0`, `x1`, …"
    )
    y: list[Any] | None = Field(
        None, description="The target of each row of `X`, or null while it is unknown."
    )

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if (self.X is None) == (self.rows is None) or (self.X is None and self.y is not None):
            raise ValueError("send either `rows`, or `X` with `y`")
        return self


class CreateRequest(AppendRequest, RoleOptions):
    """Either `rows` with `target`, or `X` with `y`."""

    name: Name = Field(description="The name of the new dataset.")


class PatchRowsRequest(Request):
    rows: Annotated[list[dict[str, Any]], Field(fail_fast=True, min_length=1)] = Field(
        description="Objects with the cells to change, and with the id column or the number `row`. "
        "The cells may also stand under `values`, as in a page of rows."
    )


class RetypeRequest(Request, RoleOptions):
    """What to change. A column that is not named keeps its type."""


class LevelCount(Response):
    level: str | None = Field(description="A level as text, or null for missing.")
    count: int = Field(description="The number of rows with this level.")


class EmbeddingDescription(Response):
    model: str = Field(description="The sentence model.")
    revision: str = Field(description="Its commit on the Hub, or a hash of its folder's files.")
    width: int = Field(description="The length of its vectors.")


class ColumnDescription(Response):
    name: str = Field(description="Its name.")
    type: Literal["number", "vector", "category", "text", "date", "ignore", "id", "target"] = Field(
        description="The column's type, or its role if it is not a feature."
    )
    missing: int = Field(description="The number of rows without a value.")
    min: float | None = Field(None, description="For numbers: the minimum.")
    max: float | None = Field(None, description="For numbers: the maximum.")
    mean: float | None = Field(None, description="For numbers: the mean.")
    std: float | None = Field(None, description="For numbers: the population σ.")
    markers: list[float] | None = Field(
        None,
        description="For numbers: values such as 999 that the upload repeats far outside the "
        "others. The learned metric takes each as a level of its own.",
    )
    first: str | None = Field(None, description="For dates: the earliest, in UTC.")
    last: str | None = Field(None, description="For dates: the latest, in UTC.")
    day_first: bool | None = Field(
        None, description="For dates: whether 3/4/2020 is in April. Null if that is not settled."
    )
    width: int | None = Field(None, description="For a vector: its length.")
    embedding: EmbeddingDescription | None = Field(
        None, description="For a text column that a sentence model encodes."
    )
    n_levels: int | None = Field(None, description="For a category: the number of levels.")
    levels: list[LevelCount] | None = Field(None, description="For a category: the top 50 levels.")


class DatasetEntry(Response):
    name: str = Field(description="Its name.")
    version: int = Field(description="Rises with each write and never repeats. Also the `ETag`.")
    task: Task = Field(description="What is predicted.")
    n_rows: int = Field(description="Its number of rows.")


class DatasetList(Response):
    datasets: list[DatasetEntry] = Field(description="The datasets, sorted by name.")
    may_write: bool = Field(description="Whether the caller's key may write and look into history.")
    warnings: Warnings


class Description(DatasetEntry):
    target: str | None = Field(description="The column to predict. Null if the task is `none`.")
    n_unlabelled: int = Field(
        description="How many of its rows wait for their target. Until then they do not vote."
    )
    id: str | None = Field(description="The column of keys.")
    time: str | None = Field(description="The column that says when a row came.")
    group: str | None = Field(description="The column of recurring customers, patients or devices.")
    classes: list[Label] | None = Field(description="The sorted labels. Null for regression.")
    class_counts: list[int] | None = Field(description="The row count of each of `classes`.")
    columns: list[ColumnDescription] = Field(description="In upload order.")
    warnings: Warnings


class StoredRow(Response):
    row: int = Field(description="Its number, which is never reused.")
    values: dict[str, Any] = Field(description="Its cells by column name.")


class RowsPage(Response):
    rows: list[StoredRow] = Field(description="In row order.")
    total: int = Field(description="The number of rows that are selected, on all pages.")
    warnings: Warnings


class ColumnsResponse(Response):
    columns: list[str] = Field(description="The file's column names, in order.")
    target: str | None = Field(description="A guess at the column to predict.")
    sheets: list[str] = Field(
        description="A workbook's sheets, starting with the one that was read."
    )
    warnings: Warnings
