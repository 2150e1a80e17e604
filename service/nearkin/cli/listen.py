"""Run the HTTP server, in this process or in several workers."""

import logging
import multiprocessing
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import uvicorn
from fastapi import FastAPI

from nearkin.settings import Settings

# Parsing a large body holds the GIL, and must not be mistaken for a hung process.
_HANG_SECONDS = 300
_CHECK_SECONDS = 0.5
_CANNOT_START = 3  # The exit code that uvicorn gives a single process.

_log = logging.getLogger("nearkin")


def listen(app: FastAPI, settings: Settings) -> None:
    uvicorn.run(app, **_options(settings))


def listen_in_workers(factory: Callable[[], FastAPI], settings: Settings) -> None:
    """Serve an app from `factory` in each worker, and replace any worker that dies or hangs.

    uvicorn's supervisor does not notice a worker that dies during its health check. It would wait
    for all of `_HANG_SECONDS`, and meanwhile replace no worker and obey no signal.
    """
    listener, signals = _bind(settings), list[int]()
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda number, _: signals.append(number))
    spawn = multiprocessing.get_context("spawn")

    def start() -> tuple[Any, Any]:
        heartbeat = spawn.RawValue("d", time.monotonic())
        process = spawn.Process(
            target=_work, args=(factory, _options(settings), listener, heartbeat)
        )
        process.start()
        return process, heartbeat

    workers = [start() for _ in range(settings.workers)]
    while not signals:
        for i, (process, heartbeat) in enumerate(workers):
            if not process.is_alive() or time.monotonic() > heartbeat.value + _HANG_SECONDS:
                _log.error("replacing the worker %d, which died or hung", process.pid)
                process.kill()
                process.join()
                workers[i] = start()
        time.sleep(_CHECK_SECONDS)
    for process, _ in workers:
        process.terminate()
    for process, _ in workers:
        process.join()


def _bind(settings: Settings) -> socket.socket:
    address, is_ipv6 = (settings.host, settings.port), ":" in settings.host
    family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
    try:
        listener = socket.create_server(address, family=family, dualstack_ipv6=is_ipv6)
    except OSError as error:
        _log.error("%s", error)
        raise SystemExit(_CANNOT_START) from None
    _log.info("listening on %s, port %d", *listener.getsockname()[:2])
    return listener


def _work(
    factory: Callable[[], FastAPI], options: dict[str, Any], listener: socket.socket, heartbeat: Any
) -> None:
    def beat() -> None:
        while (parent := multiprocessing.parent_process()) and parent.is_alive():
            heartbeat.value = time.monotonic()
            time.sleep(_CHECK_SECONDS)
        signal.raise_signal(signal.SIGTERM)  # Or this worker would hold the port for ever.

    threading.Thread(target=beat, daemon=True).start()
    with suppress(KeyboardInterrupt):  # uvicorn raises it again once it has stopped.
        uvicorn.Server(uvicorn.Config(factory, factory=True, **options)).run([listener])


def _options(settings: Settings) -> dict[str, Any]:
    return {
        "host": settings.host,
        "port": settings.port,
        "workers": settings.workers,
        "timeout_keep_alive": settings.keep_alive_seconds,
        "timeout_graceful_shutdown": settings.shutdown_seconds,
        "log_config": None,
        "access_log": False,
        "server_header": False,
        "proxy_headers": False,
        "ws": "none",
    }
