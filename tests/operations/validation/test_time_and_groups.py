"""Validation in time and by groups."""

from datetime import date, timedelta

import numpy as np
import pytest
from sklearn.model_selection import GroupShuffleSplit, LeaveOneGroupOut, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

N = 100
RANDOM = np.random.default_rng(0)
DAYS, GROUPS = RANDOM.permutation(N), RANDOM.integers(9, size=N)
X = RANDOM.normal(size=(N, 2)) * np.column_stack([1 + DAYS, np.ones(N)])
Y = X[:, 1] + RANDOM.normal(size=N)
TIME = {"type": "time", "column": "t"}


def upload(client, cells, y=Y, name="d", **options):
    """The rows come in two writes, so that their ranks have to be merged."""
    rows = [{"a": a, "b": b, "t": t, "y": y} for (a, b), t, y in zip(X, cells, y, strict=True)]
    options = {"ignore": ["t"], "task": "regression"} | options
    client.ask("/datasets", name=name, rows=rows[:90], target="y", **options)
    client.ask(f"/datasets/{name}/rows", rows=rows[90:])


def predicted(client, validation, **fields):
    fields = {"dataset": "d", "k": 3, "scaling": "standard", "include": ["rows"]} | fields
    rows = client.ask("/evaluate", validation=validation, **fields)["rows"]
    return {row["row"]: row["predicted"] for row in rows}


def by_sklearn(splits, scales=True):
    model = make_pipeline(StandardScaler(with_std=scales), KNeighborsRegressor(3))
    found = {}
    for train, test in splits:
        found |= zip(test.tolist(), model.fit(X[train], Y[train]).predict(X[test]), strict=True)
    return pytest.approx(found)


def spelled(spelling):
    return [(date(2019, 11, 1) + timedelta(day)).strftime(spelling) for day in DAYS.tolist()]


@pytest.mark.parametrize("spelling", [None, "%Y-%m-%d", "%m/%d/%Y", "%d %b %Y"])
def test_periods_are_those_of_a_time_series_split(client, spelling):
    upload(client, spelled(spelling) if spelling else DAYS.tolist())
    order = DAYS.argsort()
    splits = [(order[train], order[test]) for train, test in TimeSeriesSplit(5).split(X)]
    assert predicted(client, TIME) == by_sklearn(splits)


@pytest.mark.parametrize("start", ["2020-01-01", "1 Jan 2020", 2020])
def test_from_makes_one_cut(client, start):
    upload(client, spelled("%d.%m.%Y"))
    split = np.flatnonzero(DAYS < 61), np.flatnonzero(DAYS >= 61)
    assert predicted(client, TIME | {"from": start}) == by_sklearn([split])


def test_equal_times_stay_together_and_missing_ones_are_left_out(client):
    years = DAYS // 30
    upload(client, [None if year == 3 else year for year in years.tolist()])
    splits = [(np.flatnonzero(years < year), np.flatnonzero(years == year)) for year in (1, 2)]
    assert predicted(client, TIME) == by_sklearn(splits)
    reply = client.ask("/evaluate", dataset="d", validation=TIME)
    warnings = {warning["code"]: warning for warning in reply["warnings"]}
    assert "2 test periods instead of 5" in warnings["fewer_periods"]["message"]
    assert warnings["missing_time"]["rows"] == np.flatnonzero(years == 3).tolist()


def test_a_learned_metric_and_farthest_know_nothing_of_later_rows(client):
    upload(client, DAYS.tolist())
    upload(client, DAYS.tolist(), np.where(DAYS >= 70, -Y, Y), "changed")
    rows = [{"a": 1e3 * i, "b": i, "t": 80, "y": 0} for i in range(9)]
    client.ask("/datasets/changed/rows", rows=rows)
    fields = {"metric": "learned", "abstain": {"farthest": 0.3}}
    first, second = (
        predicted(client, TIME | {"from": 70}, dataset=name, **fields) for name in ("d", "changed")
    )
    assert first.items() <= second.items() and None in first.values()


@pytest.mark.parametrize(
    ("cells", "fields", "message"),
    [
        (["3/4/2020", "5/4/2020"], {}, "either number could be the day"),
        (["spring", "fall"], {}, "neither numbers nor dates"),
        ([1, 1], {}, "fewer than two distinct times"),
        ([1, 2], {"from": 3}, "Every time in 't' is before 3"),
        ([1, 2], {"from": 1}, "No time"),
        ([1, 2], {"from": "soon"}, "not a plain number"),
        ([1, 2], {"from": 2, "folds": 2}, "either `folds` or `from`"),
    ],
)
def test_unusable_times_are_explained(client, cells, fields, message):
    upload(client, cells * (N // 2))
    assert message in client.refusal("/evaluate", dataset="d", validation=TIME | fields)


def test_a_holdout_takes_whole_groups(client):
    upload(client, GROUPS.tolist())
    splits = GroupShuffleSplit(1, test_size=0.25, random_state=4).split(X, groups=GROUPS)
    validation = {"type": "holdout", "group": "t", "seed": 4}
    assert predicted(client, validation) == by_sklearn(splits)
    body = {"dataset": "d", "validation": validation | {"test_fraction": 0.95}}
    assert "all 9 groups" in client.refusal("/evaluate", **body)


def test_leave_one_out_leaves_out_the_group_and_a_missing_cell_is_alone(client):
    upload(client, [f"g{group}" if group else None for group in GROUPS])
    splits = LeaveOneGroupOut().split(X, groups=np.where(GROUPS, GROUPS, 100 + np.arange(N)))
    validation = {"type": "leave_one_out", "group": "t"}
    assert predicted(client, validation, scaling="none") == by_sklearn(splits, scales=False)
    reply = client.ask("/evaluate", dataset="d", validation=validation)
    assert "missing_group" in [warning["code"] for warning in reply["warnings"]]
    assert "where" not in reply["spec"]


def test_a_learned_metric_is_tested_on_folds_of_whole_groups(client):
    """A group shares its target, and its rows lie close together."""
    groups = np.arange(N) // 5
    centers, targets = np.random.default_rng(1).normal(size=(2, N // 5))
    rows = [
        {"a": centers[g] + 1e-6 * i, "t": int(g), "y": targets[g]} for i, g in enumerate(groups)
    ]
    client.ask("/datasets", name="d", rows=rows, target="y", task="regression")
    found = predicted(client, {"type": "leave_one_out", "group": "t"}, metric="learned", k=1)
    assert len(found) == N and not np.isclose(list(found.values()), targets[groups]).any()


@pytest.mark.parametrize(
    "validation", [TIME, {"type": "kfold", "group": "t"}, {"type": "leave_one_out", "group": "t"}]
)
def test_a_tuned_model_is_validated_on_one_of_its_features(client, validation):
    upload(client, GROUPS.tolist(), ignore=[])
    client.put("/models/m", json=client.ask("/tune", dataset="d", k=3)["best"])
    reply = client.ask("/evaluate", model="m", validation=validation)
    assert reply["spec"]["features"] == ["a", "b", "t"]
    by_default = client.ask("/evaluate", dataset="d", validation=validation)["spec"]["features"]
    assert ("t" in by_default) == (validation is TIME)
