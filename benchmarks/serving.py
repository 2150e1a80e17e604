"""The default model on a real server, beside boosting: one row, many callers and a file."""

import asyncio
import io
import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, takewhile
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

from benchmarks.boosting import default_catboost, frames_for_boosting
from benchmarks.harness import ROUNDS, Row, show, timed
from benchmarks.service import peer_server, rate, stored, wait_until_idle
from benchmarks.tables import PublicTable, public_tables
from nearkin import AsyncClient, Client
from tests.servers import Server

_NAMES = "ames", "hotel_rates", "loan_rate"
_N_QUERIES, _N_APPENDS, _N_SCORED, _SECONDS = 500, 1000, 100_000, 3
_EXPLAINED = {"include": ["reasons", "neighbors"], "coverage": 0.9}


def _tables() -> list[PublicTable]:
    every = public_tables("tables") + public_tables("raw-tables")
    return [own for own in every if own.name in _NAMES]


def _records(frame: pd.DataFrame) -> list[dict]:
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def _save(server: Server, table: PublicTable) -> Client:
    """The model is the default one, but that it keeps its fit while rows are appended."""
    client = Client(server.url, key="")
    client.upload("d", table.train, target=table.target, text=[table.text] * bool(table.text))
    client.save_model("m", dataset="d", refit="never")
    wait_until_idle(server)
    return client


def _queries(table: PublicTable) -> list[dict]:
    return _records(pd.read_csv(table.test)[:_N_QUERIES].drop(columns=table.target))


def _compared(
    work: str, ours: list[float], peer: str, theirs: list[float], target: float | None
) -> Row:
    ratio = statistics.median(a / b for a, b in zip(ours, theirs, strict=True))
    shown = [f"{statistics.median(own):,.0f} /s" for own in (ours, theirs)]
    return Row(work, shown[0], peer, shown[1], ratio, target)


def one_row() -> Iterator[Row]:
    if not shutil.which("wrk"):
        print("Skipped the request rates: wrk is not installed.")
        return
    for table in _tables():
        (train, y), (test, _) = frames_for_boosting(table)
        with stored() as (folder, store), Server(folder, store=store) as server:
            default_catboost(table, train, y).save_model(path := str(folder / "peer.cbm"))
            cells = [{"cells": [*own.values()]} for own in _records(test[:_N_QUERIES])]
            with peer_server("catboost_app", CATBOOST_MODEL=path) as peer:
                yield from _one_row(server, folder, table, peer, cells)


def _one_row(
    server: Server, folder: Path, table: PublicTable, peer: str, cells: list
) -> Iterator[Row]:
    client = _save(server, table)
    url, plain = f"{server.url}/predict", [{"model": "m", "rows": [q]} for q in _queries(table)]
    explained = [body | _EXPLAINED for body in plain]
    server.http.post(url, json=explained[0]).raise_for_status()
    calls = {
        "ours": (url, plain),
        "peer": (f"{peer}/predict", cells),
        "empty": (f"{peer}/empty", plain),
        "ours alone": (url, plain, 1),
        "peer alone": (f"{peer}/predict", cells, 1),
        "reasons": (url, explained),
        "shap": (f"{peer}/explain", cells),
    }
    rounds = [[rate(folder, *call) for call in calls.values()] for _ in range(ROUNDS)]
    rates = dict(zip(calls, map(list, zip(*rounds, strict=True)), strict=True))
    for work, ours, against, theirs, target in (
        ("", "ours", "CatBoost", "peer", 1),
        ("", "ours", "an empty route", "empty", 0.4),
        (", one caller", "ours alone", "CatBoost", "peer alone", None),
        (", explained", "reasons", "CatBoost's SHAP values", "shap", 3),
    ):
        yield _compared(table.name + work, rates[ours], against, rates[theirs], target)
    rows = pd.concat([pd.read_csv(table.test)[_N_QUERIES:], pd.read_csv(table.train)])
    for row in _records(rows[:_N_APPENDS]):
        client.append("d", [row])
    wait_until_idle(server)
    server.http.post(url, json=plain[0]).raise_for_status()
    after = [rate(folder, url, plain) for _ in range(ROUNDS)]
    work = f"{table.name}, after {_N_APPENDS:,} appends"
    yield _compared(work, after, "before them", rates["ours"], 0.9)


def callers() -> Iterator[Row]:
    """A client that is bound by its own core shows that in the share of it that it uses."""
    for table in _tables()[:1] if shutil.which("wrk") else ():
        with stored() as (folder, store), Server(folder, store=store) as server:
            _save(server, table)
            rows = _queries(table)
            bodies = [{"model": "m", "rows": [row]} for row in rows]
            for name, n, call in (
                ("`AsyncClient`", 40, _with_tasks),
                ("`Client`", 60, _with_threads),
            ):
                ours, shares, theirs = [], [], []
                for _ in range(ROUNDS):
                    theirs.append(rate(folder, f"{server.url}/predict", bodies, n))
                    start, used = time.perf_counter(), time.process_time()
                    n_calls = call(server.url, rows, n)
                    ours.append(n_calls / (seconds := time.perf_counter() - start))
                    shares.append((time.process_time() - used) / seconds)
                work = f"{name}, {n} calls at once, using {statistics.median(shares):.0%} of a core"
                yield _compared(work, ours, "`wrk`", theirs, None)


def _turns(rows: list[dict], deadline: float) -> Iterator[list[dict]]:
    return takewhile(lambda _: time.perf_counter() < deadline, ([row] for row in cycle(rows)))


def _with_threads(url: str, rows: list[dict], n: int) -> int:
    deadline = time.perf_counter() + _SECONDS
    with Client(url, key="") as client, ThreadPoolExecutor(n) as pool:

        def call(_: int) -> int:
            return sum(bool(client.predict(own, model="m")) for own in _turns(rows, deadline))

        return sum(pool.map(call, range(n)))


def _with_tasks(url: str, rows: list[dict], n: int) -> int:
    deadline = time.perf_counter() + _SECONDS

    async def call(client: AsyncClient) -> int:
        return sum([bool(await client.predict(own, model="m")) for own in _turns(rows, deadline)])

    async def run() -> int:
        async with AsyncClient(url, key="") as client:
            return sum(await asyncio.gather(*(call(client) for _ in range(n))))

    return asyncio.run(run())


def scoring() -> Iterator[Row]:
    """Each column of the file is drawn from the test rows, partly by itself, so few rows repeat."""
    for table in _tables():
        random, test = np.random.default_rng(0), pd.read_csv(table.test).drop(columns=table.target)
        rows = test.sample(_N_SCORED, replace=True, random_state=0, ignore_index=True)
        for name in rows:
            is_drawn = random.random(_N_SCORED) < 0.2
            rows.loc[is_drawn, name] = random.choice(test[name].to_numpy(), is_drawn.sum())
        content, peer = rows.to_csv(index=False).encode(), _bagged_boosting(table)
        with stored() as (folder, store), Server(folder, store=store) as server:
            client = _save(server, table)
            (path := folder / "rows.csv").write_bytes(content)
            ours = partial(client.predict_file, path, model="m")
            turns = [(timed(ours)[0], timed(partial(peer, content))[0]) for _ in range(ROUNDS)]
        own, theirs = map(statistics.median, zip(*turns, strict=True))
        work = f"A file of {_N_SCORED:,} rows, {table.name}"
        yield Row(work, show(own), "five LightGBM models", show(theirs), theirs / own, 0.5)


def _bagged_boosting(table: PublicTable) -> Callable[[bytes], np.ndarray]:
    """Each model leaves out a fifth of the rows, and stops on them. Text counts as a category."""
    train = pd.read_csv(table.train)
    y = train.pop(table.target)
    levels = {
        n: pd.CategoricalDtype(c.dropna().unique())
        for n, c in train.select_dtypes(exclude="number").items()
    }

    def typed(frame: pd.DataFrame) -> pd.DataFrame:
        codes = {n: kind.categories.get_indexer(frame[n]) for n, kind in levels.items()}
        own = {n: pd.Categorical.from_codes(codes[n], dtype=levels[n]) for n in levels}
        if table.date:
            dates = pd.to_datetime(frame[table.date])
            own |= {table.date: (dates - pd.Timestamp(0)).dt.days, "weekday": dates.dt.day_of_week}
        return frame.assign(**own)

    x, folds, models = typed(train), np.arange(len(train)) % 5, []
    options = {"objective": "l2", "learning_rate": 0.05, "verbose": -1}
    for fold in range(5):
        seen, left = (lightgbm.Dataset(x[own], y[own]) for own in (folds != fold, folds == fold))
        stop = [lightgbm.early_stopping(50, verbose=False)]
        models.append(lightgbm.train(options, seen, 2000, [left], callbacks=stop))

    def predict(content: bytes) -> np.ndarray:
        rows = typed(pd.read_csv(io.BytesIO(content)))
        return np.mean([model.predict(rows) for model in models], axis=0)

    return predict
