"""Routes that judge a model."""

from fastapi import APIRouter

router = APIRouter(tags=["Evaluation"])
