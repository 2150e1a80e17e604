"""`create_app`: the one place where the parts are wired together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline

from nearkin.api.messages.problems import leave_errors_to_the_middleware
from nearkin.api.middleware import RequestMiddleware
from nearkin.api.routes import (
    cleaning,
    datasets,
    evaluation,
    explorer,
    health,
    history,
    inference,
    jobs,
    models,
    plots,
    prediction,
    scoring,
    upkeep,
)
from nearkin.api.spec import complete_spec
from nearkin.api.state.runner import Runner
from nearkin.settings import Settings


def create_app(settings: Settings | None = None, **overrides: Any) -> FastAPI:
    """Return the service as an ASGI app.

    Settings come from keywords, as in `create_app(store="memory")`, and else from NEARKIN_*
    variables.
    """
    settings = Settings(**(dict(settings) if settings else {}) | overrides)
    runner = Runner(settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        runner.start()
        sharing = asyncio.create_task(runner.prometheus.share_gauges())
        yield
        sharing.cancel()
        await asyncio.to_thread(runner.close)

    app = FastAPIOffline(
        title="nearkin",
        version=version("nearkin"),
        summary="Exact k-nearest-neighbor prediction and evaluation.",
        description="The examples work on a server that was started with `--samples`.",
        redoc_url=None,
        lifespan=lifespan,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        swagger_ui_parameters={"validatorUrl": None, "defaultModelsExpandDepth": 0},
    )
    app.state.runner = runner
    for module in (
        prediction,
        scoring,
        datasets,
        evaluation,
        cleaning,
        models,
        upkeep,
        plots,
        history,
        inference,
        jobs,
        health,
        explorer,
    ):
        app.router.routes += module.router.routes
    leave_errors_to_the_middleware(app)
    shortcuts = prediction.SHORTCUTS | models.SHORTCUTS
    app.add_middleware(RequestMiddleware, runner=runner, shortcuts=shortcuts)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["ETag", "Location", "Retry-After", "X-Request-ID"],
        )
    complete_spec(app)
    return app
