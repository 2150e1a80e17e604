"""Naming the column that makes a table too large."""

from collections import Counter
from collections.abc import Mapping

from nearkin.core.table.table import Table
from nearkin.errors import quote


def blame_column(sizes: Mapping[str, int]) -> str | None:
    """Return advice that names the largest column, or None if no column stands out."""
    name, total = max(sizes, key=sizes.__getitem__, default=""), sum(sizes.values())
    if not total or sizes[name] < min(0.6, 3 / len(sizes)) * total:
        return None
    return f"leave out the column {quote(name)}, which takes {sizes[name] / total:.0%} of that"


def column_sizes(table: Table) -> Counter[str]:
    """Return the bytes of each column in the segments that this process holds."""
    sizes: Counter[str] = Counter()
    for segment in () if table.executor else table.local:
        spans = table.schema.spans.items()
        sizes.update({name: segment.block.numbers[:, span].nbytes for name, span in spans})
        sizes.update({name: cells.nbytes for name, cells in segment.block.others.items()})
    return sizes
