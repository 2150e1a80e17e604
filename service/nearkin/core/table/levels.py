"""A category's levels (distinct values). They compare as text, so 1, 1.0 and "1" are one level."""

import pyarrow as pa
import pyarrow.compute as pc

Level = str | None


def level_of(value: object) -> Level:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def count_levels(cells: pa.Array) -> dict[Level, int]:
    """Return how often each level occurs. Missing cells count as the level None."""
    tally = pc.value_counts(cells)
    counts: dict[Level, int] = {}
    for value, count in zip(tally.field(0).to_pylist(), tally.field(1).to_pylist(), strict=True):
        level = level_of(value)
        counts[level] = counts.get(level, 0) + count
    return counts
