"""A category's levels (distinct values). They compare as text, so 1, 1.0 and "1" are one level."""

import unicodedata
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

Level = str | None


def level_of(value: object) -> Level:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def folded(level: str) -> str:
    """Return what spellings share that differ in case, spacing, width or a period after a word."""
    text = " ".join(unicodedata.normalize("NFKC", level).casefold().split())
    return text[:-1] if text[-1:] == "." and text[-2:-1].isalpha() else text


def count_levels(cells: pa.Array, spelled: Callable[[Level], Level] = level_of) -> dict[Level, int]:
    """Return how often each level occurs. Missing cells count as the level None."""
    tally = pc.value_counts(cells)
    counts: dict[Level, int] = {}
    for value, count in zip(tally.field(0).to_pylist(), tally.field(1).to_pylist(), strict=True):
        level = spelled(level_of(value))
        counts[level] = counts.get(level, 0) + count
    return counts
