"""Measure each statistical promise on seeded data with a known truth, through the HTTP routes.

Run `python -m benchmarks.simulations [--runs N] [name ...]`. The tests run short versions.

The classes are two unit Gaussians in the plane, two apart and equally likely. The truth about a
fitted model is what it scores on a large sample that it has never seen.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from fastapi.testclient import TestClient

from nearkin import create_app

BAYES_ERROR = 0.15865525393145707
N_ROWS = 200
N_POPULATION = 20_000
MODEL = {"dataset": "train", "k": 15, "weighting": "distance"}
VALIDATIONS = {
    "hold-out": {"type": "dataset", "name": "test"},
    "leave-one-out": {"type": "leave_one_out"},
}
POPULATION = {"type": "dataset", "name": "population"}

Rows = tuple[np.ndarray, np.ndarray]
Findings = Iterator[tuple[str, float]]


def classes(rng: np.random.Generator, n: int) -> Rows:
    y = rng.integers(2, size=n)
    return rng.normal(size=(n, 2)) + np.outer(y, [2, 0]), y


def numbers(rng: np.random.Generator, n: int) -> Rows:
    X = rng.normal(size=(n, 2))
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(scale=0.5, size=n)


def random_labels(rng: np.random.Generator, n: int) -> Rows:
    return rng.normal(size=(n, 5)), rng.integers(2, size=n)


class Lab:
    """A client of an empty service, and a seeded source of data."""

    def __init__(self, client: Any, seed: int = 0) -> None:
        self.client = client
        self.rng = np.random.default_rng(seed)

    def post(self, path: str, **body: Any) -> Any:
        return self.client.post(path, json=body).raise_for_status().json()

    def draw(self, name: str, source: Callable[..., Rows], n: int = N_ROWS) -> None:
        X, y = source(self.rng, n)
        self.client.delete(f"/datasets/{name}")
        self.post("/datasets", name=name, X=X.tolist(), y=y.tolist())

    def samples(self, source: Callable[..., Rows], runs: int) -> Iterator[None]:
        """Draw the population once, and new training and test rows for each run."""
        self.draw("population", source, N_POPULATION)
        for _ in range(runs):
            self.draw("train", source)
            self.draw("test", source)
            yield

    def truth(self, **fields: Any) -> dict[str, float]:
        metrics: dict[str, float] = self.post("/evaluate", **fields, validation=POPULATION)[
            "metrics"
        ]
        return metrics


def thresholds(lab: Lab, runs: int) -> Findings:
    """How often a threshold misses its goal on new rows. A refusal is not a miss."""
    goals = (
        ("min_recall", "recall", 0.9),
        ("min_precision", "precision", 0.75),
        ("max_fpr", "fpr", 0.1),
    )
    asks = (("hold-out", None), ("hold-out", 0.95), ("leave-one-out", 0.95))
    for _ in lab.samples(classes, runs):
        for goal_type, name, value in goals:
            for kind, confidence in asks:
                goal = {"type": goal_type, "value": value, "confidence": confidence}
                body = {**MODEL, "validation": VALIDATIONS[kind], "goal": goal}
                reply = lab.client.post("/thresholds", json=body)
                refused = reply.status_code == 422 and "within reach" in reply.text
                missed = False
                if not refused:
                    threshold = reply.raise_for_status().json()["threshold"]
                    rate = lab.truth(**MODEL, threshold=threshold)[name]
                    missed = rate > value if name == "fpr" else rate < value
                case = f"{goal_type}, {kind}, confidence {confidence}"
                yield f"{case}: missed", missed
                yield f"{case}: refused", refused


def comparisons(lab: Lab, runs: int) -> Findings:
    """How often the 95% interval of a difference holds the true one."""
    other = MODEL | {"k": 3}
    for source, names in ((classes, ("accuracy", "roc_auc")), (numbers, ("rmse",))):
        for _ in lab.samples(source, runs):
            a, b = lab.truth(**MODEL), lab.truth(**other)
            for kind, validation in VALIDATIONS.items():
                found = lab.post("/compare", a=MODEL, b=other, validation=validation)["differences"]
                for name in names:
                    low, high = found[name]["interval"]
                    yield f"{name}, {kind}", low <= a[name] - b[name] <= high


def coverage(lab: Lab, runs: int) -> Findings:
    """How often a conformal set or interval holds a new row's target."""
    for _ in range(runs):
        for source in (classes, numbers):
            lab.draw("train", source)
            X, y = source(lab.rng, N_ROWS)
            for level in (0.9, 0.95):
                reply = lab.post("/predict", **MODEL, rows=X.tolist(), coverage=level)
                if source is classes:
                    sets = reply["sets"]
                    yield f"sets, {level}", np.mean([t in s for t, s in zip(y, sets, strict=True)])
                    yield f"labels in a set, {level}", np.mean([len(s) for s in sets])
                else:
                    low, high = np.transpose(reply["intervals"])
                    yield f"intervals, {level}", np.mean((low <= y) & (y <= high))


def bayes(lab: Lab, runs: int) -> Findings:
    """How often the bounds hold the true Bayes error."""
    for _ in range(runs):
        lab.draw("train", classes)
        reply = lab.post("/bayes-error", dataset="train")
        yield "lower to upper", reply["lower"] <= BAYES_ERROR <= reply["upper"]
        yield "interval", reply["interval"][0] <= BAYES_ERROR <= reply["interval"][1]


def tuning(lab: Lab, runs: int) -> Findings:
    """The accuracy that the default grid claims on random labels, where the truth is 0.5."""
    for _ in range(runs):
        lab.draw("train", random_labels)
        lab.draw("test", random_labels)
        for kind, validation in VALIDATIONS.items():
            reply = lab.post("/tune", dataset="train", validation=validation)
            yield f"score, {kind}", reply["score"]
            yield f"corrected_score, {kind}", reply["corrected_score"]


SIMULATIONS = {
    simulation.__name__: simulation
    for simulation in (thresholds, comparisons, coverage, bayes, tuning)
}


def measure(name: str, client: Any, runs: int) -> dict[str, float]:
    """Return the mean of each finding of a simulation."""
    findings = defaultdict(list)
    for label, value in SIMULATIONS[name](Lab(client), runs):
        findings[label].append(value)
    return {label: float(np.mean(values)) for label, values in findings.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of: {', '.join(SIMULATIONS)}")
    parser.add_argument("--runs", type=int, default=500, help="samples for each figure")
    options = parser.parse_args()
    if unknown := set(options.names) - set(SIMULATIONS):
        parser.error(f"no simulation is called {', '.join(sorted(unknown))}")
    with TestClient(create_app(store="memory")) as client:
        for name in options.names or SIMULATIONS:
            print(f"\n{name}: {SIMULATIONS[name].__doc__}")
            for label, value in measure(name, client, options.runs).items():
                print(f"  {value:.3f}  {label}", flush=True)


if __name__ == "__main__":
    main()
