"""The requests and replies of `/duplicates`, `/outliers` and `/fill`."""

from typing import Annotated, Any, Literal

from pydantic import Field

from nearkin.schemas.base import ColumnNames, Name, Request, Response, Version, Warnings
from nearkin.schemas.predict import Neighbor, Row

Columns = Annotated[ColumnNames, Field(min_length=1)] | None


class DatasetFields(Request):
    dataset: Name = Field(description="The dataset. It needs no target.")
    min_version: int | None = Field(
        None, ge=0, description="Use at least this version of the dataset."
    )
    dataset_version: Version | None = Field(
        None, description="Use exactly this version. An old one needs a key that can write."
    )


class ListedRow(Response):
    row: int = Field(description="Its row number, or its index among the `rows` that were sent.")
    id: str | int | None = Field(None, description="Its id, if it is stored and has one.")


class CleaningResponse(Response):
    n: int = Field(description="The number of rows that were checked.")
    columns: list[str] = Field(description="The columns that were checked.")
    dataset_version: int = Field(description="The version of the dataset that was read.")
    warnings: Warnings


class DuplicatesRequest(DatasetFields):
    against: Name | None = Field(
        None,
        description="Another dataset. Every group then has rows of both, which are compared in "
        "the columns of the same name.",
    )
    columns: Columns = Field(
        None,
        description="The columns to compare. By default all, even ignored ones, but not the id or "
        "a serial number, code or time that differs in every row.",
    )
    limit: int | None = Field(None, ge=1, description="The most groups to list. All by default.")


class GroupRow(ListedRow):
    dataset: str | None = Field(None, description="With `against`: the dataset that has it.")


class DifferingCells(Response):
    column: str = Field(description="A compared column in which the rows differ.")
    values: list[Any] = Field(description="Each row's cell, in the order of `rows`.")


class DuplicateGroup(Response):
    rows: list[GroupRow] = Field(description="The rows that are probably one thing.")
    score: float = Field(
        description="The evidence for its weakest match: the log of how much likelier those cells "
        "are for a duplicate than for two random rows."
    )
    cells: list[DifferingCells] = Field(description="Where they differ. Empty for exact copies.")


class DuplicatesResponse(CleaningResponse):
    n_groups: int = Field(description="The number of groups, listed or not.")
    groups: list[DuplicateGroup] = Field(description="The groups, surest first.")


class RowsOrDataset(DatasetFields):
    rows: Annotated[list[Row], Field(min_length=1)] | None = Field(
        None,
        description="Rows to use in place of the stored ones: objects by column name, or arrays "
        "in feature order. A cell that is `null` or left out is missing.",
    )


class OutliersRequest(RowsOrDataset):
    columns: Columns = Field(
        None, description="The columns to check. By default all numbers, categories and dates."
    )
    limit: int | None = Field(
        None, ge=1, description="The most rows to list. By default 100, or all that were sent."
    )


class OddCell(Response):
    column: str = Field(description="Its column.")
    value: Any = Field(description="The value that was found.")
    expected: Any = Field(description="The value that the row's other cells suggest.")
    score: float = Field(description="The log of how much likelier it is as an error.")


class Outlier(ListedRow):
    score: float = Field(
        description="The log of how much likelier the row is with one wrong cell than with none. "
        "Most rows are below 0."
    )
    cells: list[OddCell] = Field(
        description="Its most surprising cell, and up to two that stay so once that is corrected."
    )


class OutliersResponse(CleaningResponse):
    rows: list[Outlier] = Field(description="The rows, most unusual first.")


class FillRequest(RowsOrDataset):
    columns: Columns = Field(
        None,
        description="The columns in which every gap is filled. By default all numbers and "
        "categories, except for the gaps that the reply lists under `unfilled`.",
    )
    coverage: float = Field(
        0.9, gt=0, lt=1, description="The share of true numbers that the intervals should cover."
    )
    include: list[Literal["neighbors"]] = Field(
        [], description="`neighbors` lists the stored rows that voted for each value."
    )
    into: Name | None = Field(
        None,
        description="Store the completed table under this name, which must be free. It needs a "
        "key that can write.",
    )
    limit: int | None = Field(
        None, ge=1, description="The most cells to list. All gaps are filled all the same."
    )


class FilledCell(ListedRow):
    column: str = Field(description="Its column.")
    value: Any = Field(
        description="A known level, or a number in the column's range and precision."
    )
    probability: float | None = Field(
        None, description="For a level, or one of a few whole numbers: how likely it is."
    )
    interval: list[float | None] | None = Field(
        None, description="For other numbers: [low, high], with null if there are too few rows."
    )
    neighbors: list[Neighbor] | None = Field(
        None, description="The rows that voted most, with their cell in this column as `target`."
    )


class Unfilled(Response):
    column: str = Field(description="A column that keeps gaps.")
    n: int = Field(description="How many.")
    reason: Literal["explained", "target", "too_many_levels", "too_little_to_learn"] = Field(
        description="Why. Naming the column under `columns` overrules all but the last."
    )
    by: str | None = Field(None, description="The column whose values explain the gaps.")


class Created(Response):
    name: str = Field(description="Its name.")
    version: int = Field(description="Its version.")


class FillResponse(CleaningResponse):
    n_filled: int = Field(description="The number of filled cells, listed or not.")
    cells: list[FilledCell] = Field(description="The filled cells, by row.")
    unfilled: list[Unfilled] = Field(description="The gaps that stay empty.")
    into: Created | None = Field(None, description="The dataset that was written.")
