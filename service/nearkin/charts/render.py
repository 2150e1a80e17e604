"""Turning Vega-Lite specs into images, in one child process that starts at first use."""

import atexit
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

from nearkin.errors import NotReadyError


class _Renderer:
    """Sends one request at a time to the child process, and restarts it if it has exited."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.process: subprocess.Popen[bytes] | None = None

    def render(self, kind: str, spec: bytes = b"") -> bytes:
        with self._lock:
            if self.process is None or self.process.poll() is not None:
                self.stop()
                self.process = subprocess.Popen(
                    [sys.executable, "-P", Path(__file__).with_name("render_process.py")],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    start_new_session=True,  # Ignore Ctrl-C. It exits when the server does.
                )
            requests, replies = self.process.stdin, self.process.stdout
            assert requests is not None and replies is not None
            try:
                pickle.dump((kind, spec.decode()), requests)
                requests.flush()
                content: bytes = pickle.load(replies)
            except (OSError, EOFError, pickle.UnpicklingError):
                self.stop()
                raise NotReadyError(
                    "The process that draws plots ended, and the server's log may say why; try "
                    "again, or use `format=vega-lite`."
                ) from None
            return content

    def stop(self) -> None:
        if self.process is not None:
            with suppress(OSError), self.process:
                self.process.kill()


renderer = _Renderer()
atexit.register(renderer.stop)


def to_svg(spec: bytes) -> bytes:
    """Render a JSON spec as SVG. The spec is not allowed to load any URL."""
    return renderer.render("svg", spec)


def to_png(spec: bytes) -> bytes:
    return renderer.render("png", spec)


@cache
def script_bundle() -> bytes:
    """Return Vega, Vega-Lite and Vega-Embed as one script for a page."""
    return renderer.render("script")
