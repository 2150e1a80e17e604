"""The child process that runs vl-convert. It answers pickled requests until its input ends.

vl-convert holds the GIL while it draws, and aborts on some errors. Inside the server's process it
would stall or kill every other request. This file is run by its path and imports nothing from the
package, so that it starts quickly.
"""

import pickle
import sys
from contextlib import suppress

_PNG_SCALE = 2


def _render(kind: str, spec: str) -> bytes:
    import vl_convert

    if kind == "script":
        return vl_convert.javascript_bundle().encode()  # type: ignore[call-arg]
    svg = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
    return vl_convert.svg_to_png(svg, scale=_PNG_SCALE) if kind == "png" else svg.encode()


def _serve() -> None:
    with suppress(EOFError):
        while True:
            pickle.dump(_render(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
