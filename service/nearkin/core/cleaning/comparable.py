"""Reading a column of any type as numbers or texts, so that duplicates can be compared in it."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Ints
from nearkin.core.ingest.cells import STRING, one_array
from nearkin.core.ingest.identifiers import names_key
from nearkin.core.ingest.ignored import as_text
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table

_CODE = r"^[^\s@]*\d[^\s@]*$"


def comparable_cells(tables: Sequence[Table], name: str) -> pa.Array:
    """Return the cells of all the tables. They are float64 if they are so in each, or strings."""
    parts = [pa.chunked_array(table.map(_cells, name)) for table in tables]
    if all(part.type == pa.float64() for part in parts):
        return pa.concat_arrays([one_array(part) for part in parts])
    return pa.concat_arrays([as_text(part) for part in parts])


def _cells(segment: Segment, name: str) -> pa.Array:
    column = segment.schema.by_name[name].plain
    if column.type == "vector":  # Four words that are equal only for equal vectors.
        words = [f"{own:019_x}".replace("_", " ") for own in segment.hash_columns([name]).tolist()]
        is_gap = np.isnan(segment.block.numbers[:, segment.schema.spans[name]]).all(axis=1)
        return pa.array(words, STRING, mask=is_gap)
    if column.type == "date":  # One word, however the date was spelled.
        seconds = pa.array(np.round(86_400 * segment.days(name)), from_pandas=True)
        times = pc.strftime(seconds.cast(pa.int64()).cast(pa.timestamp("s")), "%Y%m%dT%H%M%S")
        return pc.replace_substring(times, "T000000", "")
    return segment.unmarked(name)


def is_serial(tables: Sequence[Table], name: str, cells: pa.Array, codes: Ints) -> bool:
    """Return whether a column only labels the entries, so that even duplicates differ in it."""
    kinds = {table.schema.by_name[name].type for table in tables}
    if "id" in kinds or all(map(_counts_rows, _split(tables, cells))):
        return True
    if cells.null_count or len(np.unique(codes)) < len(codes) or "vector" in kinds:
        return False
    if names_key(name) or "date" in kinds:
        return True
    return cells.type == STRING and bool(pc.all(pc.match_substring_regex(cells, _CODE)).as_py())


def _split(tables: Sequence[Table], cells: pa.Array) -> list[pa.Array]:
    return [cells[: tables[0].n_rows], cells[len(cells) - tables[-1].n_rows :]]


def _counts_rows(cells: pa.Array) -> bool:
    if cells.type == STRING or len(cells) < 3:
        return False
    steps = np.diff(np.sort(cells.to_numpy(zero_copy_only=False)))
    return bool((steps >= 1).all() and (steps % 1 == 0).all() and steps.mean() < 2)
