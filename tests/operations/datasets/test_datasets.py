"""Creating, changing, reading and deleting datasets."""

import io

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearkin.core.table import edits
from nearkin.formats import MEDIA_TYPES
from tests.files import as_file

CSV = "key,x,colour,y\nk0,1,red,a\nk1,2,blue,b\nk2,,red,a\n"


@pytest.fixture
def client(stored_client):
    return stored_client


@pytest.fixture
def first(client):
    return client.upload("d", CSV, target="y", id="key")


def stored(client):
    return [
        (row["row"], *row["values"].values())
        for row in client.get("/datasets/d/rows").json()["rows"]
    ]


def test_a_description_tells_what_was_uploaded(client, first):
    assert first == client.get("/datasets/d").json()
    assert (first["n_rows"], first["classes"], first["class_counts"]) == (3, ["a", "b"], [2, 1])
    key, x, colour, y = first["columns"]
    assert (key["type"], y["type"]) == ("id", "target")
    assert x == {
        "name": "x",
        "type": "number",
        "missing": 1,
        "min": 1,
        "max": 2,
        "mean": 1.5,
        "std": 0.5,
    }
    assert colour["levels"] == [{"level": "red", "count": 2}, {"level": "blue", "count": 1}]
    entry = {"name": "d", "version": first["version"], "task": "classification", "n_rows": 3}
    assert client.get("/datasets").json()["datasets"] == [entry]


def test_duplicates_and_constant_columns_are_warned_of(client):
    reply = client.upload("d", "x,c,y\n1,k,a\n2,k,b\n1,k,a\n1,k,b\n", target="y")
    warnings = {warning["code"]: warning for warning in reply["warnings"]}
    assert warnings["duplicate_rows"]["rows"] == [2]
    assert "'c'" in warnings["constant_column"]["message"]


def test_statuses_and_versions_through_a_datasets_life(client):
    def put():
        return client.put("/datasets/d?target=y", content=CSV)

    replies = [put(), put()]
    assert client.refusal("/datasets", 409, name="d", X=[[1]], y=[1])
    assert [client.delete("/datasets/d").status_code for _ in range(2)] == [204, 404]
    replies.append(put())
    assert [reply.status_code for reply in replies] == [201, 200, 201]
    versions = [reply.json()["version"] for reply in replies]
    assert versions == sorted(set(versions))
    assert [reply.headers["etag"] for reply in replies] == [f'"{version}"' for version in versions]


@pytest.mark.parametrize(
    ("path", "content", "cause"),
    [
        ("/datasets/d?target=y", "x,y\n1,a\n2,b,c\n", "3"),
        ("/datasets/d", CSV, "'colour'"),
        ("/datasets/d?target=y&ignroe=x", CSV, "ignroe"),
        ("/datasets/d?target=y", "x,y\n1e305,a\n", "1e+305"),
        ("/datasets/.d?target=y", CSV, "pattern"),
    ],
)
def test_a_failed_replace_leaves_the_dataset_whole(client, first, path, content, cause):
    before, response = stored(client), client.put(path, content=content)
    assert (response.status_code, cause in response.json()["detail"]) == (422, True), response.text
    assert (client.get("/datasets/d").json(), stored(client)) == (first, before)


def test_appends_replace_by_id_and_row_numbers_are_never_reused(client, first):
    assert client.delete("/datasets/d/rows?row=2").json()["n_rows"] == 2
    rows = [{"key": key, "x": 7, "colour": "pink", "y": "c"} for key in ("k9", "k0")]
    assert client.ask("/datasets/d/rows", rows=rows)["classes"] == ["b", "c"]
    client.post("/datasets/d/rows", content="Y;X;KEY;Colour\nb;8;k5;red\n").raise_for_status()
    client.ask("/datasets/d/rows", X=[["k6", 9.5, "red"]], y=["b"])
    client.delete("/datasets/d/rows?id=k1").raise_for_status()
    assert stored(client) == [
        (0, "k0", 7, "pink", "c"),
        (3, "k9", 7, "pink", "c"),
        (4, "k5", 8, "red", "b"),
        (5, "k6", 9.5, "red", "b"),
    ]
    reply = client.ask("/predict", dataset="d", k=2, rows=[[10, "red"]], include=["neighbors"])
    assert [(n["row"], n["id"]) for n in reply["neighbors"][0]] == [(5, "k6"), (4, "k5")]


@pytest.mark.parametrize(
    ("query", "status"),
    [("row=0&row=7", 404), ("id=k7", 404), ("", 422), ("row=0&row=1&id=k2", 422)],
)
def test_a_delete_that_cannot_be_whole_deletes_nothing(client, first, query, status):
    assert client.delete(f"/datasets/d/rows?{query}").status_code == status
    assert client.get("/datasets/d").json() == first


def test_if_match_makes_a_retry_safe(client, first):
    headers = {"if-match": f'"{first["version"]}"'}
    row = [{"key": "k3", "x": 1, "colour": "red", "y": "a"}]
    statuses = [
        client.post("/datasets/d/rows", json=row, headers=headers).status_code for _ in "12"
    ]
    assert statuses == [200, 412]
    for method, path in (
        ("put", "d?target=y"),
        ("put", "e?target=y"),
        ("delete", "d"),
        ("delete", "d/rows?row=0"),
    ):
        assert (
            client.request(method, f"/datasets/{path}", content=CSV, headers=headers).status_code
            == 412
        )
    assert len(stored(client)) == 4


def test_many_appends_leave_few_segments(client):
    client.ask("/datasets", name="d", X=[[0]] * 100, y=[0] * 100)
    for i in range(200):
        client.ask("/datasets/d/rows", X=[[i]], y=[1])
    assert len(client.app.state.runner.catalog.state.datasets["d"].table.segments) <= 8
    page = client.get("/datasets/d/rows?offset=298&limit=5").json()
    assert (page["total"], [row["values"]["x0"] for row in page["rows"]]) == (300, [198, 199])
    assert client.get("/datasets/d/rows?offset=999").json()["rows"] == []


def answers(client):
    reply = client.ask(
        "/evaluate", dataset="d", scaling="standard", weighting="distance", include=["rows"]
    )
    return reply["rows"]


def a_table():
    random = np.random.default_rng(0)
    x = [None, *random.normal(size=59).round(6).tolist()]
    colour = random.choice(["red", "blue", "grün"], 60).tolist()
    return pa.table(
        {"x": x, "n": random.integers(5, size=60), "colour": colour, "y": ["a", "b"] * 30}
    )


@pytest.mark.parametrize("format", ["csv", "parquet", "arrow", "jsonl", "json", "xlsx"])
def test_every_format_gives_the_same_answers_raw_or_multipart(client, format):
    client.ask("/datasets", name="d", target="y", rows=a_table().to_pylist())
    expected, content = answers(client), as_file(a_table(), format)
    for sent in (
        {"content": content, "headers": {"content-type": MEDIA_TYPES[format]}},
        {"files": {"file": (f"*.{format}", content)}},
    ):
        assert client.put("/datasets/d?target=y", **sent).status_code == 200
        assert answers(client) == expected


def test_a_form_needs_one_field_called_file(client):
    response = client.put("/datasets/d", files={"upload": CSV.encode()}, data={"target": "y"})
    assert "one field `file`" in response.json()["detail"]
    broken = client.put("/datasets/d", content=CSV, headers={"content-type": "multipart/form-data"})
    assert broken.status_code == 422


def test_a_table_in_several_segments_answers_and_exports_as_one(client, monkeypatch):
    client.upload("d", as_file(a_table(), "csv"), target="y")
    expected = [row["probabilities"] for row in answers(client)]
    catalog = client.app.state.runner.catalog
    monkeypatch.setattr(catalog, "layout", edits.Layout(max_bytes=500))
    client.upload("d", as_file(a_table(), "csv"), target="y")
    assert len(catalog.state.datasets["d"].table.segments) > 1
    np.testing.assert_allclose(
        [row["probabilities"] for row in answers(client)], expected, rtol=1e-12
    )
    exported = client.get("/datasets/d/rows?format=parquet").content
    assert pq.read_table(io.BytesIO(exported)).to_pylist() == a_table().to_pylist()


def test_exported_csv_keeps_formulas_as_text(client):
    client.ask("/datasets", name="d", target="y", rows=[{"x": -1, "note": "=1+1", "y": "@a"}])
    assert client.get("/datasets/d/rows?format=csv").text.splitlines()[1] == '-1,"\'=1+1","\'@a"'


def test_what_cannot_fit_the_budget_is_refused_and_the_server_goes_on(make_client):
    client = make_client(memory_budget="20MB", max_rows=3_000_000)
    client.upload("d", CSV, target="y")
    zeros = pa.table({"x": np.zeros(2_000_000), "z": np.zeros(2_000_000), "y": np.zeros(2_000_000)})
    for content, format in (as_file(zeros, "parquet"), "parquet"), (b"1,2\n" * 6_000_000, "csv"):
        response = client.put(f"/datasets/d?target=y&format={format}", content=content)
        assert (response.status_code, "budget" in response.json()["detail"]) == (413, True)
    assert len(stored(client)) == 3


def test_caches_give_way_within_the_budget_and_go_with_their_dataset(make_client):
    client = make_client(memory_budget="6MB")
    cache, X = client.app.state.runner.cache, np.random.default_rng(0).normal(size=(4000, 30))
    columns = {f"x{j}": column for j, column in enumerate(X.T)} | {"y": [0, 1] * 2000}
    client.upload("d", as_file(pa.table(columns), "arrow"), target="y", format="arrow")
    for weight in range(2, 22):
        metric = {"type": "manhattan", "weights": {"x0": weight}}
        reply = client.ask("/predict", dataset="d", k=1, metric=metric, rows=X[:2].tolist())
        assert reply["predictions"] == [0, 1]
        assert 0 < cache.cached_bytes <= cache.budget - cache.dataset_bytes
    client.delete("/datasets/d")
    assert (cache.cached_bytes, cache.dataset_bytes) == (0, 0)


def test_long_integers_in_json_keep_their_digits(client):
    rows = [{"key": 10**22 + i, "x": i, "y": "a"} for i in range(2)]
    client.ask("/datasets", name="d", target="y", id="key", rows=rows)
    assert [row[1] for row in stored(client)] == [str(10**22), str(10**22 + 1)]


@pytest.mark.parametrize("cell", ["NaN", "1e999", '"\\ud800"', "[" * 3000 + "]" * 3000])
def test_what_json_cannot_hold_is_not_stored(client, cell):
    body = f'{{"name": "d", "X": [[{cell}]], "y": [1]}}'
    headers = {"content-type": "application/json"}
    assert client.post("/datasets", content=body, headers=headers).status_code == 422


@pytest.mark.parametrize(
    "header, line, target",
    [
        ("size,kind", "{i}.5,k{odd}", "kind"),
        ("size,Label,weight", "{i}.5,k{odd},{i}", "Label"),
        ("kind,message", "k{odd},please call me back about order {i} today", "kind"),
        ("kind,size,split", "k{odd},{i}.5,s{odd}", "kind"),
        ("id,price,message", "{i},{i}.5,please call me back about order {i} today", "price"),
        ("ticket_no,team,message", "{i},k{odd},please call me back about order {i} today", "team"),
        ("kind,size,remark", "k{odd},{i}.5,{rare}", "kind"),
        ("PassengerId,lived,age,port", "{i},{odd},{i}.5,{port}", "lived"),
        ("sex,age,port", "k{odd},{i}.5,p{third}", "port"),
        ("sex,age,bought", "k{odd},{i}.5,{late}", "bought"),
        ("sale_price,rooms,ward", "{i}.5,{odd},w{third}", "sale_price"),
        ("message", "please call me back about order {i} today", None),
    ],
)
def test_columns_proposes_a_target_that_could_be_predicted(client, header, line, target):
    def fill(i):
        gaps = {
            "rare": "odd" * (i < 9),
            "port": f"p{i % 3}" * (i > 1),
            "late": "yn"[i % 2] * (i < 150),
        }
        return line.format(i=i, odd=i % 2, third=i % 3, **gaps)

    content = "\n".join([header, *map(fill, range(200))])
    assert client.post("/columns", content=content).json()["target"] == target


def test_columns_lists_a_workbooks_sheets_even_if_the_first_is_empty(client):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.create_sheet("Sales").append(["units", "price"])
    book.save(content)
    first = client.post("/columns?format=xlsx", content=content.getvalue()).json()
    assert (first["sheets"], first["columns"]) == (["Sheet", "Sales"], [])
    other = client.post("/columns?format=xlsx&sheet=Sales", content=content.getvalue()).json()
    assert (other["sheets"], other["columns"]) == (["Sales", "Sheet"], ["units", "price"])


def test_columns_names_a_files_columns_and_stores_nothing(client):
    named = client.post("/columns?skip=1", content='title\na;"b;c"\n1;2\n').json()
    assert named["columns"] == ["a", "b;c"]
    assert client.get("/datasets").json()["datasets"] == []
    assert client.post("/columns?format=parquet", content="a,b\n").status_code == 422
