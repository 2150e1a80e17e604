"""Named keys for tests."""

from nearkin import create_app
from nearkin.store.keys import editing, new_key
from tests.checked_client import CheckedClient


def bearer(key):
    return {"authorization": f"Bearer {key}"}


ROOT = bearer("root")


def add_key(file, name, scope, *patterns):
    """Add or replace a key, and return the header that sends it."""
    key, entry = new_key(name, scope, list(patterns) or None)
    with editing(file) as keys:
        keys[name] = entry
    return bearer(key)


class KeyedClient(CheckedClient):
    """A client of an app with a keys file. It sends `api_key` unless a request has another."""

    def __init__(self, file, **settings):
        super().__init__(create_app(api_key="root", keys_file=file, **settings))
        self.headers.update(ROOT)
        self._file = file

    def key(self, scope, *patterns, name=None):
        header = add_key(self._file, name or scope, scope, *patterns)
        self.app.state.runner.keys.reload()
        return header
