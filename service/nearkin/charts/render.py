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


class _Painter:
    """Sends one order at a time to `painter.py`, and starts it again if it has ended."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self.process: subprocess.Popen[bytes] | None = None

    def make(self, kind: str, spec: bytes = b"") -> bytes:
        with self._turn:
            if self.process is None or self.process.poll() is not None:
                self.stop()
                self.process = subprocess.Popen(
                    [sys.executable, "-P", Path(__file__).with_name("painter.py")],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    start_new_session=True,  # Ctrl-C is for the server, whose end ends this too.
                )
            orders, answers = self.process.stdin, self.process.stdout
            assert orders is not None and answers is not None
            try:
                pickle.dump((kind, spec.decode()), orders)
                orders.flush()
                made: bytes = pickle.load(answers)
            except (OSError, EOFError, pickle.UnpicklingError):
                self.stop()
                raise NotReadyError(
                    "The process that draws plots ended, and the server's log may say why; try "
                    "again, or use `format=vega-lite`."
                ) from None
            return made

    def stop(self) -> None:
        if self.process is not None:
            with suppress(OSError), self.process:
                self.process.kill()


painter = _Painter()
atexit.register(painter.stop)


def to_svg(spec: bytes) -> bytes:
    """Draw a spec, given as JSON, which may load nothing from anywhere."""
    return painter.make("svg", spec)


def to_png(spec: bytes) -> bytes:
    return painter.make("png", spec)


@cache
def script_bundle() -> bytes:
    """Return Vega, Vega-Lite and Vega-Embed as one script for a page."""
    return painter.make("script")
