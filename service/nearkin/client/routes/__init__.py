"""A coroutine for each route. `AsyncClient` inherits them, and `Client` runs them to their end."""

from .cleaning import CleaningRoutes
from .datasets import DatasetRoutes
from .evaluation import EvaluationRoutes
from .models import ModelRoutes
from .prediction import PredictionRoutes
from .server import ServerRoutes


class Routes(
    DatasetRoutes, ModelRoutes, PredictionRoutes, EvaluationRoutes, CleaningRoutes, ServerRoutes
):
    pass
