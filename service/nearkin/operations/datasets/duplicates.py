"""The warning about rows that repeat earlier ones."""

from operator import attrgetter

import numpy as np

from nearkin.core.table.table import Table
from nearkin.core.warnings import MAX_LISTED_ROWS, ApiWarning, about_rows
from nearkin.errors import ShardUnavailableError, StoreUnavailableError, TooLargeError
from nearkin.operations.context import Context

# Each write to a dataset of shards would fetch and sort a hash for every row.
MAX_SHARDED_ROWS = 4_000_000


def duplicate_warnings(context: Context, table: Table) -> list[ApiWarning]:
    """This follows a write that has been made, and so must not fail."""
    if table.executor and table.n_rows > MAX_SHARDED_ROWS:
        return _unchecked(f"the dataset has shards and over {MAX_SHARDED_ROWS:,} rows")

    def find() -> list[ApiWarning]:
        context.require_for_each_row(table, 32, "Comparing")
        return _duplicates(table)

    try:
        return context.cache.get(table, "duplicates", find)
    except TooLargeError:
        return _unchecked("their hashes do not fit the memory budget")
    except (ShardUnavailableError, StoreUnavailableError):
        return _unchecked("a shard is missing")


def _unchecked(reason: str) -> list[ApiWarning]:
    return [
        ApiWarning("duplicates_unchecked", f"Repeated rows were not looked for, since {reason}.")
    ]


def _duplicates(table: Table) -> list[ApiWarning]:
    hashes = np.concatenate(table.map(attrgetter("hashes")))
    ordered = np.sort(hashes)
    count = int(np.count_nonzero(ordered[1:] == ordered[:-1]))
    if not count:
        return []
    # The rows to list are nearly always among the first, which are quicker to sort with places.
    for stop in (min(2**14, len(hashes)), len(hashes)):
        repeats = np.delete(np.arange(stop), np.unique(hashes[:stop], return_index=True)[1])
        if len(repeats) >= min(count, MAX_LISTED_ROWS):
            break
    message = (
        f"{count:,} {'rows repeat' if count > 1 else 'row repeats'} an earlier row's features and "
        "target; each is then its own neighbor under validation, which flatters the model if they "
        "are copies."
    )
    return [
        about_rows("duplicate_rows", message, table.row_metadata(repeats[:MAX_LISTED_ROWS]).rows)
    ]
