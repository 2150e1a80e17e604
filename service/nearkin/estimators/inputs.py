"""Checking `X` and `y` as scikit-learn does, and converting them to Arrow."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from nearkin.client.errors import RequestError
from nearkin.client.files import array_table
from nearkin.client.values import frame_table, is_frame, is_texts, plain

_NUMBER_KINDS = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal


def feature_table(X: Any, estimator: object) -> tuple[pa.Table, bool]:
    """Return the columns of `X`, and whether it is a single column of texts.

    Columns without names are called `x0`, `x1`, …
    """
    try:
        if is_frame(X):
            table = frame_table(X)
            if not table.num_rows or not table.num_columns:
                raise ValueError(f"X has the shape {X.shape}; give at least one row and column.")
            is_named = all(isinstance(name, str) for name in getattr(X, "column_names", X.columns))
            names = table.column_names if is_named else [f"x{j}" for j in range(table.num_columns)]
            return table.rename_columns(names).replace_schema_metadata(), False
        if is_texts(X):
            return pa.table({"x0": pa.array(plain(X), pa.large_string())}), True
        array = check_array(
            _unconverted(X),
            dtype=None,
            ensure_all_finite=False,
            estimator=estimator,
            input_name="X",
        )
        return array_table(array.astype(np.float64) if array.dtype.kind == "f" else array), False
    except RequestError as error:
        raise ValueError(error.message) from None


def split_markers(markers: list[Any]) -> tuple[list[Any], list[str]]:
    """Return the markers of a missing cell that are no numbers, and those that are."""
    words, numbers = [], []
    for marker in markers:
        try:
            float(marker)
            numbers.append(str(marker).strip().lower())
        except (ValueError, TypeError):
            words.append(marker)
    return words, numbers


def blank_numbers(table: pa.Table, markers: list[str], parsed: list[str]) -> pa.Table:
    """Empty the cells that hold one of `markers`, which are numbers.

    Strings must spell it alike, unless their column is `parsed` as numbers.
    """
    numbers = pa.array([float(marker) for marker in markers] + [-0.0] * (0 in map(float, markers)))
    for j, name in enumerate(table.column_names if markers else ()):
        cells = table[j].combine_chunks()
        values = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
        if values.type in (pa.string(), pa.large_string(), pa.string_view()):
            text = pc.utf8_lower(pc.utf8_trim_whitespace(values.cast(pa.large_string())))
            if name in parsed:
                text = pc.replace_substring_regex(text, r"\.0*$", "")
            is_marked = pc.is_in(text, pa.array(markers))
        elif any(is_kind(values.type) for is_kind in _NUMBER_KINDS):
            is_marked = pc.is_in(values.cast(pa.float64(), safe=False), numbers)
        else:
            continue
        if is_marked.true_count:
            cells = cells.cast(pa.large_string()) if cells.type == pa.string_view() else cells
            rows = pa.array(np.arange(len(cells)), mask=is_marked.to_numpy(zero_copy_only=False))
            table = table.set_column(j, name, cells.take(rows))
    return table


def _unconverted(values: Any) -> Any:
    """Return a list as an array, without turning its numbers into strings as numpy would."""
    if not isinstance(values, list | tuple):
        return values
    array = np.asarray(values)
    if array.dtype.kind != "U":
        return array
    objects = np.array(values, object)
    return array if all(isinstance(cell, str) for cell in objects.flat) else objects


def _column(y: Any, estimator: object) -> NDArray[Any]:
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")
    column: NDArray[Any] = column_or_1d(np.asarray(_unconverted(y)), warn=True)
    return column


def encode_labels(y: Any, estimator: object) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Return the classes and each row's index among them.

    The classes are sorted, or in order of appearance if they cannot be compared.
    """
    labels = _column(y, estimator)
    if labels.dtype.kind == "O":
        is_missing = [_is_missing(label) for label in labels]
    else:
        is_missing = labels != labels
    if np.any(is_missing):
        raise ValueError(
            f"y contains NaN or None, first at row {np.argmax(is_missing)}; leave out rows without "
            "a label."
        )
    if labels.dtype.kind in "fc":
        check_array(labels, ensure_2d=False, input_name="y")
        check_classification_targets(labels)
    try:
        return np.unique(labels, return_inverse=True)
    except TypeError:
        index = {label: i for i, label in enumerate(dict.fromkeys(labels))}
        return np.fromiter(index, object), np.array([index[label] for label in labels])


def _is_missing(label: Any) -> bool:
    # NaN and NaT differ from themselves, and pandas' NA compares as NA.
    return label is None or ((same := label == label) is not True and same is not np.True_)


def numeric_targets(y: Any, estimator: object) -> NDArray[np.float64]:
    targets: NDArray[np.float64] = check_array(
        _column(y, estimator), dtype=np.float64, ensure_2d=False, input_name="y"
    )
    return targets


def unused_name(name: str, table: pa.Table) -> str:
    """Return a name that no column has, even if letter case and spacing are ignored."""
    taken = " ".join(table.column_names).lower()
    while name in taken:
        name += "0"
    return name
