"""Routes for a stored model's live performance, refits and promotions."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from nearkin.api.handling.computing import compute
from nearkin.api.handling.writes import run_write, write_json
from nearkin.api.messages.described import described, named_content
from nearkin.api.routes.datasets import Conditions, Forced, versioned
from nearkin.api.routes.models import ModelName
from nearkin.operations.context import Context
from nearkin.operations.upkeep.performance import performance
from nearkin.operations.upkeep.promote import promote
from nearkin.operations.upkeep.refit import refit_model
from nearkin.schemas.upkeep import Decided, Performance, PerformanceQuery, PromoteRequest

router = APIRouter(tags=["Models"])

_CANDIDATE = named_content(PromoteRequest, {"A candidate": {"model": "candidate"}})


@router.get("/models/{name}/performance", **described(Performance))
async def model_performance(
    request: Request, name: ModelName, query: Annotated[PerformanceQuery, Query()]
) -> Response:
    """Report how a model has done on each row that got its target since, and what has drifted."""
    return await compute(request, lambda c: performance(c, name, query.period), is_short=False)


@router.post("/models/{name}/refit", name="refit_model", **described(Decided))
async def refit_now(request: Request, name: ModelName, conditions: Conditions) -> Response:
    """Learn a challenger now, and make it a new revision if it is no worse on the latest rows."""
    return await run_write(
        request, lambda c: versioned(refit_model(c, name, conditions)), is_long=True
    )


@router.post("/models/{name}/promote", **described(Decided, _CANDIDATE))
async def promote_model(request: Request, name: ModelName, conditions: Forced) -> Response:
    """Put another stored model live under this name, as it is, unless it is clearly worse."""

    def write(context: Context, which: PromoteRequest) -> Response:
        return versioned(promote(context, name, which, conditions))

    return await write_json(request, PromoteRequest, write, is_long=True)
