"""Dates and exports mean the same on shards."""

from datetime import date, timedelta

import pytest


@pytest.mark.slow
def test_a_sharded_dataset_with_dates_answers_as_a_whole_one(pair):
    days = [f"{date(2020, 1, 1) + timedelta(i * i % 997):%d/%m/%Y}" for i in range(250)]
    days[100], days[200] = "TBD", None
    rows = [
        {"key": f" k{i}", "sold": day, "x": i / 7, "y": i % 9 / 2} for i, day in enumerate(days)
    ]
    pair.ask("/datasets", name="dated", rows=rows, target="y", id="key")
    assert pair.n_shards("dated") > 1
    fields = {"dataset": "dated", "k": 3, "features": ["sold", "x"], "scaling": "standard"}
    queries = [["02/03/2021", 5], ["TBD", 9], [None, 30]]
    pair.ask("/predict", rows=queries, include=["neighbors"], **fields)
    exported = pair.send("GET", "/datasets/dated/rows?format=csv")
    csv = {"Content-Type": "text/csv"}
    assert pair.send("POST", "/datasets/dated/rows", content=exported, headers=csv)["n_rows"] == 250
