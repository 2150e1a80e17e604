"""Letting one server at a time do a piece of background work, until it is done or dies.

A lease only saves effort. Every such write checks for itself that nobody else has made it.
"""

import secrets
import time

from nearkin.store.database import Database
from nearkin.store.engines import Lock
from nearkin.store.owners import Owners
from nearkin.store.tables import leases


class Leases:
    def __init__(self, database: Database) -> None:
        self._database, self._owners = database, Owners(database)
        self._token, self._held = secrets.token_hex(16), set[str]()

    def take(self, name: str) -> bool:
        """Return whether this server now holds the lease."""
        if name in self._held:
            return True
        with self._database.transaction() as connection:
            row = connection.execute(leases.select().filter_by(id=name)).one_or_none()
        if row and row.token != self._token and not self._owners.is_lost(row):
            return False
        with self._database.transaction(Lock.JOBS) as connection:
            if connection.execute(leases.select().filter_by(id=name)).one_or_none() != row:
                return False
            connection.execute(leases.delete().filter_by(id=name))
            fields = {"owner": self._owners.own, "token": self._token, "seen": time.time()}
            connection.execute(leases.insert().values(id=name, **fields))
        self._held.add(name)
        return True

    def release(self, name: str) -> None:
        if name in self._held:
            with self._database.transaction(Lock.JOBS) as connection:
                connection.execute(leases.delete().filter_by(id=name, token=self._token))
            self._held.discard(name)

    def release_all(self) -> None:
        for name in self._held.copy():
            self.release(name)

    def renew(self) -> None:
        """Show that this server is alive, and forget the leases that another has taken over."""
        for name in self._held.copy():
            with self._database.transaction(Lock.JOBS) as connection:
                own = leases.update().filter_by(id=name, token=self._token)
                if not connection.execute(own.values(seen=time.time())).rowcount:
                    self._held.discard(name)
