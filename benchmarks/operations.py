"""Whole operations, from a parsed request to its reply."""

import itertools
from collections.abc import Iterator

import numpy as np
from sklearn import metrics
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.data import draw, labels
from benchmarks.engine import THREADS, context_with, searcher
from benchmarks.harness import ROUNDS, Row, race
from nearkin.core.evaluation.curves import trace
from nearkin.core.evaluation.ranking import rank
from nearkin.operations.evaluation import evaluate as evaluation
from nearkin.operations.evaluation import tune as tuning
from nearkin.operations.prediction.predict import predict
from nearkin.schemas.evaluate import EvaluateRequest
from nearkin.schemas.predict import PredictRequest
from nearkin.schemas.tune import TuneRequest

_CLOSE = np.testing.assert_allclose


def first_prediction() -> Iterator[Row]:
    rows, query = draw("clusters", 200_000, 128, 1)
    y = labels(rows)
    for metric in ("euclidean", "cosine"):
        fields = {"dataset": "train", "k": 10, "scaling": "standard", "metric": metric}
        request = PredictRequest.model_validate(fields | {"rows": query.tolist()})
        fresh = [context_with(train=rows) for _ in range(ROUNDS + 1)]
        pipeline = make_pipeline(StandardScaler(), KNeighborsClassifier(10, metric=metric))
        yield race(
            f"First prediction, standard scaling and {metric}, 200,000 × 128",
            lambda fresh=fresh, request=request: predict(fresh.pop(), request)["probabilities"],
            {"scikit-learn pipeline": lambda p=pipeline: p.fit(rows, y).predict_proba(query)},
            _CLOSE,
            1,
        )


def evaluate() -> Iterator[Row]:
    for kind in ("clusters", "one normal"):
        rows, queries = draw(kind, 100_000, 16, 40_000)
        context = context_with(train=rows, **{f"test{i}": queries for i in range(ROUNDS + 1)})
        bare, turns = searcher(context, 10), itertools.count()

        def run(context=context, turns=turns):
            # Another test dataset each time, since a repeat would come from the cache.
            validation = {"type": "dataset", "name": f"test{next(turns)}"}
            fields = {"dataset": "train", "k": 10, "validation": validation}
            return evaluation.evaluate(context, EvaluateRequest.model_validate(fields))["n"]

        peer = {"the bare search": lambda bare=bare, queries=queries: len(bare(queries))}
        yield race(f"`/evaluate`, 40,000 rows on 100,000 × 16, {kind}", run, peer, _CLOSE, 0.77)


def curves() -> Iterator[Row]:
    random = np.random.default_rng(0)
    y = random.random(1_000_000) < 0.3
    scores = random.standard_normal(len(y)) + y

    def ours() -> tuple[float, float]:
        curve = trace(rank(scores, y))
        return curve.auc, curve.average_precision

    def theirs() -> tuple[float, float]:
        metrics.roc_curve(y, scores)
        metrics.precision_recall_curve(y, scores)
        return metrics.roc_auc_score(y, scores), metrics.average_precision_score(y, scores)

    work = "ROC, PR and both areas, 1,000,000 scores"
    yield race(work, ours, {"scikit-learn's four calls": theirs}, _CLOSE, 10)


def tune() -> Iterator[Row]:
    rows, ks = draw("one normal", 20_000, 16, 0)[0], list(range(1, 51))
    grid = {"k": ks, "metric": ["euclidean"], "scaling": ["none"], "weighting": ["uniform"]}
    fields = {"dataset": "train", "grid": grid, "validation": {"type": "kfold"}}
    request = TuneRequest.model_validate(fields)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": ks}, cv=folds, n_jobs=THREADS)
    yield race(
        "`/tune`, k = 1…50, five folds of 20,000 × 16, one normal",
        lambda: [r["score"] for r in tuning.tune(context_with(train=rows), request)["results"]],
        {"`GridSearchCV`": lambda: search.fit(rows, labels(rows)).cv_results_["mean_test_score"]},
        _CLOSE,
        40,
        rounds=1,
    )
