"""The columns of a dataset, with their types and roles."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, TypeVar

import pyarrow as pa

from nearkin.core.table.dates import DayOrder
from nearkin.core.table.levels import folded

T = TypeVar("T")
Label = str | int | bool
TaskName = Literal["classification", "regression", "none"]
ColumnType = Literal["number", "vector", "category", "text", "date", "ignore", "id", "target"]

FEATURE_TYPES = ("number", "vector", "category", "text", "date")
NUMERIC_TYPES = ("number", "vector")


@dataclass(frozen=True)
class Task:
    """What is predicted. For classification, `classes` holds the sorted labels.

    In arrays, a row's target is its number, or the index of its label in `classes`.
    """

    name: TaskName
    classes: tuple[Label, ...] = ()

    @property
    def is_classification(self) -> bool:
        return self.name == "classification"


class Embedder(NamedTuple):
    """The sentence model that made a column's vectors, and how many tokens it read of a text.

    Where `max_tokens` is None, a truncation saved with the tokenizer came before the model's limit.
    """

    name: str
    revision: str
    max_tokens: int | None = None


@dataclass(frozen=True)
class Column:
    """One column. `dtype` is the Arrow type in which its cells are stored or returned.

    Numbers are always stored as float64, so their `dtype` (int64 or float64) only affects how whole
    values are returned. A vector has `width` coordinates. A class target is string, int64 or bool,
    and a regression target is float64.

    A column with an `embedder` is a vector to the search, and text to users. Its vectors are in
    `Block.numbers`, and its texts are in `Block.others` under the same name.

    A date keeps its cells as they came: as strings, which are read in `day_order`, or in one of
    Arrow's types for dates and timestamps.

    A number's cells may be sent with its `unit`, and its `markers` are values such as -999 that
    probably are no amounts. A model knows a level by the one of `spellings` that it resembles.
    """

    name: str
    type: ColumnType
    dtype: pa.DataType
    width: int = 1
    embedder: Embedder | None = None
    day_order: DayOrder = None
    unit: str = field(default="", compare=False)
    markers: tuple[float, ...] = field(default=(), compare=False)
    spellings: tuple[str, ...] = field(default=(), compare=False)

    @property
    def has_spelled_levels(self) -> bool:
        return self.type in ("category", "target") and bool(self.dtype == pa.large_string())

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {folded(spelling): spelling for spelling in self.spellings}

    def spelled(self, level: T) -> T | str:
        """Return a level or a label as a model knows it."""
        is_known = self.spellings and isinstance(level, str)
        return self._spellings.get(folded(str(level)), level) if is_known else level

    @property
    def plain(self) -> "Column":
        """The column as users send and read it."""
        return Column(self.name, "text", self.dtype) if self.embedder else self


@dataclass(frozen=True)
class Schema:
    """The columns in upload order, with at most one id. All tasks but "none" have a target.

    `markers` are the lower-case spellings of a missing cell, if the user replaced the default ones.
    `time` names the column that says when a row came, and `group` the one that says which recurring
    customer, patient or device it is about. Where a model has a target of its own, the dataset's
    is a column that is `withheld`: a feature only on request.
    """

    columns: tuple[Column, ...]
    task: TaskName
    markers: tuple[str, ...] | None = None
    time: str | None = None
    group: str | None = None
    withheld: str | None = None

    @cached_property
    def by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @cached_property
    def target(self) -> Column:
        return next(column for column in self.columns if column.type == "target")

    @property
    def target_name(self) -> str | None:
        return None if self.task == "none" else self.target.name

    @cached_property
    def id(self) -> Column | None:
        return next((column for column in self.columns if column.type == "id"), None)

    @cached_property
    def features(self) -> tuple[Column, ...]:
        return tuple(c for c in self.columns if c.type in FEATURE_TYPES and c.name != self.withheld)

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.features)

    @cached_property
    def text_names(self) -> frozenset[str]:
        return frozenset(column.name for column in self.columns if column.type == "text")

    @cached_property
    def embedded(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.embedder)

    @property
    def embedders(self) -> dict[str, Embedder]:
        return {column.name: column.embedder for column in self.columns if column.embedder}

    @property
    def plain(self) -> "Schema":
        """The schema under which cells are read, in which an embedded column is only text."""
        return self._without_vectors if self.embedded else self

    @cached_property
    def _without_vectors(self) -> "Schema":
        return replace(self, columns=tuple(column.plain for column in self.columns))

    def embedding_texts(self, embedder: Embedder, width: int) -> "Schema":
        """Return the schema with each text column embedded in `width` coordinates."""
        columns = (
            Column(c.name, "vector", c.dtype, width, embedder) if c.type == "text" else c
            for c in self.columns
        )
        return replace(self, columns=tuple(columns))

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Where each number and vector column lies in `Block.numbers`."""
        spans, start = {}, 0
        for column in self.columns:
            if column.type in NUMERIC_TYPES:
                spans[column.name] = slice(start, start + column.width)
                start += column.width
        return spans

    @cached_property
    def numeric_names(self) -> tuple[str, ...]:
        return tuple(self.spans)

    @cached_property
    def other_names(self) -> tuple[str, ...]:
        """The columns in `Block.others`."""
        return tuple(column.name for column in self.columns if column.name not in self.plain.spans)

    @cached_property
    def width(self) -> int:
        """The number of columns in `Block.numbers`."""
        return sum(span.stop - span.start for span in self.spans.values())
