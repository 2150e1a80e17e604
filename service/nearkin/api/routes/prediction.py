"""Routes for predictions, neighbors and distances."""

from fastapi import APIRouter

from nearkin.api.handling.computing import add_computing_route
from nearkin.operations.prediction.distances import distances
from nearkin.operations.prediction.predict import predict, predict_body
from nearkin.operations.prediction.search import find_neighbors
from nearkin.schemas.distances import DistancesRequest, DistancesResponse
from nearkin.schemas.neighbors import NeighborsRequest, NeighborsResponse
from nearkin.schemas.predict import PredictRequest, PredictResponse

router = APIRouter(tags=["Prediction"])

_FLOWER = {"sepal_length": 6.1, "sepal_width": 2.8, "petal_length": 4.9, "petal_width": 1.6}

_predict = add_computing_route(
    router,
    "/predict",
    predict,
    PredictRequest,
    PredictResponse,
    {
        "A class and its neighbors": {
            "dataset": "iris",
            "rows": [_FLOWER],
            "include": ["probabilities", "neighbors"],
        },
        "A threshold, under a matrix": {
            "dataset": "two_gaussians",
            "k": 25,
            "metric": {"type": "mahalanobis", "A": [[2, 1], [1, 2]]},
            "threshold": 0.3,
            "rows": [[-0.2, 0.1], [-1.5, -1]],
        },
        "A number and its interval": {
            "dataset": "diabetes",
            "k": 15,
            "scaling": "standard",
            "features": ["bmi", "bp", "s5"],
            "coverage": 0.9,
            "rows": [[27.5, 95, 4.8]],
        },
    },
    often_tiny=True,
    from_json=predict_body,
)
_neighbors = add_computing_route(
    router,
    "/neighbors",
    find_neighbors,
    NeighborsRequest,
    NeighborsResponse,
    {
        "Near a new row, with their cells": {
            "dataset": "iris",
            "rows": [_FLOWER],
            "where": {"species": {"ne": "setosa"}},
            "columns": ["petal_length", "petal_width"],
        },
        "Near a stored row": {"dataset": "iris", "ids": [70], "k": 10, "radius": 0.4},
    },
    often_tiny=True,
)
add_computing_route(
    router,
    "/distances",
    distances,
    DistancesRequest,
    DistancesResponse,
    {
        "Minkowski": {
            "metric": {"type": "minkowski", "p": 3},
            "X": [[0, 0]],
            "Z": [[1, 1], [3, 0]],
        },
        "Gower": {"metric": "gower", "X": [[30, "red"], [40, "red"], [50, "blue"]]},
    },
)

SHORTCUTS = {("POST", "/predict"): _predict, ("POST", "/neighbors"): _neighbors}
