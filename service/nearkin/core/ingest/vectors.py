"""Reading cells as vectors, which are lists of numbers of equal length."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from operator import add

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.ingest import spelling
from nearkin.core.ingest.cells import RawColumn, first_present, first_true, is_list, is_number
from nearkin.core.ingest.numeric import MOSTLY, read_numbers

_STARTS_AS_VECTOR = r"^\s*\[\s*([-+.\d][-+.\deE]*|null|nan|NaN)(\s*,|\s*\]|\s+[-+.\d])"
_WRAPPERS = (
    (r"(?:np|numpy)\.(?:float|u?int)\d+\(([^()]*)\)", r"\1"),
    (r"^(?:array|tensor)\((\[[^()]*\])(?:,\s*dtype=[\w.]+)?\)$", r"\1"),
    (r"^\{([^{}]*)\}$", r"[\1]"),
    (r"^\[\s*(\[[^\[\]]*\])\s*\]$", r"\1"),
)
_SAMPLE_ROWS = 200


def holds_vectors(raw: RawColumn) -> bool:
    """Return whether the cells are lists of numbers, or nearly all are text such as "[1, 2]"."""
    dtype = raw.values.type
    if is_list(dtype):
        return is_number(dtype.value_type) and bool(
            pc.max(pc.list_value_length(raw.values)).as_py()
        )
    if raw.origin != "spelled":
        return False
    sample = _plain(
        spelling.present(raw.values.slice(first_present(raw.values), _SAMPLE_ROWS), raw.missing)
    )
    starts = pc.match_substring_regex(sample, _STARTS_AS_VECTOR)
    share = pc.mean(pc.and_(starts, pc.ends_with(sample, "]"))).as_py()
    return bool((share or 0) > MOSTLY)


def read_vectors(raw: RawColumn, width: int | None = None) -> tuple[pa.ChunkedArray, int]:
    """Return the cells as lists of finite numbers, and their length.

    Without `width`, every vector must have the most common length. Null stands for a missing
    vector or coordinate.
    """
    advice = "" if width else ", or list the column under `ignore`"
    if raw.is_empty:
        return pa.nulls(len(raw.values), pa.large_list(pa.float64())), width or 1
    if raw.origin != "spelled" and not is_list(raw.values.type):
        odd = first_present(raw.values) if raw.origin == "typed" else raw.odd_row
        raise raw.refuse(odd, "which is no list of numbers; send one, or null")
    parts = [_with_numbers(part, advice) for part in _chunks(raw)]
    if len({part.type for part in parts}) > 1:
        parts = [part.cast(pa.large_list(pa.float64()), safe=False) for part in parts]
    vectors = pa.chunked_array(parts)
    lengths = pc.list_value_length(vectors)
    width = width or int(pc.mode(lengths.filter(pc.greater(lengths, 0)))[0]["mode"].as_py())
    if (row := first_true(pc.not_equal(lengths, width))) is not None:
        reason = f"a list of {lengths[row]} where {width} numbers are expected"
        raise raw.refuse(row, f"{reason}; give all vectors one length{advice}")
    return vectors, width


def _plain(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Rewrite vectors as PostgreSQL, numpy and PyTorch print them in the form [1, 2]."""
    if not pc.any(pc.match_substring_regex(text, r"^([^\[]|\[\s*[\[n])")).as_py():
        return text
    for pattern, plain in _WRAPPERS:
        text = pc.replace_substring_regex(text, pattern, plain)
    return text


def _chunks(raw: RawColumn) -> Iterator[RawColumn]:
    """Yield the column in chunks, which limits the memory that splitting the text takes."""
    start = 0
    for chunk in getattr(raw.values, "chunks", [raw.values]):
        yield raw.derive(chunk, partial(add, start))
        start += len(chunk)


def _split(raw: RawColumn, advice: str) -> pa.ChunkedArray:
    """Split `[1, 2]`, or `[1 2]` as numpy prints it, into lists of strings."""
    text = _plain(spelling.present(raw.values, raw.missing))
    bracketed = pc.and_(pc.starts_with(text, "["), pc.ends_with(text, "]"))
    if (row := first_true(pc.invert(bracketed))) is not None:
        raise raw.refuse(row, f"which is no list of numbers; write it as [1, 2]{advice}")
    inner = pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(text, 1, -1))
    if pc.any(pc.match_substring(inner, ",")).as_py():
        return pc.split_pattern(pc.replace_substring(inner, ", ", ","), ",")
    return pc.ascii_split_whitespace(inner)


def _with_numbers(raw: RawColumn, advice: str) -> pa.Array:
    lists = _split(raw, advice) if raw.origin == "spelled" else raw.values
    flat = raw.derive(lists.flatten(), lambda i: pc.list_parent_indices(lists)[i].as_py())
    numbers = read_numbers(replace(flat, decimal=".", markers=None), advice)
    lengths = pc.fill_null(pc.list_value_length(lists), 0).cast(pa.int64())
    offsets = pa.concat_arrays([pa.array([0]), pc.cumulative_sum(lengths)])
    return pa.LargeListArray.from_arrays(offsets, numbers, mask=pc.is_null(lists))
