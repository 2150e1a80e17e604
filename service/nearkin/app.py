"""`create_app`: the one place where the parts are wired together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from threadpoolctl import threadpool_limits

from nearkin.api import datasets, evaluation, health, prediction
from nearkin.api.problems import answer_errors_as_problems
from nearkin.api.runner import Runner
from nearkin.api.spec import complete_spec
from nearkin.core.cache import Cache
from nearkin.settings import Settings
from nearkin.store.catalog import Catalog


def create_app(settings: Settings | None = None, **overrides: Any) -> FastAPI:
    """Return the service as an ASGI app.

    Settings come from keywords, as in `create_app(store="memory")`, and else from NEARKIN_*
    variables.
    """
    settings = Settings(**(dict(settings) if settings else {}) | overrides)
    cache = Cache(settings.memory_budget)
    runner = Runner(settings, Catalog(settings.store, cache), cache)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        # BLAS's own threads would compete with the kernels, and could change the rounding.
        with threadpool_limits(1, "blas"):
            runner.start()
            yield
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
    for module in (prediction, datasets, evaluation, health):
        app.router.routes += module.router.routes
    answer_errors_as_problems(app)
    complete_spec(app)
    return app
