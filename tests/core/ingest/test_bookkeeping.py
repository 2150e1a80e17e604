"""Counters and keys are no features, and a dataset knows its time and its group."""

import numpy as np
import pandas as pd
import pytest

N = 60
RANDOM = np.random.default_rng(0)
BASE = pd.DataFrame({"size": RANDOM.normal(size=N), "y": RANDOM.normal(size=N)})
COUNT, SHUFFLED = np.arange(1, N + 1), RANDOM.permutation(N)
DAYS = pd.date_range("2021-01-01", periods=N)


def upload(client, columns, **options):
    return client.upload("d", BASE.assign(**columns).to_csv(index=False), target="y", **options)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *((name, COUNT) for name in ("row.names", "Unnamed: 0", "index", "seq", "#")),
        ("PassengerId", SHUFFLED * 977),
        ("order_id", [f"o{i}" for i in range(30)] + [f"p{i}" for i in range(30)]),
    ],
)
def test_a_counter_or_key_is_ignored_unless_it_is_given_a_type(client, name, cells):
    described = upload(client, {name: cells})
    assert (described["columns"][-1]["type"], described["time"]) == ("ignore", None)
    assert upload(client, {name: cells}, category=name)["columns"][-1]["type"] == "category"


def test_an_array_with_a_counter_is_still_asked_by_position(client):
    X = [[i, i % 2] for i in range(N)]
    assert client.ask("/datasets", name="d", X=X, y=[0, 1] * 30)["columns"][0]["type"] == "ignore"
    assert client.ask("/predict", dataset="d", rows=[[0, 1], [0]])["predictions"] == [1, 0]


@pytest.mark.parametrize(
    ("columns", "time"),
    [
        ({"t": COUNT}, "t"),
        ({"year": 1950 + SHUFFLED}, "year"),
        ({"year": 2000 + COUNT // 10}, "year"),
        ({"year": 2000 + SHUFFLED // 10}, None),
        ({"age": COUNT}, None),
        ({"sold": DAYS[SHUFFLED]}, "sold"),
        ({"date_of_birth": DAYS}, None),
        ({"signed": DAYS.where(SHUFFLED < 20)}, None),
        ({"signed": DAYS[SHUFFLED], "cancel_date": DAYS.where(SHUFFLED < 20)}, "signed"),
        ({"joined": DAYS[SHUFFLED], "ordered": DAYS}, "ordered"),
        ({"joined": DAYS[SHUFFLED], "ordered": DAYS[SHUFFLED[::-1]]}, None),
    ],
)
def test_the_time_is_inferred_where_it_is_clear(client, columns, time):
    described = upload(client, columns)
    assert described["time"] == time and described["columns"][2]["type"] != "ignore"


@pytest.mark.parametrize(
    ("name", "cells", "is_group"),
    [
        ("CustomerID", COUNT // 3, True),
        ("device", [f"d{i % 12}" for i in COUNT], True),
        ("customer_type", [f"t{i % 12}" for i in COUNT], False),
        ("user", COUNT % 3, False),
        ("shop_id", COUNT // 3, False),
    ],
)
def test_the_group_is_inferred_where_it_is_clear(client, name, cells, is_group):
    assert upload(client, {name: cells})["group"] == (name if is_group else None)


def test_time_and_group_are_named_changed_and_stored(make_client, store_url):
    client, columns = make_client(store=store_url), {"t": COUNT, "day": DAYS, "shop": COUNT % 7}
    described = upload(client, columns, time="t", group="shop")
    assert (described["time"], described["group"]) == ("t", "shop")
    client.patch("/datasets/d", json={"time": "day"}).raise_for_status()
    described = make_client(store=store_url).get("/datasets/d").json()
    assert (described["time"], described["group"]) == ("day", "shop")
    assert client.patch("/datasets/d", json={"category": ["day"]}).json()["time"] is None
    assert "no column of dates" in client.patch("/datasets/d", json={"time": "day"}).text
