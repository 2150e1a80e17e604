"""Access control: bearer keys, and protection against requests from other sites' pages."""

import hmac
import ipaddress
import re
from collections.abc import Mapping
from functools import lru_cache

from nearkin.errors import ForbiddenError, UnauthorizedError, quote
from nearkin.settings import Settings

_PROBES = re.compile(r"(/v2)?/health/(live|ready)|/metrics")
_PAGES = re.compile(r"/(docs|openapi\.json|(static-offline-docs|explorer)/.*)?")
# Of the routes that take POST, only those under /datasets write.
_WRITES = re.compile(r"(PUT|DELETE|PATCH) /(?!jobs/).*|POST /datasets.*", re.DOTALL)


def needs_key(path: str) -> bool:
    return not (_PROBES.fullmatch(path) or _PAGES.fullmatch(path))


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_access(
    settings: Settings, method: str, path: str, headers: Mapping[bytes, bytes]
) -> None:
    """Raise if the request is not allowed. `headers` has lower-case names."""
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
        if needs_key(path):
            _check_key(settings, headers.get(b"authorization", b""), f"{method} {path}")
    elif not _is_own_name(host, settings.allowed_hosts) and not _PROBES.fullmatch(path):
        raise ForbiddenError(
            f"This server has no key, so it does not answer to the name {quote(host)}; set "
            "NEARKIN_API_KEY, or add the name to NEARKIN_ALLOWED_HOSTS."
        )


@lru_cache(64)
def _is_own_name(host: str, allowed: tuple[str, ...]) -> bool:
    """Guard against DNS rebinding, which needs a domain: addresses and dotless names are safe."""
    name = re.sub(r":\d*$", "", host)
    is_address = re.fullmatch(r"[\d.]+|\[[\da-f:.]+\]", name) is not None
    is_listed = "*" in allowed or name in map(str.lower, allowed)
    return is_address or is_listed or "." not in name or name.endswith(".localhost")


def _check_key(settings: Settings, authorization: bytes, request_line: str) -> None:
    scheme, _, sent = authorization.partition(b" ")
    is_full, is_reader = (
        key is not None and hmac.compare_digest(sent.strip(), key.get_secret_value().encode())
        for key in (settings.api_key, settings.read_key)
    )
    if scheme.lower() != b"bearer" or not (is_full or is_reader):
        came = "The key is wrong" if authorization else "No key came"
        raise UnauthorizedError(f"{came}; send the header `Authorization: Bearer <key>`.")
    if not is_full and _WRITES.fullmatch(request_line):
        raise ForbiddenError("The key is for reading only; send the full key to write.")
