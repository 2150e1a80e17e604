"""The learned metric's accuracy and honesty on public tables, on a real server."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.harness import Row
from benchmarks.service import stored
from benchmarks.tables import PublicTable, calibration_error, error, output_of, public_tables
from nearkin import Client
from tests.servers import Server

_HEADER = (
    "| Table | Task | Rows | Error | Boosting | Ratio | Score alone | Score's weight | k "
    "| Calibration | Coverage |\n|---|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|"
)
_TIME_SPLITS = (0.5, 0.7, 0.85)


def accuracy() -> Iterator[Row]:
    with stored() as (folder, store), Server(folder, store=store) as server:
        client = Client(server.url, key="")
        for name in "raw-tables", "tables":
            if not (tables := public_tables(name)):
                continue
            print("", _HEADER, sep="\n")
            ratios, alone, coverage = np.array([_measure(client, own) for own in tables]).T
            print(f"\nAgainst boosting: mean {ratios.mean():.3f}, worst {ratios.max():.3f}")
            print(f"The score alone: mean {alone.mean():.3f}")
            print(f"90% coverage: {coverage.min():.1%} to {coverage.max():.1%}", flush=True)
            for table in tables:
                if table.date:
                    _split_by_time(client, table)
                if table.name == "ames":
                    _houses(server, client, table)
    yield from ()


def _measure(client: Client, table: PublicTable) -> tuple[float, float, float]:
    model, actual = (
        table.save(client, table.train),
        pd.read_csv(table.test)[table.target].to_numpy(),
    )
    fields = {"model": table.name, "coverage": 0.9, "include": ["probabilities", "neighbors"]}
    # A set for each class covers more than 90% of all rows, wherever a class is rare.
    fields |= {"adaptive": table.task == "regression"}
    reply, classes = client.predict(table.test, **fields), model["classes"]
    if classes is None:
        covered = [a <= y <= b for y, (a, b) in zip(actual, reply["intervals"], strict=True)]
    else:
        pairs = zip(actual, reply["sets"], strict=True)
        covered = [str(y).lower() in [str(label).lower() for label in own] for y, own in pairs]
    ours, alone = (
        error(actual, own, classes) for own in (output_of(reply), np.array(reply["scores"]))
    )
    cells = [table.name, table.task, f"{model['fit']['n_rows']:,}", f"{ours:.5g}"]
    cells += [f"{table.boosting:.5g}", *(f"{own / table.boosting:.3f}" for own in (ours, alone))]
    cells += [f"{np.mean(reply['score_weight']):.1%}", str(model["spec"]["k"])]
    cells += [f"{calibration_error(actual, output_of(reply), classes):.3f}" if classes else ""]
    print(f"| {' | '.join(cells)} | {np.mean(covered):.1%} |", flush=True)
    return ours / table.boosting, alone / table.boosting, np.mean(covered)


def _split_by_time(client: Client, table: PublicTable) -> None:
    rows = pd.concat(map(pd.read_csv, (table.train, table.test)), ignore_index=True)
    dates = pd.to_datetime(rows[table.date], format="mixed")
    for share in _TIME_SPLITS:
        is_earlier, errors = dates <= dates.quantile(share), []
        for own in rows, rows.drop(columns=table.date):
            classes = table.save(client, own[is_earlier])["classes"]
            later = own[~is_earlier]
            reply = client.predict(later.drop(columns=table.target), model=table.name)
            errors.append(error(later[table.target].to_numpy(), output_of(reply), classes))
        ratio = errors[0] / errors[1]
        print(f"{table.name}, first {share:.0%} by time: {ratio:.3f} of the error without the date")


def _houses(server: Server, client: Client, table: PublicTable) -> None:
    train, test = map(pd.read_csv, (table.train, table.test))
    reply = client.predict(table.test, model=table.name, include=["neighbors"])
    nearest = [[neighbor["row"] for neighbor in own[:5]] for own in reply["neighbors"]]
    share = np.mean(train["Neighborhood"].to_numpy()[nearest] == test[["Neighborhood"]].to_numpy())
    print(f"Five nearest Ames houses in the query's neighborhood: {share:.1%}")
    house = test.drop(columns=table.target)[:1].astype(object)
    asked = {"model": table.name, "include": ["reasons", "neighbors"]}
    asked["rows"] = house.where(house.notna(), None).to_dict("records")
    size = len(server.http.post("/predict", json=asked).raise_for_status().content)
    print(f"One Ames house with reasons and neighbors: {size:,} bytes")
