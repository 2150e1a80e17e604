"""Run the HTTP server, in this process or in several workers."""

from typing import Any

import uvicorn
from fastapi import FastAPI
from uvicorn.supervisors import Multiprocess

from nearkin.settings import Settings

# Parsing a large body holds the GIL, and uvicorn must not mistake that for a hung process.
_HANG_SECONDS = 300


class _Supervisor(Multiprocess):
    """Also notices a worker that dies while a health check waits for its reply.

    uvicorn keeps a copy of the worker's end of the pipe, so the check would see no end of file
    and wait for all of `_HANG_SECONDS`. Meanwhile it would replace no worker and obey no signal.
    """

    def keep_subprocess_alive(self) -> None:
        for worker in self.processes:
            worker.child_conn.close()
        super().keep_subprocess_alive()


def listen(app: FastAPI, settings: Settings) -> None:
    uvicorn.run(app, **_options(settings))


def listen_in_workers(factory: str, settings: Settings) -> None:
    """Serve in each worker the app that `factory`, a `module:function` name, returns."""
    config = uvicorn.Config(
        factory, factory=True, timeout_worker_healthcheck=_HANG_SECONDS, **_options(settings)
    )
    _Supervisor(config, sockets=[config.bind_socket()]).run()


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
