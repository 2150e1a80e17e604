"""Whole tasks on public tables, from the file to a model in use, against a real server."""

import pandas as pd
import pytest

from nearkin import Client
from tests.project.pages import read, run_python_blocks
from tests.servers import until
from tests.shown_replies import assert_shows


def test_a_churn_list_is_mostly_of_customers_who_left(server, reference_data):
    train, test = (reference_data / "tables" / f"telco_{part}.csv" for part in ("train", "test"))
    fields = {"k": 75, "scaling": "standard", "weighting": "triangular", "positive_label": "Yes"}
    with Client(server) as client:
        client.upload("telco", train, target="churn")
        client.save_model("churn", dataset="telco", **fields)
        evaluation = client.evaluate(model="churn", by="contract")
        tenth = client.thresholds(model="churn", goal={"type": "top_share", "value": 0.1})
        scores = [yes for _, yes in client.predict(test, model="churn")["probabilities"]]
    assert_shows(0.826, evaluation["metrics"]["roc_auc"])
    assert_shows(
        [["Month-to-month", 2740, 0.731], ["One year", 1021, 0.644], ["Two year", 1169, 0.688]],
        [[own["value"], own["n"], own["metrics"]["roc_auc"]] for own in evaluation["segments"]],
    )
    assert_shows({"threshold": 0.671, "flagged": 0.1, "lift": 2.737}, tenth)
    assert_shows({"precision": 0.726, "recall": 0.274}, tenth["metrics"])
    listed = pd.read_csv(test).assign(score=scores).nlargest(211, "score")
    assert (listed["churn"] == "Yes").mean() > 0.65


@pytest.mark.slow
def test_loans_are_cleaned_and_serve_two_models(start_server, reference_data, monkeypatch):
    monkeypatch.setenv("NEARKIN_URL", start_server().url)
    monkeypatch.chdir(reference_data / "raw-tables")
    found = run_python_blocks(read("cleaning.md"))
    without_income = pd.read_csv("loan_rate_train.csv.gz").query("annual_income == 0")
    assert len(without_income) == 18
    assert without_income["emp_title"].dropna().index.tolist() == [found["odd"]["row"]]

    cells = found["filled"]["cells"]
    assert_shows({"row": 1, "column": "emp_length"}, cells[0])
    assert {cell["value"] for cell in cells if cell["column"] == "emp_length"} <= set(range(11))
    unfilled = [
        {"column": "emp_title", "reason": "too_many_levels"},
        {"column": "emp_length", "n": 17, "by": "annual_income"},
        {"column": "debt_to_income", "by": "annual_income"},
        {"column": "annual_income_joint", "n": 5942, "by": "application_type"},
        {"column": "verification_income_joint", "by": "application_type"},
        {"column": "debt_to_income_joint", "by": "application_type"},
        {"column": "months_since_last_delinq", "by": "account_never_delinq_percent"},
        {"column": "months_since_90d_late", "by": "account_never_delinq_percent"},
        {"column": "num_accounts_120d_past_due", "by": "account_never_delinq_percent"},
    ]
    assert_shows(unfilled, found["filled"]["unfilled"])

    rates, terms, actual = found["rates"], found["terms"], pd.read_csv("loan_rate_test.csv.gz")
    assert (actual["interest_rate"] - rates["predictions"]).std() < 0.8 * actual[
        "interest_rate"
    ].std()
    assert_shows({"classes": [36, 60], "spec": {"dataset": "clean", "target": "term"}}, terms)
    assert (actual["term"] == terms["predictions"]).mean() > (actual["term"] == 36).mean()


@pytest.mark.slow
def test_a_model_gets_through_a_year_and_a_bad_batch_by_itself(start_server, reference_data):
    parts = (reference_data / "raw-tables" / f"hotel_rates_{n}.csv.gz" for n in ("train", "test"))
    bookings = pd.concat(map(pd.read_csv, parts), ignore_index=True)
    bookings = bookings.sample(frac=0.2, random_state=0).sort_values("arrival_date")
    bookings, price = bookings.rename_axis("booking").reset_index(), "avg_price_per_room"
    july, august, *year = (rows for _, rows in bookings.groupby(bookings["arrival_date"].str[:7]))
    with Client(start_server(upkeep_seconds=0.1).url) as client:

        def settled():
            return until(lambda: not (now := client.performance("prices"))["refit_due"] and now)

        first = client.upload("bookings", pd.concat([july, august]), target=price, id="booking")
        client.save_model("prices", dataset="bookings", coverage=0.9)
        client.save_model("frozen", model="prices", dataset_version=first["version"])
        for month in year:
            client.append("bookings", month.drop(columns=price))
            client.predict(ids=month["booking"].tolist(), model="prices")
            client.append("bookings", month[["booking", price]])
            live = settled()
        assert live["metrics"]["rmse"] < client.performance("frozen")["metrics"]["rmse"] / 2
        assert len(live["periods"]) == 12 and 0.8 < live["coverage"]["reached"] < 0.95

        good, before = client.dataset("bookings")["version"], client.model("prices")["version"]
        bad = bookings.tail(300).assign(booking=range(100_000, 100_300))
        bad[price] = bad[price].sample(frac=1, random_state=0).values
        client.append("bookings", bad)
        assert settled()["status"] == "degraded"
        assert client.model("prices")["version"] == before
        client.restore_dataset("bookings", good)
        assert client.performance("prices")["metrics"] == live["metrics"]
