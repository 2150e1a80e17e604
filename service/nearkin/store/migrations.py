"""Upgrading a store from each earlier format to the next."""

from collections.abc import Callable

import sqlalchemy as sa

from nearkin.store.tables import FORMAT, meta, models


def _keep_fits(connection: sa.Connection) -> None:
    column = sa.schema.CreateColumn(models.c.fit).compile(connection)
    connection.exec_driver_sql(f"ALTER TABLE {models.name} ADD COLUMN {column}")


# By the format that a step starts from.
_STEPS: dict[int, Callable[[sa.Connection], None]] = {1: _keep_fits}


def migrate(connection: sa.Connection, found: int) -> None:
    """Bring a store in format `found` up to date, within the caller's transaction."""
    for format in range(found, FORMAT):
        _STEPS[format](connection)
        connection.execute(meta.update().values(format=format + 1))
