"""A model that looks after itself: its error over a replay, its alarms, and what it costs."""

import statistics
import time
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import lightgbm
import numpy as np
import pandas as pd
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

from benchmarks.harness import Row, show
from benchmarks.service import stored
from benchmarks.tables import PublicTable, error, output_of, public_tables
from nearkin import Client
from tests.servers import Server, until

STREAMS = "electricity", "hotel_rates", "bird_strikes"
N_PERIODS, _FIRST_SHARE, _COVERAGE = 20, 0.2, 0.9
_KEY = "row key"


def stream_of(table: PublicTable) -> pd.DataFrame:
    """Return all rows in order of their dates, or else of the files, each with a key."""
    rows = pd.concat(map(pd.read_csv, (table.train, table.test)), ignore_index=True)
    if table.date:
        order = pd.to_datetime(rows[table.date], format="mixed").argsort(kind="stable")
        rows = rows.iloc[order].reset_index(drop=True)
    return rows.assign(**{_KEY: rows.index})


def periods_of(rows: pd.DataFrame) -> list[slice]:
    cuts = np.linspace(_FIRST_SHARE * len(rows), len(rows), N_PERIODS + 1).astype(int)
    return [slice(*ends) for ends in pairwise(cuts)]


class Replayed(NamedTuple):
    """What was served, and what the server then says of it."""

    output: np.ndarray
    is_covered: np.ndarray
    is_right: np.ndarray | None
    performance: dict


def replay_on(client: Client, table: PublicTable, rows: pd.DataFrame, **fields: object) -> Replayed:
    """For each period: upload its rows, predict them, send their outcomes, and let time pass."""
    name, target, periods = table.name, table.target, periods_of(rows)
    task = "regression" if table.task == "regression" else "classification"
    client.upload(name, rows[: periods[0].start], target=target, task=task, id=_KEY)
    client.save_model(name, dataset=name, coverage=_COVERAGE, **fields)
    classes, outputs, hits, rights = sorted(rows[target].unique()), [], [], []
    for own in map(rows.__getitem__, periods):
        client.append(name, own.drop(columns=target))
        reply, actual = client.predict(ids=own[_KEY].tolist(), model=name), own[target].tolist()
        if task == "regression":
            low, high = np.array(reply["intervals"]).T
            outputs.append(output_of(reply))
            hits += list((low <= actual) & (actual <= high))
        else:
            known = pd.DataFrame(output_of(reply), columns=reply["classes"])
            outputs.append(known.reindex(columns=classes, fill_value=0.0).to_numpy())
            hits += [label in labels for label, labels in zip(actual, reply["sets"], strict=True)]
            rights += [a == b for a, b in zip(actual, reply["predictions"], strict=True)]
        client.append(name, own[[_KEY, target]])
        while client.performance(name, period="year")["refit_due"]:
            time.sleep(1)
    is_right = np.array(rights) if rights else None
    return Replayed(np.concatenate(outputs), np.array(hits), is_right, client.performance(name))


def _for_boosting(table: PublicTable, rows: pd.DataFrame, n_known: int) -> pd.DataFrame:
    frame = rows.drop(columns=[table.target, _KEY])
    if table.date:
        dates = pd.to_datetime(frame.pop(table.date), format="mixed")
        frame["trend"] = (dates - pd.Timestamp(0)).dt.days
        frame["year_day"], frame["weekday"] = dates.dt.day_of_year, dates.dt.day_of_week
    if table.text:
        texts = frame.pop(table.text).fillna("")
        grams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4))
        parts = make_pipeline(grams, TruncatedSVD(64, random_state=0)).fit(texts[:n_known])
        frame = frame.join(pd.DataFrame(parts.transform(texts)).add_prefix("text_"))
    return frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))


def retrained_boosting(table: PublicTable, rows: pd.DataFrame) -> dict[str, np.ndarray]:
    """Predict each period with default LightGBM, and with its rounds chosen on the latest fifth."""
    y, is_regression = rows[table.target], table.task == "regression"
    classes = None if is_regression else sorted(y.unique())
    goal = {"objective": "l2", "verbose": -1}
    if classes:
        y, goal = (
            y.map(classes.index),
            goal | {"objective": "multiclass", "num_class": len(classes)},
        )
    outputs: dict[str, list[np.ndarray]] = {"LightGBM": [], "LightGBM, stopped early": []}
    for period in periods_of(rows):
        x, cut = _for_boosting(table, rows[: period.stop], period.start), int(0.8 * period.start)
        parts = slice(cut), slice(cut, period.start), slice(period.start)
        earlier, latest, known = (lightgbm.Dataset(x[own], y[own]) for own in parts)
        stop = [lightgbm.early_stopping(20, verbose=False)]
        n_rounds = lightgbm.train(goal, earlier, 1000, [latest], callbacks=stop).best_iteration
        booster = lightgbm.train(goal, known, max(100, n_rounds))
        for found, rounds in zip(outputs.values(), (100, n_rounds), strict=True):
            found.append(booster.predict(x[period], num_iteration=rounds))
    return {name: np.concatenate(found) for name, found in outputs.items()}


def replay_error(table: PublicTable, rows: pd.DataFrame, output: np.ndarray) -> float:
    classes = None if table.task == "regression" else sorted(rows[table.target].unique())
    return error(rows[table.target][-len(output) :].to_numpy(), output, classes)


def check_record(table: PublicTable, rows: pd.DataFrame, served: Replayed) -> None:
    """The server's account must be that of the predictions that it really gave."""
    said = served.performance
    if served.is_right is None:
        name, own = "rmse", replay_error(table, rows, served.output)
    else:
        name, own = "accuracy", served.is_right.mean()
    assert said["n"] == len(served.output)
    np.testing.assert_allclose(said["metrics"][name], own, rtol=1e-9)
    np.testing.assert_allclose(said["coverage"]["reached"], served.is_covered.mean(), rtol=1e-9)


def replay() -> Iterator[Row]:
    ratios = []
    with stored() as (folder, store), Server(folder, store=store) as server:
        client = Client(server.url, key="")
        for table in (own for own in public_tables("raw-tables") if own.name in STREAMS):
            served = replay_on(client, table, rows := stream_of(table))
            check_record(table, rows, served)
            peers = retrained_boosting(table, rows)
            theirs, peer = min((replay_error(table, rows, o), name) for name, o in peers.items())
            ours = replay_error(table, rows, served.output)
            ratios.append(ours / theirs)
            work = f"Replay of {table.name}, covering {served.is_covered.mean():.1%}"
            yield Row(work, f"{ours:.4g}", peer, f"{theirs:.4g}", theirs / ours, None)
    if ratios:
        mean = statistics.mean(ratios)
        yield Row("Replays, mean error", f"{mean:.3f}", "LightGBM", "1", 1 / mean, 1)


def _with_doubled_error(
    rows: pd.DataFrame, table: PublicTable, reply: dict, seed: int
) -> pd.DataFrame:
    """Double each residual, or make as many more of the predicted labels wrong."""
    actual, predicted = rows[table.target], np.array(reply["predictions"])
    if reply["classes"] is None:
        return rows.assign(**{table.target: 2 * actual - predicted})
    random, is_right = np.random.default_rng(seed), (actual == predicted).to_numpy()
    is_flipped = is_right & (random.random(len(rows)) < (1 - is_right.mean()) / is_right.mean())
    others = [random.choice([c for c in reply["classes"] if c != own]) for own in actual]
    return rows.assign(**{table.target: actual.mask(is_flipped, others)})


def alarms(
    names: tuple[str, ...] = ("electricity", "hotel_rates", "miami_housing", "bank_marketing"),
    n_runs: int = 10,
) -> Iterator[Row]:
    """Each run shuffles a table without its time, and reads the status after every write.

    The model is saved on 1,000 rows. 3,000 more come in 20 writes, and then the error doubles.
    """
    with stored() as (folder, store), Server(folder, store=store) as server:
        client = Client(server.url, key="")
        for table in (own for own in public_tables("raw-tables") if own.name in names):
            every, n_false, delays = stream_of(table), 0, []
            for seed in range(n_runs):
                rows = every.sample(5000, random_state=seed)
                client.upload(
                    "d", rows[:1000], target=table.target, id=_KEY, time="none", force=True
                )
                client.save_model(name := f"m{seed}", dataset="d", refit="never")
                statuses = set()
                for start in range(1000, 4000, 150):
                    client.append("d", rows[start : start + 150])
                    statuses.add(client.performance(name)["status"])
                n_false += "degraded" in statuses
                reply = client.predict(rows[4000:].drop(columns=table.target), model=name)
                worse = _with_doubled_error(rows[4000:], table, reply, seed)
                for stop in range(50, 1001, 50):
                    client.append("d", worse[stop - 50 : stop])
                    if client.performance(name)["status"] == "degraded":
                        break
                delays.append(stop)
                client.delete_model(name)
            work = f"{table.name}, {n_false} of {n_runs} false alarms: outcomes until a true one"
            median = statistics.median(delays)
            yield Row(
                work, f"{median:.0f}, at most {max(delays)}", "the target", "300", 300 / median, 1
            )


def upkeep_cost() -> Iterator[Row]:
    """Two servers hold hotel_rates and a stored model of it. Only one looks after its models."""
    tables = [own for own in public_tables("raw-tables") if own.name == "hotel_rates"]
    for table in tables:
        rows = stream_of(table)
        records = rows[8000:].to_dict("records")
        with (
            stored() as (one, first),
            stored() as (two, second),
            Server(one, store=first) as ours,
            Server(two, store=second, upkeep_seconds=0) as theirs,
        ):
            clients = [Client(own.url, key="") for own in (ours, theirs)]
            for client in clients:
                client.upload("d", rows[:8000], target=table.target, id=_KEY)
                client.save_model("m", dataset="d")
            yield from _costs(clients[0], clients[1], records)


def _costs(ours: Client, theirs: Client, records: list[dict]) -> Iterator[Row]:
    def append_rate(client: Client) -> float:
        start = time.perf_counter()
        for record in records[:1000]:
            client.append("d", [record])
        return 1000 / (time.perf_counter() - start)

    def p99(client: Client) -> float:
        seconds, deadline = [], time.perf_counter() + 5
        while (start := time.perf_counter()) < deadline:
            client.predict(records[-1:], model="m")
            seconds.append(time.perf_counter() - start)
        return float(np.quantile(seconds, 0.99))

    plain_rate, _, plain_p99 = append_rate(theirs), p99(theirs), p99(theirs)
    rate = append_rate(ours)
    yield Row(
        "One-row appends",
        f"{rate:.0f} /s",
        "no upkeep",
        f"{plain_rate:.0f} /s",
        rate / plain_rate,
        0.5,
    )
    until(lambda: (own := ours.performance("m"))["n"] == 1000 and not own["refit_due"], 600)
    ours.append("d", records[1000:3000])
    ours.predict(records[-1:], model="m")
    until(lambda: ours.performance("m")["refit_due"])
    time.sleep(3)
    busy = p99(ours)
    assert ours.performance("m")["refit_due"], "the refit ended too soon"
    yield Row(
        "p99 of a prediction during a refit",
        show(busy),
        "no upkeep",
        show(plain_p99),
        plain_p99 / busy,
        1 / 3,
    )
