"""The learned fits of requests that name no stored model.

A fit serves later versions of its dataset too, until enough rows have changed. The first that is
stored wins, so all servers answer a version with the same fit, before and after a restart.
"""

import sqlalchemy as sa

from nearkin.store import history
from nearkin.store.records import Dataset
from nearkin.store.tables import fits

# A fit serves until writes have added, changed or deleted this share of the rows that it had.
MAX_CHANGED_SHARE = 0.1
MAX_FITS = 16


def serving(connection: sa.Connection, dataset: Dataset, key: str) -> int | None:
    """Return the version whose fit serves `dataset`. `key` stands for what the fit must suit."""
    since, n_changed = dataset.changes
    query = sa.select(sa.func.max(fits.c.version)).filter_by(since=since, key=key)
    is_fresh = fits.c.version <= dataset.version, fits.c.last_change >= n_changed
    version: int | None = connection.scalar(query.where(*is_fresh))
    return version


def read(connection: sa.Connection, version: int, key: str) -> bytes | None:
    content: bytes | None = connection.scalar(
        sa.select(fits.c.content).filter_by(version=version, key=key)
    )
    return content


def offer(
    connection: sa.Connection,
    dataset: Dataset,
    key: str,
    content: bytes,
    n_rows: int,
    is_default: bool,
) -> None:
    """Store a fit of `n_rows` rows of `dataset`, unless that has one or has been erased.

    One that `is_default` has all the features. Other fits never push those out.
    """
    is_kept = history.count_rows(connection, dataset.name, dataset.version) == dataset.table.n_rows
    is_kept &= history.last_purge(connection, dataset.name) == dataset.purged
    if not is_kept or serving(connection, dataset, key) is not None:
        return
    older = sa.select(fits.c.version, fits.c.key).filter_by(
        dataset=dataset.name, is_default=is_default
    )
    for own in connection.execute(older.order_by(fits.c.version.desc()).offset(MAX_FITS - 1)).all():
        connection.execute(fits.delete().filter_by(version=own.version, key=own.key))
    since, n_changed = dataset.changes
    last_change = n_changed + int(MAX_CHANGED_SHARE * n_rows)
    names = {"dataset": dataset.name, "created": dataset.created, "version": dataset.version}
    row = {"key": key, "since": since, "last_change": last_change, "content": content}
    connection.execute(fits.insert().values(is_default=is_default, **names, **row))


def erase(connection: sa.Connection, dataset: str) -> None:
    connection.execute(fits.delete().filter_by(dataset=dataset))
