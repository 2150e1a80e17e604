"""Seeded problems on which intervals are checked, with a model's output and its true figures.

The k-NN here is a plain vote over scipy's tree, since a million requests would take hours. A
model's true figures are those of the model fitted to all training rows, on a large sample of new
rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree
from scipy.special import expit, ndtr, ndtri

from nearkin.core.arrays import Floats, Ints

KS = (1, 15)
VALIDATIONS = ("hold-out", "5-fold", "leave-one-out")
# Predicting class 0 for another class costs 5, and any other mistake 1.
COSTS = np.array([[0, 1, 1], [5, 0, 1], [5, 1, 0]], np.float64)
_PER_CLASS = 6000


@dataclass(frozen=True)
class Problem:
    """Unit Gaussians, any two of which the best model separates with the ROC area `auc`.

    Without `shares` it is a regression, whose noise has `tail` degrees of freedom.
    """

    n_rows: int
    shares: tuple[float, ...] = ()
    auc: float = 0.5
    width: int = 2
    tail: float = 1000

    def points(self, random: np.random.Generator, labels: Ints) -> Floats:
        corners = np.array([[0, 0], [1, 0], [0.5, 0.75**0.5]]) * 2**0.5 * ndtri(self.auc)
        points = random.normal(size=(len(labels), self.width))
        points[:, :2] += corners[labels]
        return points

    def draw(self, random: np.random.Generator, n_rows: int) -> tuple[Floats, Floats]:
        if self.shares:
            labels = random.choice(len(self.shares), n_rows, p=self.shares)
            return self.points(random, labels), labels
        X = random.normal(size=(n_rows, self.width))
        return X, X[:, 0] + np.sin(2 * X[:, 1]) + random.standard_t(self.tail, n_rows) / 2

    def output(self, X: Floats, y: Floats, queries: Floats, skip: int = 0) -> list[Floats]:
        """Return the probabilities or the numbers for each of `KS`."""
        nearest = cKDTree(X).query(queries, max(KS) + skip)[1][:, skip:]
        votes = np.eye(len(self.shares))[y] if self.shares else y
        return [votes[nearest[:, :k]].mean(axis=1) for k in KS]


PROBLEMS = {
    "200 rows, balanced, AUC 0.92": Problem(200, (0.5, 0.5), 0.92),
    "200 rows, balanced, AUC 0.99": Problem(200, (0.5, 0.5), 0.99),
    "200 rows, 30% positive, AUC 0.75": Problem(200, (0.7, 0.3), 0.75),
    "200 rows, 5% positive, AUC 0.95": Problem(200, (0.95, 0.05), 0.95),
    "200 rows, 10% positive, AUC 0.98": Problem(200, (0.9, 0.1), 0.98),
    "550 rows, 9% positive, AUC 0.99": Problem(550, (0.91, 0.09), 0.99),
    "400 rows, 20% positive, 8 columns": Problem(400, (0.8, 0.2), 0.95, width=8),
    "300 rows, three classes": Problem(300, (0.6, 0.3, 0.1), 0.95),
    "200 rows, regression": Problem(200),
    "200 rows, regression, heavy tails": Problem(200, tail=5),
}
# Another model's scores: (positives, negatives, true ROC area).
SCORES = ((10, 190, 0.95), (20, 180, 0.98), (50, 500, 0.99), (100, 100, 0.8))


class Sample(NamedTuple):
    """One run. `tests` has the targets and the output under each validation."""

    k: int
    truth: dict[str, float]
    tests: dict[str, tuple[Floats, Floats]]


def samples(problem: Problem, runs: int, seed: int) -> Iterator[Sample]:
    random, n, n_classes = np.random.default_rng(seed), problem.n_rows, len(problem.shares)
    for _ in range(runs):
        if n_classes:
            wanted = np.arange(n_classes).repeat(_PER_CLASS // (1 + (problem.width > 2)))
            population = problem.points(random, wanted)
        else:
            population, wanted = problem.draw(random, 2 * _PER_CLASS)
        (X, y), (new, new_y) = problem.draw(random, n), problem.draw(random, n)
        order = np.argsort(y, kind="stable") if n_classes else np.arange(n)
        folds = [order[fold::5] for fold in range(5)]
        parts = [problem.output(np.delete(X, f, 0), np.delete(y, f), X[f]) for f in folds]
        outputs = (
            problem.output(X, y, new),
            [np.concatenate(own) for own in zip(*parts, strict=True)],
            problem.output(X, y, X, skip=1),
        )
        targets = new_y, y[np.concatenate(folds)], y
        for i, answers in enumerate(problem.output(X, y, population)):
            tests = {v: (t, o[i]) for v, t, o in zip(VALIDATIONS, targets, outputs, strict=True)}
            yield Sample(KS[i], true_figures(problem.shares, wanted, answers), tests)


def score_samples(case: tuple[int, int, float], runs: int, seed: int) -> Iterator[Sample]:
    """The scores are the true probabilities of two Gaussians."""
    (n_positive, n_negative, auc), random = case, np.random.default_rng(seed)
    gap, share = 2**0.5 * ndtri(auc), n_positive / (n_positive + n_negative)

    def probabilities(x: Floats) -> Floats:
        positive = expit(gap * x - gap**2 / 2 + np.log(share / (1 - share)))
        return np.column_stack([1 - positive, positive])

    quantiles, labels = ndtri((np.arange(10**5) + 0.5) / 10**5), np.arange(2).repeat(10**5)
    everyone = probabilities(np.tile(quantiles, 2) + gap * labels)
    truth = true_figures((1 - share, share), labels, everyone) | {"roc_auc": ndtr(gap / 2**0.5)}
    y = np.arange(2).repeat([n_negative, n_positive])
    for _ in range(runs):
        yield Sample(
            0, truth, {"hold-out": (y, probabilities(random.normal(size=len(y)) + gap * y))}
        )


def true_figures(shares: tuple[float, ...], y: Floats, output: Floats) -> dict[str, float]:
    """`y` has equally many rows of each class, which are weighted by their `shares`."""
    if not shares:
        mse = np.mean((output - y) ** 2)
        return {"rmse": mse**0.5, "mae": np.mean(np.abs(output - y)), "r2": 1 - mse / y.var()}
    n, weights = len(shares), np.array(shares)[y] * len(shares) / len(y)
    table = np.bincount(n * y + output.argmax(axis=1), weights, n * n).reshape(n, n)
    hits, actual, predicted = table.diagonal(), table.sum(axis=1), table.sum(axis=0)
    own, f1 = output[np.arange(len(y)), y], 2 * hits / (actual + predicted)
    is_positive, scores = y == n - 1, output[:, -1]
    steps = np.unique(-scores, return_inverse=True)[1]
    pos, neg = (np.bincount(steps, weights * own) for own in (is_positive, ~is_positive))
    with np.errstate(all="ignore"):
        spread = np.sqrt((1 - actual @ actual) * (1 - predicted @ predicted))
        return {
            "accuracy": hits.sum(),
            "balanced_accuracy": np.mean(hits / actual),
            "recall": hits[-1] / actual[-1],
            "precision": hits[-1] / predicted[-1],
            "fpr": (predicted[-1] - hits[-1]) / (1 - actual[-1]),
            "f1": f1[-1],
            "macro_f1": f1.mean(),
            "mcc": (hits.sum() - actual @ predicted) / spread if predicted[1:].any() else np.nan,
            "risk": np.sum(table * COSTS[:n, :n]),
            "brier": weights @ (scores - is_positive) ** 2,
            "log_loss": weights @ -np.log(own.clip(np.finfo(float).eps)),
            "roc_auc": neg @ (pos.cumsum() - pos / 2) / (pos.sum() * neg.sum()),
            "average_precision": pos @ (pos.cumsum() / (pos + neg).cumsum()) / pos.sum(),
        }
