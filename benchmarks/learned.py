"""The learned metric on a real server: accuracy, honesty and cost, beside gradient boosting."""

import os
import shutil
import statistics
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.boosting import error, tuned_boosting
from benchmarks.harness import Row, show, timed
from benchmarks.service import rate, stored
from nearkin import Client
from tests.servers import Server

_HEADER = (
    "| Table | Task | Rows | Error | Boosting | Ratio | Claimed / test | Coverage | k |\n"
    "|---|---|--:|--:|--:|--:|--:|--:|--:|"
)


def accuracy() -> Iterator[Row]:
    tables = Path(os.environ.get("NEARKIN_REFERENCE_DATA", "")) / "tables"
    with stored() as (folder, store), Server(folder, store=store) as server:
        client = Client(server.url, key="")
        yield from _fit_times(client)
        if not (tables / "manifest.csv").exists():
            print("Skipped the real tables: NEARKIN_REFERENCE_DATA does not name their folder.")
            return
        entries = list(pd.read_csv(tables / "manifest.csv").itertuples())
        results = pd.DataFrame(_measure(client, tables, entry) for entry in entries)
        yield from _request_rates(server, folder, tables, entries)
        ratios = results["error"] / results["boosting"]
        claims, coverage = results["claimed"] / results["error"], results["coverage"]
        print("", _HEADER, *results["line"], "", sep="\n")
        print(f"Error against boosting: mean {ratios.mean():.3f}, worst {ratios.max():.3f}")
        recorded = results["error"] / [entry.boosting for entry in entries]
        print(f"Against the manifest's boosting: {recorded.mean():.3f}, worst {recorded.max():.3f}")
        print(
            f"Claimed / test error: mean {claims.mean():.3f}, mean gap {abs(claims - 1).mean():.3f}"
        )
        print(f"90% coverage: mean {coverage.mean():.1%}, least {coverage.min():.1%}")
        print(f"Five nearest Ames houses in the neighborhood: {_same_area(client, tables):.1%}")


def _measure(client: Client, tables: Path, entry: tuple) -> dict[str, object]:
    name, regresses = entry.name, entry.task == "regression"
    paths = [tables / f"{name}_{part}.csv" for part in ("train", "test")]
    train, test = map(pd.read_csv, paths)
    y, actual = (frame.pop(entry.target).to_numpy() for frame in (train, test))
    task = "regression" if regresses else "classification"
    client.upload(name, paths[0], target=entry.target, task=task)
    model = client.save_model(name, dataset=name, metric="learned")
    reply, classes = (
        client.predict(paths[1], model=name, coverage=0.9, adaptive=False),
        model["classes"],
    )
    tested = client.evaluate(model=name, include=["rows"])["rows"]
    if regresses:
        output, claimed = reply["predictions"], [row["predicted"] for row in tested]
        covered = [a <= t <= b for t, (a, b) in zip(actual, reply["intervals"], strict=True)]
    else:
        output, claimed = reply["probabilities"], [row["probabilities"] for row in tested]
        covered = [label in own for label, own in zip(actual, reply["sets"], strict=True)]
    ours, claim = error(actual, np.array(output), classes), error(y, np.array(claimed), classes)
    theirs = error(actual, tuned_boosting(train, y, test, regresses), classes)
    cells = [
        name,
        entry.task,
        f"{len(y):,}",
        f"{ours:.5g}",
        f"{theirs:.5g}",
        f"{ours / theirs:.3f}",
    ]
    cells += [
        f"{claim / ours:.2f}",
        f"{np.mean(covered):.1%}",
        str(model["spec"]["k"]),
    ]
    figures = {"error": ours, "boosting": theirs, "claimed": claim, "coverage": np.mean(covered)}
    return figures | {"line": f"| {' | '.join(cells)} |"}


def _same_area(client: Client, tables: Path) -> float:
    train, test = (pd.read_csv(tables / f"ames_{part}.csv") for part in ("train", "test"))
    reply = client.predict(tables / "ames_test.csv", model="ames", include=["neighbors"])
    nearest = [[neighbor["row"] for neighbor in own[:5]] for own in reply["neighbors"]]
    return np.mean(train["Neighborhood"].to_numpy()[nearest] == test[["Neighborhood"]].to_numpy())


def _fit_times(client: Client) -> Iterator[Row]:
    """The target is Friedman's first function with noise, cut at its median."""
    for n_rows, width in (200, 5), (5000, 15), (100_000, 30):
        random = np.random.default_rng(0)
        x = random.random((n_rows, width))
        value = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2
        value += 10 * x[:, 3] + 5 * x[:, 4] + random.normal(size=n_rows)
        y, frame = (value > np.median(value)).astype(int), pd.DataFrame(x)
        client.upload("timed", x, y, force=True)
        ours, _ = timed(lambda: client.save_model("timed", dataset="timed", metric="learned"))
        theirs, _ = timed(lambda x=frame, y=y: tuned_boosting(x, y, x[:1], regresses=False))
        if n_rows > 200:  # The first pair only loads the libraries.
            work = f"Learning a metric, {n_rows:,} × {width}"
            yield Row(work, show(ours), "tuned boosting", show(theirs), theirs / ours, 0.33)


def _request_rates(server: Server, folder: Path, tables: Path, entries: list) -> Iterator[Row]:
    if not shutil.which("wrk"):
        print("Skipped the request rates: wrk is not installed.")
        return
    for entry in (entry for entry in entries if entry.name in ("adult", "ames", "phoneme", "wine")):
        test = pd.read_csv(tables / f"{entry.name}_test.csv").drop(columns=entry.target).dropna()
        server.http.put("/models/plain", json={"dataset": entry.name, "scaling": "standard"})
        bodies = [{"model": m, "rows": test[:1].to_dict("records")} for m in (entry.name, "plain")]
        rounds = [[rate(folder, f"{server.url}/predict", b) for b in bodies] for _ in range(3)]
        ours, theirs = (f"{statistics.median(own):,.0f} /s" for own in zip(*rounds, strict=True))
        ratio = statistics.median(a / b for a, b in rounds)
        yield Row(
            f"One row, stored learned model, {entry.name}",
            ours,
            "a plain metric",
            theirs,
            ratio,
            0.5,
        )
