"""Routes that evaluate, tune and compare models."""

from fastapi import APIRouter

from nearkin.api.handling.computing import add_computing_route
from nearkin.operations.evaluation.audit import audit
from nearkin.operations.evaluation.bayes_error import bayes_error
from nearkin.operations.evaluation.compare import compare
from nearkin.operations.evaluation.curves import curves
from nearkin.operations.evaluation.evaluate import evaluate
from nearkin.operations.evaluation.thresholds import thresholds
from nearkin.operations.evaluation.tune import tune
from nearkin.schemas.audit import AuditRequest, AuditResponse
from nearkin.schemas.bayes_error import BayesErrorRequest, BayesErrorResponse
from nearkin.schemas.compare import CompareRequest, CompareResponse
from nearkin.schemas.curves import CurvesRequest, CurvesResponse
from nearkin.schemas.evaluate import EvaluateRequest, EvaluateResponse
from nearkin.schemas.thresholds import ThresholdsRequest, ThresholdsResponse
from nearkin.schemas.tune import TuneRequest, TuneResponse

router = APIRouter(tags=["Evaluation"])

_MODEL = {"dataset": "breast_cancer", "k": 15, "scaling": "standard"}
_SCREENING = _MODEL | {"positive_label": "malignant"}
_Y_TRUE = [1, 1, 1, 1, 0, 0, 0, 0]
_SCORES = {"y_true": _Y_TRUE, "y_score": [0.9, 0.8, 0.6, 0.3, 0.7, 0.4, 0.2, 0.1]}

add_computing_route(
    router,
    "/evaluate",
    evaluate,
    EvaluateRequest,
    EvaluateResponse,
    {
        "At a threshold": _SCREENING | {"threshold": 0.3},
        "Three classes, five folds": {"dataset": "iris", "validation": {"type": "kfold"}},
        "Regression": {"dataset": "diabetes", "k": 15, "validation": {"type": "holdout"}},
        "With costs": _SCREENING
        | {"costs": {"classes": ["benign", "malignant"], "matrix": [[0, 1], [10, 0]]}},
        "Another model's scores": _SCORES,
    },
)
add_computing_route(
    router,
    "/curves",
    curves,
    CurvesRequest,
    CurvesResponse,
    {
        "One class": _SCREENING | {"max_fpr": 0.1},
        "Each class against the rest": {"dataset": "iris", "k": 15},
        "Another model's scores": _SCORES,
    },
)
add_computing_route(
    router,
    "/thresholds",
    thresholds,
    ThresholdsRequest,
    ThresholdsResponse,
    {
        "A required recall": _SCREENING
        | {"goal": {"type": "min_recall", "value": 0.95, "confidence": 0.95}},
        "A miss costs ten false alarms": _SCREENING | {"goal": {"type": "cost", "fp": 1, "fn": 10}},
        "Another model's scores": _SCORES | {"goal": {"type": "youden"}},
    },
)
add_computing_route(
    router,
    "/tune",
    tune,
    TuneRequest,
    TuneResponse,
    {
        "The default grid": {"dataset": "breast_cancer"},
        "AUC over some k": {
            "dataset": "two_gaussians",
            "objective": "roc_auc",
            "grid": {"k": [5, 15, 45, 135], "metric": ["euclidean"], "scaling": ["none"]},
        },
        "Regression": {"dataset": "diabetes", "validation": {"type": "kfold"}},
    },
)
add_computing_route(
    router,
    "/compare",
    compare,
    CompareRequest,
    CompareResponse,
    {
        "Does scaling help?": {
            "a": _MODEL,
            "b": _MODEL | {"scaling": "none"},
            "positive_label": "malignant",
        },
        "Regression": {"a": {"dataset": "diabetes", "k": 15}, "b": {"dataset": "diabetes", "k": 1}},
        "Two other models' scores": {
            "y_true": _Y_TRUE,
            "a": {"y_score": _SCORES["y_score"]},
            "b": {"y_score": [0.6, 0.9, 0.2, 0.4, 0.8, 0.3, 0.5, 0.1]},
        },
    },
)
add_computing_route(
    router,
    "/audit",
    audit,
    AuditRequest,
    AuditResponse,
    {"Doubtful labels": {"dataset": "iris", "limit": 3}},
)
add_computing_route(
    router,
    "/bayes-error",
    bayes_error,
    BayesErrorRequest,
    BayesErrorResponse,
    {"Where the truth is 0.1587": {"dataset": "two_gaussians"}},
)
