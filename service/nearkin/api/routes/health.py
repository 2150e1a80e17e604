"""Routes for health probes and Prometheus metrics."""

import asyncio
from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest
from pydantic import BaseModel, Field

from nearkin.api.messages.replies import json_response
from nearkin.api.monitoring.performance import PerformanceMetrics
from nearkin.api.state.runner import runner_of
from nearkin.operations.caller import own_access

router = APIRouter(tags=["Operations"])


class Health(BaseModel):
    status: Literal["ok"] = Field(description="Always `ok`; a failure is a 503.")


@router.get("/health/live", response_model=Health)
async def live() -> Response:
    """Answer 200 while the process is running."""
    return json_response({"status": "ok"})


@router.get("/health/ready", response_model=Health)
async def ready(request: Request) -> Response:
    """Answer 200 once the stored data is loaded and the stored models can answer."""
    runner_of(request).require_ready()
    return json_response({"status": "ok"})


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """Give the metrics of this server, with all its workers, in the Prometheus format.

    If the server has keys, the series about stored models need a key that can read those models.
    """
    runner = runner_of(request)
    content = generate_latest(runner.prometheus)
    if not own_access().caller.only_predicts:
        content += await asyncio.to_thread(generate_latest, runner.drift)
        content += generate_latest(
            PerformanceMetrics(runner.catalog.state, runner.keeper.summaries)
        )
    # The library's CONTENT_TYPE_LATEST names a later format than `generate_latest` writes.
    return Response(content, media_type="text/plain; version=0.0.4; charset=utf-8")
