"""Whether the default evaluation's claim holds on new rows, on tables that invite flattery."""

import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from fastapi.testclient import TestClient
from sklearn.metrics import r2_score

from benchmarks.harness import Row
from nearkin import Client, create_app

SAMPLES = int(os.environ.get("HONESTY_SAMPLES", "100"))
# The share of a dated table that is taken as its past.
_PAST_SHARE = 0.7
Random = np.random.Generator


def _client() -> Client:
    app = create_app(store="memory", access_log=False)
    return Client(http=TestClient(app, base_url="http://127.0.0.1").__enter__())


def _noise(random: Random, n_rows: int) -> pd.DataFrame:
    return pd.DataFrame(random.normal(size=(n_rows, 3)), columns=list("abc"))


def _predict(client: Client, rows: pd.DataFrame, **fields: Any) -> np.ndarray:
    return np.array(client.predict(rows, dataset="d", **fields)["predictions"])


def _copied(client: Client, random: Random, n_rows: int = 100, **fields: Any) -> bool:
    rows = _noise(random, n_rows).assign(y=random.integers(2, size=n_rows))
    client.upload("d", pd.concat([rows] * 4), target="y")
    low, high = client.evaluate(dataset="d", **fields)["intervals"]["accuracy"]
    return low <= 0.5 <= high


def _weak(client: Client, random: Random) -> bool:
    """It is about the least signal that is tested under one fit."""
    rows = _noise(random, 4600)
    rows["y"] = (random.logistic(size=4600) < 0.6 * rows["a"]).astype(int)
    client.upload("d", rows[:600], target="y")
    low, high = client.evaluate(dataset="d")["intervals"]["accuracy"]
    return low <= (_predict(client, rows[600:]) == rows["y"][600:]).mean() <= high


def _counted(client: Client, random: Random) -> bool:
    rows = _noise(random, 200).assign(y=np.repeat([0, 1], 100)).reset_index(names="row")
    client.upload("d", rows, target="y")
    low, high = client.evaluate(dataset="d")["intervals"]["accuracy"]
    return low <= 0.5 <= high


def _drifting(client: Client, random: Random, **fields: Any) -> bool:
    rows = _noise(random, 430).assign(day=pd.date_range("2020-01-01", periods=430))
    rows["y"] = rows["a"] + 0.2 * random.normal(size=430).cumsum() + 0.5 * random.normal(size=430)
    client.upload("d", rows[:300], target="y")
    low, high = client.evaluate(dataset="d", **fields)["intervals"]["r2"]
    return low <= r2_score(rows["y"][300:], _predict(client, rows[300:], **fields)) <= high


def _overlapping(client: Client, random: Random) -> bool:
    rows = _noise(random, 2400)
    rows["y"] = rows["a"] + random.normal(size=len(rows))
    client.upload("d", rows[:200], target="y")
    client.upload("test", rows[140:340], target="y")
    reply = client.evaluate(dataset="d", k=1, validation={"type": "dataset", "name": "test"})
    low, high = reply["intervals"]["mae"]
    return low <= np.abs(_predict(client, rows[400:], k=1) - rows["y"][400:]).mean() <= high


def _goal(client: Client, random: Random, kind: str, value: float) -> bool:
    rows = _noise(random, 4400).assign(y=random.integers(2, size=4400))
    rows["a"] += 2 * rows["y"]
    client.upload("d", rows[:400], target="y")
    threshold = client.thresholds(dataset="d", goal={"type": kind, "value": value})["threshold"]
    flagged, actual = _predict(client, rows[400:], threshold=threshold) == 1, rows["y"][400:] == 1
    if kind == "max_fpr":
        return flagged[~actual].mean() <= value
    return (flagged[actual] if kind == "min_recall" else actual[flagged]).mean() >= value


CASES: dict[str, tuple[Callable[[Client, Random], bool], float]] = {
    "Random labels, each row four times, k = 5": (lambda c, r: _copied(c, r, k=5), 0.92),
    "The same, learned": (_copied, 0.92),
    "The same with 500 rows, learned": (lambda c, r: _copied(c, r, 500), 0.92),
    "A weak signal in 600 rows, learned": (_weak, 0.92),
    "Noise sorted by label, with a counter": (_counted, 0.92),
    "A drifting level, k = 5": (lambda c, r: _drifting(c, r, k=5), 0.92),
    "A drifting level, learned": (_drifting, 0.92),
    "Test rows partly in training, k = 1": (_overlapping, 0.92),
    "`min_recall` 0.9": (lambda c, r: _goal(c, r, "min_recall", 0.9), 0.93),
    "`max_fpr` 0.1": (lambda c, r: _goal(c, r, "max_fpr", 0.1), 0.93),
    "`min_precision` 0.7": (lambda c, r: _goal(c, r, "min_precision", 0.7), 0.93),
}


def flattery() -> Iterator[Row]:
    """The share of samples in which the claim's interval, or the threshold's goal, holds."""
    client = _client()
    for name, (holds, target) in CASES.items():
        share = np.mean([holds(client, np.random.default_rng(seed)) for seed in range(SAMPLES)])
        yield Row(name, f"{share:.0%}", "the target", f"{target:.0%}", share / target, 1)


def _error(reply: dict[str, Any]) -> float:
    metrics = reply["metrics"]
    if reply["task"] == "regression":
        return metrics["rmse"]
    return metrics["log_loss"] if metrics["roc_auc"] is None else 1 - metrics["roc_auc"]


def _claim(client: Client, name: str, parts: list[pd.DataFrame], entry: Any) -> Iterator[Row]:
    task = "regression" if entry.task == "regression" else "classification"
    for own, rows in zip(("d", "test"), parts, strict=True):
        described = client.upload(
            own, rows.to_csv(index=False).encode(), target=entry.target, task=task
        )
    fields = {"positive_label": described["classes"][1]} if entry.task == "binary" else {}
    start = time.perf_counter()
    claimed = client.evaluate(dataset="d", **fields)
    seconds = time.perf_counter() - start
    # The same rows under another name are learned anew, which times one fit.
    client.upload("e", parts[0].to_csv(index=False).encode(), target=entry.target, task=task)
    start = time.perf_counter()
    client.save_model("m", dataset="e")
    n_fits = seconds / (time.perf_counter() - start)
    tested = client.evaluate(model="m", validation={"type": "dataset", "name": "test"}, **fields)
    client.delete_model("m")
    leaks = "".join(f", leak `{leak['column']}`" for leak in claimed["leaks"])
    work = f"{name}: {claimed['validation']['type']}, {n_fits:.1f} fits{leaks}"
    errors = _error(claimed), _error(tested)
    yield Row(
        work, f"{errors[0]:.4g}", "its test rows", f"{errors[1]:.4g}", errors[0] / errors[1], None
    )


def claims() -> Iterator[Row]:
    """The claimed error over the test error. A dated table is split by time first."""
    folder, client = Path(os.environ["NEARKIN_REFERENCE_DATA"], "raw-tables"), _client()
    client.upload("d", _noise(np.random.default_rng(0), 200), target="a")
    client.evaluate(dataset="d")  # It loads the kernels.
    for entry in pd.read_csv(folder / "manifest.csv").itertuples():
        if entry.split != "random":
            continue
        files = (folder / f"{entry.name}_{part}.csv.gz" for part in ("train", "test"))
        parts = [pd.read_csv(file, dtype=str, keep_default_na=False) for file in files]
        if isinstance(entry.dates, str):
            rows = pd.concat(parts).sort_values(entry.dates, key=pd.to_datetime, kind="stable")
            parts = [rows[: (cut := int(_PAST_SHARE * len(rows)))], rows[cut:]]
        yield from _claim(client, entry.name, parts, entry)


def audit() -> Iterator[Row]:
    """The share of planted wrong labels in the audit's list, and in cleanlab's of equal length."""
    from cleanlab.filter import find_label_issues
    from sklearn.datasets import make_classification
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import cross_val_predict

    client = _client()
    for shares in [0.5, 0.5], [0.9, 0.1], [0.97, 0.03], [0.25] * 4, [0.7, 0.2, 0.07, 0.03]:
        found = []
        for seed in range(5):
            shape = {"n_classes": len(shares), "weights": shares, "n_informative": 5, "flip_y": 0}
            X, y = make_classification(1500, 10, random_state=seed, **shape)
            random = np.random.default_rng(seed)
            is_wrong = random.random(len(y)) < 0.05
            y = np.where(is_wrong, (y + random.integers(1, len(shares), len(y))) % len(shares), y)
            client.upload("d", pd.DataFrame(X).add_prefix("f").assign(y=y), target="y")
            ours = [row["row"] for row in client.audit(dataset="d")["rows"]]
            scores = cross_val_predict(
                HistGradientBoostingClassifier(), X, y, method="predict_proba"
            )
            theirs = find_label_issues(
                y, scores, return_indices_ranked_by="self_confidence", n_jobs=1
            )
            length = min(len(ours), len(theirs))
            found += zip(is_wrong[ours[:length]], is_wrong[theirs[:length]], strict=True)
        own, other = np.mean(found, axis=0)
        sizes = ", ".join(f"{share:.0%}" for share in shares)
        work = f"Precision of `/audit`, classes of {sizes}, {len(found)} rows listed"
        yield Row(work, f"{own:.0%}", "cleanlab", f"{other:.0%}", own / other, 1)
