"""Dates as a column type, from the upload to a prediction."""

import io
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearkin.core.table.dates import seconds
from nearkin.estimators import NearkinRegressor

MOMENTS = [
    datetime(2019, 12, 25, tzinfo=UTC) + timedelta(days=9 * i, minutes=67 * i) for i in range(40)
]
SPELLINGS = [
    *["%Y-%m-%d", "%Y/%m/%d", "%Y-%m", "%m/%Y", "%d.%m.%Y"],
    *["%d/%m/%Y", "%m/%d/%y", "%d-%b-%y", "%d%b%Y", "%b-%Y"],
    *["%B %d, %Y", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M+0100", "%m/%d/%Y %I:%M %p"],
    "%a, %d %b %Y %H:%M:%S GMT",
]
SALES = "sold,area,y\n13/01/2020,1,1.5\n02/03/2020,2,2.5\n20/06/2020,3,3.5\n,4,4.5\n"
BY_DATE = {"dataset": "d", "k": 1, "features": ["sold"]}


def put(client, content, options=""):
    return client.put(f"/datasets/d?target=y{options}", content=content)


def sold(reply):
    return next(column for column in reply.json()["columns"] if column["name"] == "sold")


def table(cells):
    return "sold,area,y\n" + "".join(f'"{cell}",{i},{i}.5\n' for i, cell in enumerate(cells))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_is_inferred_kept_and_read(client, spelling):
    cells = [moment.strftime(spelling) for moment in MOMENTS]
    column = sold(put(client, table(cells)))
    assert column["type"] == "date"
    assert [r["values"]["sold"] for r in client.get("/datasets/d/rows").json()["rows"]] == cells
    order = {True: "day first", False: "month first", None: None}[column["day_first"]]
    read = [datetime.strptime(cell, spelling.replace("+0100", "%z")) for cell in cells]
    expected = [own.replace(tzinfo=own.tzinfo or UTC).timestamp() for own in read]
    for n in (1, 40):
        found = seconds(pa.array([None, *cells[:n]], pa.large_string()), order)
        np.testing.assert_array_equal(found, [np.nan, *expected[:n]])


@pytest.mark.parametrize(
    "dtype", [pa.date32(), pa.date64(), pa.timestamp("ns"), pa.timestamp("s", "Europe/Paris")]
)
def test_native_dates_keep_their_type_and_take_strings(client, dtype):
    cells = pa.array([date(2020, 1, 2), None, date(2021, 1, 2)]).cast(dtype)
    sink = io.BytesIO()
    pq.write_table(pa.table({"sold": cells, "y": [0.5, 1.5, 2.5]}), sink)
    assert sold(put(client, sink.getvalue(), "&format=parquet"))["first"] == "2020-01-02"
    added = client.post("/datasets/d/rows", json={"rows": [{"sold": "Mar 5, 2022", "y": 3.5}]})
    assert (sold(added)["last"], sold(added)["missing"]) == ("2022-03-05", 1)
    exported = client.get("/datasets/d/rows?format=parquet").content
    assert pa.types.is_temporal(pq.read_table(io.BytesIO(exported))["sold"].type)
    as_csv = client.get("/datasets/d/rows?format=csv").content
    again = client.post("/datasets/d/rows", content=as_csv, headers={"Content-Type": "text/csv"})
    assert (sold(again)["last"], sold(again)["missing"]) == ("2022-03-05", 2)
    reply = client.post("/predict", json=BY_DATE | {"rows": [["2021-01-05"]]})
    assert reply.json()["predictions"] == [2.5]


def test_the_order_of_day_and_month_outlasts_the_rows_that_showed_it(make_client, sqlite_url):
    first = make_client(store=sqlite_url)
    put(first, SALES)
    first.delete("/datasets/d/rows?row=0&row=2")
    client = make_client(store=sqlite_url)
    assert sold(client.get("/datasets/d"))["first"] == "2020-03-02"
    where = client.get("/datasets/d/rows", params={"where": '{"sold": "2020-03"}'})
    assert where.json()["total"] == 1
    row = {"sold": "12/25/2020", "area": 1, "y": 1}
    assert "day first" in client.post("/datasets/d/rows", json={"rows": [row]}).json()["detail"]


@pytest.mark.parametrize("cells", [["01/02/2020", "01/03/2020"], ["13/02/2020", "02/13/2020"]])
def test_an_order_that_nothing_settles_is_not_guessed(client, cells):
    assert sold(put(client, table(cells)))["type"] == "ignore"


def send(client, path, cells, **options):
    headers = {"Content-Type": "text/csv"}
    return client.post(path, params=options, content=table(cells), headers=headers).json()


def last_dates(client, n):
    return [row["values"]["sold"] for row in client.get("/datasets/d/rows").json()["rows"][-n:]]


def test_each_later_file_is_read_in_the_order_that_it_shows(client):
    put(client, table(["2021-01-10", "2021-10-01", "2021-01-13"]))
    client.put("/models/m", json=BY_DATE)
    months, days = ["1/10/2021", "1/13/21 9:30"], ["1/10/2021", "13/1/2021"]
    assert send(client, "/models/m/predict", months)["predictions"] == [0.5, 2.5]
    assert send(client, "/models/m/predict", days)["predictions"] == [1.5, 2.5]
    assert send(client, "/datasets/d/rows", months)["warnings"][0]["code"] == "day_order"
    send(client, "/datasets/d/rows", [*days, "", "Mar 2021"])
    read = ["2021-01-10", "2021-01-13 09:30:00", "2021-10-01", "2021-01-13", None, "Mar 2021"]
    assert last_dates(client, 6) == read
    for path in "/models/m/predict", "/datasets/d/rows":
        assert send(client, path, ["1/10/2021"])["options"] == ["day_first"]
        assert send(client, path, [*months, *days])["options"] == ["day_first"]


@pytest.mark.parametrize("first", ["2021-01-13", "13/01/2021"])
def test_a_later_file_can_be_given_its_own_order(client, first):
    before = sold(put(client, table([first, "2021-01-10", "2021-10-01"])))["day_first"]
    client.put("/models/m", json=BY_DATE)
    assert send(client, "/models/m/predict", ["1/10/2021"], day_first=False)["predictions"] == [1.5]
    send(client, "/datasets/d/rows", ["1/10/2021"], day_first=False)
    assert last_dates(client, 1) == ["2021-01-10"]
    assert sold(client.get("/datasets/d"))["day_first"] == before
    assert send(client, "/datasets/d/rows", ["13/1/2021"], day_first=False)["status"] == 422


def test_a_few_cells_that_are_no_dates_are_kept_and_new_ones_are_refused(client):
    reply = put(client, table([*(f"{moment:%F}" for moment in MOMENTS), "TBD", "2021-02-30"]))
    assert (sold(reply)["type"], sold(reply)["missing"]) == ("date", 2)
    assert "not_a_date" in reply.text
    assert "TBD" in client.get("/datasets/d/rows?format=csv").text
    assert "imputed" in client.post("/predict", json=BY_DATE | {"rows": [["TBD"]]}).text
    for cell, named in ("soon", "no date"), (True, "a string"), ("3/4/2020", "either number"):
        assert named in client.post("/predict", json=BY_DATE | {"rows": [[cell]]}).json()["detail"]


def test_plain_metrics_use_a_date_as_days_only_if_it_is_listed(client):
    put(client, SALES)
    usual = client.post("/predict", json={"dataset": "d", "k": 1, "rows": [[2]]}).json()
    assert usual["spec"]["features"] == ["area"]
    days = np.array([0, 49, 159, (49 + 159) / 3])
    for fields, unit in ({}, 1), ({"scaling": "standard"}, days.std()), ({"metric": "gower"}, 159):
        request = BY_DATE | {"k": 4, "rows": [["2020-01-10"]], "scaling": "none"} | fields
        found = client.post("/neighbors", json=request).json()["neighbors"][0]
        assert [own["distance"] for own in found] == pytest.approx(np.sort(days + 3) / unit)


def test_the_learned_metric_uses_a_date_by_default(client):
    days = [date(2020, 1, 1) + timedelta(i) for i in range(200)]
    lines = (f"{day},{i % 3},{10.5 if i < 100 else 20.5}\n" for i, day in enumerate(days))
    put(client, "sold,area,y\n" + "".join(lines))
    client.put("/models/m", json={"dataset": "d", "metric": "learned"})
    reply = client.post(
        "/predict", json={"model": "m", "rows": [["2020-02-01", 1], ["2020-06-01", 1]]}
    )
    assert reply.json()["predictions"] == pytest.approx([10.5, 20.5], abs=1)


def test_queries_mean_the_same_by_every_way_in_and_may_have_unknown_columns(client):
    put(client, SALES)
    client.put("/models/m", json=BY_DATE)
    rows = [{"updated_at": {"by": "me"}, "sold": "01/03/2020"}]
    assert client.post("/predict", json={"model": "m", "rows": rows}).json()["predictions"] == [2.5]
    from_file = client.post("/models/m/predict", content="updated_at,sold\nnow,01/03/2020\n")
    assert from_file.json()["predictions"] == [2.5]
    inputs = [
        {"name": "trace", "datatype": "INT64", "shape": [3], "data": [1, 2, 3]},
        {"name": "sold", "datatype": "BYTES", "shape": [1], "data": ["01/03/2020"]},
    ]
    output = client.post("/v2/models/m/infer", json={"inputs": inputs}).json()["outputs"][0]
    assert (output["shape"], output["data"]) == ([1], [2.5])
    misspelled = client.post("/predict", json={"model": "m", "rows": [{"sodl": "2020-01-01"}]})
    assert "lacks 'sold', and has 'sodl'" in misspelled.json()["detail"]


def test_an_estimator_reads_the_dates_of_a_frame():
    X = pd.DataFrame({"sold": pd.to_datetime(["2020-01-01", "2021-01-01", None])})
    model = NearkinRegressor(k=1, features=["sold"])
    with pytest.warns(UserWarning, match="mean"):
        assert model.fit(X, [1.5, 2.5, 3.5]).predict(X).tolist() == [1.5, 2.5, 3.5]
    assert model.column_types_ == {"sold": "date"}


def test_the_order_can_be_given_at_the_upload_or_later(client):
    content = table(["01/02/2020", "01/03/2020"])
    assert sold(put(client, content, "&day_first=true"))["last"] == "2020-03-01"
    client.delete("/datasets/d")
    assert "`day_first`" in put(client, content, "&date=sold").json()["detail"]
    put(client, content)
    reply = client.patch("/datasets/d", json={"date": ["sold"], "day_first": False})
    assert sold(reply)["last"] == "2020-01-03"
    assert sold(client.patch("/datasets/d", json={"category": ["sold"]}))["n_levels"] == 2


@pytest.mark.parametrize("metric", ["euclidean", "learned"])
@pytest.mark.parametrize("former", ["ignore", "category"])
def test_an_upload_under_a_stored_model_keeps_the_types_that_it_expects(client, former, metric):
    put(client, SALES, f"&{former}=sold")
    client.put("/models/m", json={"dataset": "d", "k": 1, "metric": metric})
    request = {"model": "m", "rows": [{"sold": "02/03/2020", "area": 2}]}
    before = client.post("/predict", json=request).json()["predictions"]
    reply = put(client, SALES)
    assert (sold(reply)["type"], "type_kept" in reply.text) == (former, True)
    assert client.post("/predict", json=request).json()["predictions"] == before
    assert sold(put(client, SALES, "&date=sold&force=true"))["type"] == "date"


@pytest.mark.parametrize("cells", [["01/02/2020", "01/03/2020"], ["2020-02-01", "2020-03-01"]])
def test_an_upload_under_a_stored_model_keeps_an_order_that_it_does_not_show(client, cells):
    put(client, SALES)
    client.put("/models/m", json=BY_DATE)
    assert sold(put(client, table(cells), "&date=sold&force=true"))["last"] == "2020-03-01"
    assert sold(put(client, table(cells)))["last"] == "2020-03-01"
    reply = client.post("/predict", json={"model": "m", "rows": [["02/03/2020"]]})
    assert reply.json()["predictions"] == [1.5]


def test_a_stored_model_does_not_silently_change_its_order_of_day_and_month(client):
    put(client, SALES)
    client.put("/models/m", json=BY_DATE)
    reply = put(client, table(["01/13/2020", "03/02/2020", "06/20/2020"]))
    assert (reply.status_code, "day first" in reply.text) == (409, True)


def test_a_test_dataset_is_read_in_its_own_order(client):
    put(client, SALES)
    content = "sold,area,y\n01/13/2020,1,1.5\n03/02/2020,2,2.5\n"
    client.put("/datasets/t?target=y", content=content)
    validation = {"type": "dataset", "name": "t"}
    assert client.ask("/evaluate", validation=validation, **BY_DATE)["metrics"]["rmse"] == 0
