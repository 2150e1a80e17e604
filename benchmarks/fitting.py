"""Saving a default model of a generated business table: beside CatBoost, and as the table grows."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np
import pandas as pd
from catboost import CatBoostRegressor

from benchmarks.harness import Row, show, timed
from benchmarks.service import megabytes, memory, stored, wait_until_idle
from nearkin import Client
from tests.servers import Server

_BUDGET = 4_000_000_000


class Shape(NamedTuple):
    """A quarter of the columns are categories. With one class, the target is a number."""

    rows: int = 10_000
    columns: int = 20
    classes: int = 1
    words: int = 0


def business_table(shape: Shape, seed: int = 0) -> pd.DataFrame:
    """The target has bends, interactions, the levels' effects and noise."""
    fixed, random, n = np.random.default_rng(0), np.random.default_rng([1, seed]), shape.rows
    numbers = random.standard_normal((n, shape.columns - shape.columns // 4))
    y = np.sin(2 * numbers[:, 0]) + numbers[:, 1] * numbers[:, 2] + np.abs(numbers[:, 3])
    y += numbers @ fixed.standard_normal(numbers.shape[1]) / np.sqrt(numbers.shape[1])
    numbers[:, ::3] = np.exp(numbers[:, ::3])
    frame = pd.DataFrame(numbers.round(3)).add_prefix("x")
    for j in range(shape.columns // 4):
        n_levels = (3, 8, 20, 100, 500)[j % 5]
        codes = random.zipf(1.3, n) % n_levels
        frame = frame.join(pd.Series(codes, name=f"c{j}").map("level {}".format))
        y += fixed.standard_normal(n_levels)[codes] / (2 + j)
    if shape.words:
        words = np.array(["".join(own) for own in fixed.choice([*ascii_lowercase], (5000, 6))])
        picks = random.zipf(1.2, (n, shape.words)) % len(words)
        frame["note"] = [" ".join(own) for own in words[picks]]
        y += fixed.standard_normal(len(words))[picks[:, 0]] / 2
    y += random.standard_normal(n) / 2
    return frame.assign(y=y if shape.classes == 1 else pd.qcut(y, shape.classes).codes.astype(str))


def _upload(client: Client, folder: Path, shape: Shape, rows: pd.DataFrame) -> None:
    rows.to_parquet(path := folder / "rows.parquet")
    task = "regression" if shape.classes == 1 else "classification"
    client.upload("d", path, target="y", task=task, text=["note"] * bool(shape.words))


def _save(client: Client) -> dict:
    return client.save_model("m", dataset="d")


def fits() -> Iterator[Row]:
    """Our time includes indexing the rows and storing the fit. Each is timed once."""
    for n_rows in 100_000, 1_000_000:
        rows, test = business_table(shape := Shape(n_rows)), business_table(Shape(), 1)
        actual, work = test.pop("y"), f"Default fit, {n_rows:,} × {shape.columns}"
        with stored() as (folder, store), Server(folder, store=store, memory_budget=_BUDGET) as own:
            _upload(client := Client(own.url, key=""), folder, shape, rows)
            ours, peak = timed(partial(_save, client))[0], memory(own.process.pid, "VmHWM")
            predict = partial(client.predict, test[:1000].to_dict("records"), model="m")
            first, later = timed(predict)[0], timed(predict)[0]
            predicted = client.predict(test, model="m")["predictions"]
        levels, y = list(test.select_dtypes(exclude="number")), rows.pop("y")
        peer = CatBoostRegressor(cat_features=levels, verbose=False, allow_writing_files=False)
        theirs = timed(partial(peer.fit, rows, y))[0]
        yield Row(work, show(ours), "CatBoost", show(theirs), theirs / ours, 1.5)
        a, b = (np.sqrt(np.mean((own - actual) ** 2)) for own in (predicted, peer.predict(test)))
        yield Row("Its RMSE", f"{a:.4f}", "CatBoost", f"{b:.4f}", b / a, None)
        yield Row(
            "The server's peak",
            megabytes(peak),
            "its budget",
            megabytes(_BUDGET),
            _BUDGET / peak,
            1,
        )
        yield Row(
            "Its first 1,000 queries", show(first), "the next", show(later), later / first, 0.5
        )


def _cost(shape: Shape) -> tuple[float, int]:
    """Return a fit's seconds, and by how many bytes it raised the server's memory at most."""
    with stored() as (folder, store), Server(folder, store=store, memory_budget=_BUDGET) as server:
        _upload(client := Client(server.url, key=""), folder, shape, business_table(shape))
        Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")  # Resets the peak.
        before = memory(server.process.pid)
        return timed(partial(_save, client))[0], memory(server.process.pid, "VmHWM") - before


def fit_growth() -> Iterator[Row]:
    """A ratio above 0.1 means that the cost grows less than the input."""
    small = Shape(5000)
    for name, plain in (
        ("rows", small),
        ("columns", small),
        ("classes", small._replace(classes=3)),
        ("words", small._replace(words=10)),
    ):
        size = getattr(plain, name)
        costs = _cost(plain), _cost(plain._replace(**{name: 10 * size}))
        for (theirs, ours), what, shown in zip(
            zip(*costs, strict=True), ("time", "memory"), (show, megabytes), strict=True
        ):
            work = f"Fit with {10 * size:,} {name}: {what}"
            yield Row(work, shown(ours), f"{size:,} {name}", shown(theirs), theirs / ours, 0.1)


def long_run() -> Iterator[Row]:
    """The model looks after itself meanwhile, and so tests every appended row."""
    shape, more = Shape(40_000), business_table(Shape(2000), 1).to_dict("records")
    with stored() as (folder, store), Server(folder, store=store, memory_budget=_BUDGET) as server:
        _upload(client := Client(server.url, key=""), folder, shape, business_table(shape))
        _save(client)

        def p99() -> float:
            seconds = [timed_at_once(partial(client.predict, [row], model="m")) for row in more]
            return float(np.quantile(seconds, 0.99))

        wait_until_idle(server)
        idle = p99()
        job = client.start_job("/evaluate", dataset="d", metric="learned", validation="kfold")
        busy = p99()
        assert (now := client.job(job["id"]))["state"] == "running", now
        client.cancel_job(job["id"])
        yield Row(
            "p99 of one row, during another fit", show(busy), "idle", show(idle), idle / busy, 0.25
        )
        sizes = []
        for part in more[:500], more[500:]:
            for row in part:
                client.append("d", [row])
                client.predict([row], model="m")
            time.sleep(2)
            sizes.append(memory(server.process.pid))
    work = "Memory after 2,000 appends and predictions"
    yield Row(work, megabytes(sizes[1]), "after 500", megabytes(sizes[0]), sizes[0] / sizes[1], 0.9)


def timed_at_once(function: partial) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start
