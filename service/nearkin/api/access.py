"""Access control: bearer keys, and protection against requests from other sites' pages."""

import hmac
import ipaddress
import re
from collections.abc import Mapping
from contextvars import ContextVar
from functools import lru_cache

from pydantic import SecretStr

from nearkin.errors import ForbiddenError, UnauthorizedError, quote
from nearkin.operations.context import Caller
from nearkin.settings import Settings

_PROBES = re.compile(r"(/v2)?/health/(live|ready)|/metrics")
_PAGES = re.compile(r"/(docs|openapi\.json|(static-offline-docs|explorer)/.*)?")
# Of the routes that take POST, only those under /datasets and a model's /restore write.
_WRITES = re.compile(
    r"(PUT|DELETE|PATCH) /(?!jobs/).*|POST /(datasets.*|models/.+/restore)", re.DOTALL
)

_ANYONE, _VISITOR = Caller(), Caller(may_write=False)
_API_KEY, _READ_KEY = Caller("api_key"), Caller("read_key", may_write=False)

current_caller: ContextVar[Caller] = ContextVar("caller", default=_VISITOR)


def needs_key(path: str) -> bool:
    return not (_PROBES.fullmatch(path) or _PAGES.fullmatch(path))


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_access(
    settings: Settings, method: str, path: str, headers: Mapping[bytes, bytes]
) -> Caller:
    """Return who sent the request, or raise to refuse it. `headers` has lower-case names."""
    host = headers.get(b"host", b"").decode("latin-1").lower()
    if b"origin" in headers and headers.get(b"sec-fetch-site") != b"same-origin":
        origin = headers[b"origin"].decode("latin-1")
        is_allowed = origin in settings.cors_origins or "*" in settings.cors_origins
        if origin.lower().partition("://")[2] != host and not is_allowed:
            raise ForbiddenError(
                f"A page of {quote(origin)} may not call this server; add it to "
                "NEARKIN_CORS_ORIGINS if it should."
            )
    if settings.api_key is not None:
        if not needs_key(path):
            return _VISITOR
        return _check_key(settings, headers.get(b"authorization", b""), f"{method} {path}")
    if not _is_own_name(host, settings.allowed_hosts) and not _PROBES.fullmatch(path):
        raise ForbiddenError(
            f"This server has no key, so it does not answer to the name {quote(host)}; set "
            "NEARKIN_API_KEY, or add the name to NEARKIN_ALLOWED_HOSTS."
        )
    return _ANYONE


@lru_cache(64)
def _is_own_name(host: str, allowed: tuple[str, ...]) -> bool:
    """Guard against DNS rebinding, which needs a domain: addresses and dotless names are safe."""
    name = re.sub(r":\d*$", "", host)
    is_address = re.fullmatch(r"[\d.]+|\[[\da-f:.]+\]", name) is not None
    is_listed = "*" in allowed or name in map(str.lower, allowed)
    return is_address or is_listed or "." not in name or name.endswith(".localhost")


def _is_key(key: SecretStr | None, authorization: bytes) -> bool:
    scheme, _, sent = authorization.partition(b" ")
    if key is None or scheme.lower() != b"bearer":
        return False
    return hmac.compare_digest(sent.strip(), key.get_secret_value().encode())


def _check_key(settings: Settings, authorization: bytes, request_line: str) -> Caller:
    is_full = _is_key(settings.api_key, authorization)
    if not (is_full or _is_key(settings.read_key, authorization)):
        came = "The key is wrong" if authorization else "No key came"
        raise UnauthorizedError(f"{came}; send the header `Authorization: Bearer <key>`.")
    if not is_full and _WRITES.fullmatch(request_line):
        raise ForbiddenError("The key is for reading only; send the full key to write.")
    return _API_KEY if is_full else _READ_KEY
