"""The keys that a server accepts: the two in its settings, and the named ones in its keys file."""

import hmac
import logging

from nearkin.errors import InvalidInputError, NotReadyError
from nearkin.operations.caller import Caller
from nearkin.settings import Settings
from nearkin.store.keys import NamedKey, hash_key, name_in, parse_keys, read_content

API_KEY, READ_KEY = Caller("api_key"), Caller("read_key", may_write=False)

_log = logging.getLogger("nearkin")


class KeyRing:
    """While the file is missing or broken, no named key works, since any may have been revoked."""

    def __init__(self, settings: Settings) -> None:
        self._path = settings.keys_file
        fixed = (settings.api_key, API_KEY), (settings.read_key, READ_KEY)
        self._fixed = [(key.get_secret_value().encode(), who) for key, who in fixed if key]
        self._named: dict[str, tuple[str, Caller]] | None = {}
        self._content: bytes | None = None
        self._fault: str | None = None
        self.are_required = bool(self._fixed or self._path)
        self.reload()

    def reload(self) -> None:
        if self._path is None:
            return
        try:
            # Compare the content, because a file can change twice within one tick of its time.
            if (content := read_content(self._path)) != self._content:
                keys = parse_keys(content, self._path)
                self._named = {name: (key.sha256, _caller(key)) for name, key in keys.items()}
                self._content, self._fault = content, None
                _log.info("loaded %d named keys", len(keys))
        except InvalidInputError as error:
            self._named = self._content = None
            if str(error) != self._fault:
                _log.error("%s Until then, no named key works.", error)
            self._fault = str(error)

    def find(self, key: bytes) -> Caller | None:
        """Return whose key this is. Raise if only the broken file could tell."""
        for known, caller in self._fixed:
            if hmac.compare_digest(key, known):
                return caller
        if (named := self._named) is None:
            raise NotReadyError("The server cannot read its keys file; its log has the cause.")
        digest, owner = named.get(name_in(key), (64 * "-", None))
        return owner if hmac.compare_digest(hash_key(key), digest) else None


def _caller(key: NamedKey) -> Caller:
    patterns = None if key.patterns is None else tuple(key.patterns)
    identity = key.model_dump_json()
    return Caller(key.name, key.scope == "write", key.scope == "predict", patterns, identity)
