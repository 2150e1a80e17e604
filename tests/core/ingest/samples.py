"""Short ways to build cells."""

import pyarrow as pa

from nearkin.core.ingest import Cells, RawColumn, cells_from_records


def spelled(**columns):
    """Return cells as a CSV file gives them."""
    return Cells(
        tuple(
            RawColumn(name, pa.array([cell or None for cell in cells], pa.string()), "spelled")
            for name, cells in columns.items()
        )
    )


def typed(**columns):
    """Return cells as JSON gives them."""
    rows = zip(*columns.values(), strict=True)
    return cells_from_records([dict(zip(columns, row, strict=True)) for row in rows])
