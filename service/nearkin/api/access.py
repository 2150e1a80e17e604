"""Access control: bearer keys, and protection against requests from other sites' pages."""

import re
from collections.abc import Mapping
from functools import lru_cache

from nearkin.api.state.keys import KeyRing
from nearkin.errors import ForbiddenError, NotReadyError, UnauthorizedError, quote
from nearkin.operations.caller import Access, Caller
from nearkin.schemas.base import NAME_PATTERN
from nearkin.settings import Settings
from nearkin.store.records import State

_PROBES = re.compile(r"(/v2)?/health/(live|ready)|/metrics")
_PAGES = re.compile(r"/(docs|openapi\.json|(static-offline-docs|explorer)/.*)?")
_V2_MODEL = r"/v2/models/[^/]+(/versions/[^/]+)?"
_PREDICTS = re.compile(
    rf"POST (/predict|/models/[^/]+/predict|{_V2_MODEL}/infer)"
    rf"|(GET|HEAD) (/v2|{_V2_MODEL}(/ready)?|/jobs/[^/]+(/result)?)|DELETE /jobs/[^/]+"
)
# Every route that writes is under /datasets or /models.
_READS = re.compile(
    r"(GET|HEAD|OPTIONS) .*|POST /(?!datasets|models).*|POST /models/[^/]+/predict|DELETE /jobs/.*",
    re.DOTALL,
)
_NAMED = re.compile(r"(?:/v2)?/(dataset|model)s/([^/]+)")
_NAME = re.compile(NAME_PATTERN)

VISITOR = Caller(may_write=False, patterns=())
_ANYONE = Caller()


def needs_key(path: str) -> bool:
    return not (_PROBES.fullmatch(path) or _PAGES.fullmatch(path))


def identify(
    settings: Settings, keys: KeyRing, path: str, headers: Mapping[bytes, bytes]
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
    if keys.are_required:
        try:
            return _owner(keys, headers.get(b"authorization", b""))
        except (UnauthorizedError, NotReadyError):
            if needs_key(path):
                raise
            return VISITOR
    if _is_own_name(host, settings.allowed_hosts):
        return _ANYONE
    if _PROBES.fullmatch(path):
        return VISITOR
    raise ForbiddenError(
        f"This server has no key, so it does not answer to the name {quote(host)}; set "
        "NEARKIN_API_KEY, or add the name to NEARKIN_ALLOWED_HOSTS."
    )


def check_route(access: Access, state: State, method: str, path: str) -> None:
    """Refuse a name in the path or a route that is not for the caller, before the body is read."""
    if (named := _NAMED.match(path)) and _NAME.fullmatch(name := named[2]):
        access.reach(named[1], name, state.models.get(name) if named[1] == "model" else None)
    caller = access.caller
    allowed = _PREDICTS if caller.only_predicts else _READS
    if caller.may_write or allowed.fullmatch(f"{method} {path}") or not needs_key(path):
        return
    if caller.only_predicts:
        raise ForbiddenError(
            "The key is for predicting only; call a stored model with POST /models/{name}/predict."
        )
    raise ForbiddenError("The key is for reading only; send a key that can write.")


@lru_cache(64)
def _is_own_name(host: str, allowed: tuple[str, ...]) -> bool:
    """Guard against DNS rebinding, which needs a domain: addresses and dotless names are safe."""
    name = re.sub(r":\d*$", "", host)
    is_address = re.fullmatch(r"[\d.]+|\[[\da-f:.]+\]", name) is not None
    is_listed = "*" in allowed or name in map(str.lower, allowed)
    return is_address or is_listed or "." not in name or name.endswith(".localhost")


def _owner(keys: KeyRing, authorization: bytes) -> Caller:
    scheme, _, sent = authorization.partition(b" ")
    if scheme.lower() == b"bearer" and (caller := keys.find(sent.strip())):
        return caller
    came = "The key is wrong" if authorization else "No key came"
    raise UnauthorizedError(f"{came}; send the header `Authorization: Bearer <key>`.")
