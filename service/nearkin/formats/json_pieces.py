"""Parsing a large JSON document a piece at a time.

A parser holds the GIL for a whole call, so one call for a large body would stop every other
request. Here a kernel finds where arrays and objects can be cut, and the parser gets short runs.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.core.jit import kernel

Loads = Callable[[bytes], Any]
Codes = NDArray[np.uint8]

PIECE_BYTES = 2**18
# Each level of large values is scanned once more.
_MAX_DEPTH = 8
_CLOSERS = {b"[": b"]", b"{": b"}"}
_QUOTE, _BACKSLASH, _COMMA, _COLON = b'"\\,:'
_OPENING, _CLOSING, _SPACES = tuple(b"[{"), tuple(b"]}"), tuple(b" \t\r\n")


@kernel
def _skip_spaces(codes: Codes, at: int) -> int:
    while at < len(codes) and codes[at] in _SPACES:
        at += 1
    return at


@kernel
def _next_run(codes: Codes, start: int, size: int) -> tuple[int, int, int]:
    """Scan a container's items from `start` to its end, or to its first comma after `size` bytes.

    Returns where the last item starts, where its colon is (or −1), and where the scan stopped.
    """
    at, item, colon, depth, in_string = start, start, -1, 0, False
    while at < len(codes):
        code = codes[at]
        if in_string:
            in_string = code != _QUOTE
            at += code == _BACKSLASH
        elif code == _QUOTE:
            in_string = True
        elif code in _OPENING:
            depth += 1
        elif code in _CLOSING:
            if depth == 0:
                break
            depth -= 1
        elif depth == 0 and code == _COMMA:
            if at - start >= size:
                break
            item, colon = at + 1, -1
        elif depth == 0 and code == _COLON and colon < 0:
            colon = at
        at += 1
    return item, colon, min(at, len(codes))


def load_in_pieces(data: memoryview, loads: Loads, size: int = PIECE_BYTES) -> Any:
    """Return `loads(data)`, calling it on about `size` bytes at a time, or raise `ValueError`."""
    try:
        return _value(np.frombuffer(data.toreadonly(), np.uint8), loads, size, 0)
    except ValueError as error:
        # The parser's line and column count from the start of a piece.
        error.args = (re.sub(r"(:| at) line \d+ column \d+.*", "", str(error)),)
        raise


def _value(codes: Codes, loads: Loads, size: int, depth: int) -> Any:
    first = _skip_spaces(codes, 0)
    opener = codes[first : first + 1].tobytes()
    if len(codes) <= size or opener not in _CLOSERS:
        return loads(codes.tobytes())
    if depth > _MAX_DEPTH:
        raise ValueError("it is nested too deeply")
    closer, whole = _CLOSERS[opener], loads(opener + _CLOSERS[opener])
    add = whole.extend if opener == b"[" else whole.update

    def add_run(start: int, stop: int) -> None:
        if not (items := loads(opener + codes[start:stop].tobytes() + closer)):
            raise ValueError("a value is missing beside a comma")
        add(items)

    stop = _skip_spaces(codes, first + 1)
    if codes[stop : stop + 1].tobytes() != closer:
        stop = first
    while stop == first or codes[stop : stop + 1].tobytes() == b",":
        start = stop + 1
        item, colon, stop = _next_run(codes, start, size)
        if stop - item <= size:
            add_run(start, stop)
            continue
        if item > start:
            add_run(start, item - 1)
        if opener == b"[":
            add([_value(codes[item:stop], loads, size, depth + 1)])
        else:
            (key,) = loads(b"{" + codes[item : max(colon, item)].tobytes() + b":0}")
            add({key: _value(codes[colon + 1 : stop], loads, size, depth + 1)})
    if codes[stop : stop + 1].tobytes() != closer or _skip_spaces(codes, stop + 1) < len(codes):
        raise ValueError(f"a {opener.decode()} is not closed, or more follows its end")
    return whole


def compile_kernels() -> None:
    load_in_pieces(memoryview(b"[0]"), lambda piece: [0], 1)
