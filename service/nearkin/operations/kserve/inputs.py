"""Converting input tensors to queries."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from nearkin.core.arrays import Floats
from nearkin.core.ingest.conforming import read_queries
from nearkin.core.ingest.json_queries import raw_levels
from nearkin.core.ingest.matching import HasLevel
from nearkin.core.table.block import Block
from nearkin.core.table.schema import NUMERIC_TYPES, Column, Schema
from nearkin.errors import InvalidInputError, listing, quote
from nearkin.operations.kserve.codec import Values, read_tensor
from nearkin.operations.predict_scope import about_request
from nearkin.schemas.inference import InputTensor

# For each feature: its column, the index of its input tensor, and its slice of that tensor.
FeatureSlices = list[tuple[Column, int, slice]]


@about_request
def match_inputs(
    tensors: Sequence[InputTensor], schema: Schema, features: Sequence[str]
) -> FeatureSlices:
    """Match the inputs to the features, by their names and shapes alone."""
    columns, first = [schema.by_name[name] for name in features], tensors[0]
    ends = list(accumulate(column.width for column in columns))
    if len(tensors) == 1 and _width(first) == ends[-1]:
        return [(c, 0, slice(end - c.width, end)) for c, end in zip(columns, ends, strict=True)]
    if len(tensors) == 1 and first.name not in features:
        raise InvalidInputError(
            f"The input {quote(first.name)} has the shape {first.shape}; send [rows, {ends[-1]}], "
            f"or one input for each of {listing(features)}."
        )
    places = _places(tensors, schema, features)
    first = tensors[places[features[0]]]
    for column in columns:
        tensor = tensors[places[column.name]]
        if (tensor.shape[0], _width(tensor)) != (first.shape[0], column.width):
            raise InvalidInputError(
                f"The input {quote(tensor.name)} has the shape {tensor.shape}; send "
                f"[{first.shape[0]}, {column.width}], with as many rows as the other features."
            )
    return [(column, places[column.name], slice(None)) for column in columns]


def _width(tensor: InputTensor) -> int:
    return math.prod(tensor.shape[1:])


def _places(
    tensors: Sequence[InputTensor], schema: Schema, features: Sequence[str]
) -> dict[str, int]:
    counts = Counter(tensor.name for tensor in tensors)
    unknown = [name for name in counts if name not in schema.by_name]
    note = f", and have the unknown {listing(unknown)}" if unknown else ""
    for fault, names in (
        ("repeat", [name for name, count in counts.items() if count > 1]),
        ("lack", [name for name in features if name not in counts]),
    ):
        if names:
            raise InvalidInputError(
                f"The inputs {fault} {listing(names)}{note}; send one for each of "
                f"{listing(features)}."
            )
    return {tensor.name: place for place, tensor in enumerate(tensors)}


@about_request
def read_inputs(
    tensors: Sequence[InputTensor],
    parts: Sequence[memoryview | None],
    schema: Schema,
    layout: FeatureSlices,
    has_level: HasLevel,
) -> Block:
    values = {i: read_tensor(tensors[i], parts[i]) for i in sorted({i for _, i, _ in layout})}
    numbers, raws = np.full((tensors[layout[0][1]].shape[0], schema.width), np.nan), {}
    for column, place, span in layout:
        cells, datatype = values[place][:, span], tensors[place].datatype
        is_numeric = column.type in NUMERIC_TYPES
        is_spelled = column.type in ("text", "date")
        if (is_numeric and datatype == "BOOL") or (is_spelled and datatype != "BYTES"):
            raise InvalidInputError(
                f"{quote(column.name)} is a {column.type} column but came as {datatype}; send "
                f"{'FP64' if is_numeric else 'BYTES'}."
            )
        if is_numeric:
            numbers[:, schema.spans[column.name]] = _numbers(cells, column)
        else:
            # Binary data has no null, so NaN and the empty string stand for it.
            levels = (None if c != c or c == "" else c for c in cells[:, 0].tolist())
            raws[column.name] = raw_levels(column.name, levels)
    return read_queries(schema, raws, len(numbers), numbers, has_level)[0]


def _numbers(cells: Values, column: Column) -> Floats:
    """Strings are read as numbers, so that one BYTES tensor can hold mixed features."""
    if cells.dtype == object:
        cells = np.where(cells == "", None, cells)  # type: ignore[call-overload]
    try:
        with np.errstate(invalid="ignore"):  # A signalling NaN is missing, like any other.
            numbers = cells.astype(np.float64)
    except (ValueError, OverflowError) as error:
        raise InvalidInputError(
            f"{quote(column.name)} is a {column.type} column, but {str(error)[:100]}."
        ) from None
    if np.isinf(numbers).any():
        raise InvalidInputError(
            f"{quote(column.name)} is infinite at row {np.isinf(numbers).any(axis=1).argmax()}; "
            "send a finite number, or NaN if it is missing."
        )
    numbers[np.isnan(numbers)] = np.nan
    return numbers
