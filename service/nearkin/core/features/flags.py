"""Which cells of each query are missing, or unlike any in the training rows."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from nearkin.core.arrays import Bools, Floats
from nearkin.core.features.checks import QueryCheck
from nearkin.core.features.encoding import Encoding
from nearkin.core.table.block import Block
from nearkin.core.table.dates import days

# The names of a query's columns, by what is the matter with their cells.
Flags = dict[str, list[str]]


def flag_cells(encoding: Encoding, check: QueryCheck, block: Block, points: Floats) -> list[Flags]:
    found: list[Flags] = [{} for _ in points]
    for flag, name, is_hit in _tests(encoding, check, block, points):
        for row in np.flatnonzero(is_hit):
            found[row].setdefault(flag, []).append(name)
    return found


def _tests(
    encoding: Encoding, check: QueryCheck, block: Block, points: Floats
) -> Iterator[tuple[str, str, Bools]]:
    for name in filter(encoding.schema.by_name.__contains__, encoding.spans):  # Not the score.
        if (column := encoding.schema.by_name[name]).type == "date":
            yield "missing", name, np.isnan(days(block.others[name], column.day_order))
        elif (span := encoding.schema.spans.get(name)) is not None:
            cells, (low, high) = block.numbers[:, span], check.limits[:, span]
            yield "missing", name, np.any(np.isnan(cells), axis=1)
            yield "out_of_range", name, np.any((cells < low) | (cells > high), axis=1)
        else:
            is_null = block.others[name].is_null().to_numpy(zero_copy_only=False)
            yield "missing", name, is_null
            if encoder := encoding.categories.get(name):
                yield (
                    "unseen",
                    name,
                    (points[:, encoding.spans[name].stop - 1] == encoder.unseen) & ~is_null,
                )


def in_words(flags: Flags) -> str:
    return "; ".join(f"{flag}: {', '.join(names)}" for flag, names in flags.items())


def count_rows(flags: list[Flags]) -> Counter[str]:
    return Counter(flag for own in flags for flag in own)
