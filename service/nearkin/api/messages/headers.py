"""Reading a request's headers."""

import re
from collections.abc import Iterable, Sequence

from fastapi import Request

from nearkin.errors import NotAcceptableError, quote

# These hold lists, which a client may spread over several lines.
_LISTS = (b"accept", b"content-encoding", b"if-match", b"if-none-match", b"prefer")
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')
_RESPOND_ASYNC = re.compile(r"(^|,)\s*respond-async\s*($|[,;=])", re.IGNORECASE)


def join_repeated(lines: Iterable[tuple[bytes, bytes]]) -> dict[bytes, bytes]:
    headers: dict[bytes, bytes] = {}
    for name, value in lines:
        is_more = name in headers and name in _LISTS
        headers[name] = headers[name] + b", " + value if is_more else value
    return headers


def header(request: Request, name: bytes) -> str:
    """Return a header's value, or "". The middleware has already put the headers in a dict."""
    value: bytes = request.scope["nearkin.headers"].get(name, b"")
    return value.decode("latin-1")


def media_type_of(request: Request) -> str:
    return header(request, b"content-type").partition(";")[0].strip().lower()


def is_json(request: Request) -> bool:
    media_type = media_type_of(request)
    return media_type == "application/json" or media_type.endswith("+json")


def wants_job(request: Request) -> bool:
    prefer = header(request, b"prefer")
    return bool(prefer and _RESPOND_ASYNC.search(_QUOTED.sub("", prefer)))


def choose_media_type(request: Request, offers: Sequence[str]) -> str:
    """Return the offer that `Accept` prefers, as RFC 9110 ranks them.

    Among offers of equal weight, the one named most exactly wins, and then the one named first.
    """
    accept = header(request, b"accept") or "*/*"
    ranges: dict[str, tuple[float, int]] = {}
    for place, entry in enumerate(_QUOTED.sub("", accept).lower().split(",")):
        weight = re.search(r";\s*q\s*=\s*(\d*\.?\d+)", entry)
        name = entry.partition(";")[0].strip()
        ranges.setdefault(name, (float(weight[1]) if weight else 1.0, place))

    def rank(offer: str) -> tuple[float, int, int]:
        for vagueness, name in enumerate((offer, offer.partition("/")[0] + "/*", "*/*")):
            if name in ranges:
                return ranges[name][0], -vagueness, -ranges[name][1]
        return 0.0, 0, 0

    if not rank(best := max(offers, key=rank))[0]:
        raise NotAcceptableError(f"`Accept` is {quote(accept)}; use one of {', '.join(offers)}.")
    return best
