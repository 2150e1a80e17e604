import uuid

import pandas as pd
import pyarrow as pa
import pytest

from tests.formats.samples import parquet

CSV = {"Content-Type": "text/csv"}


def put(client, content, options="target=y"):
    reply = client.put(f"/datasets/d?{options}", content=content)
    assert reply.is_success, reply.text
    return reply.json()


def append(client, content, options=""):
    return client.post(f"/datasets/d/rows?{options}", content=content, headers=CSV).json()


def values(client):
    return [row["values"] for row in client.get("/datasets/d/rows").json()["rows"]]


def predict(client, *rows):
    return client.post("/predict", json={"dataset": "d", "k": 1, "rows": list(rows)}).json()


def messages(reply):
    return {warning["code"]: warning["message"] for warning in reply["warnings"]}


@pytest.mark.parametrize(
    ("first", "second", "query"),
    [("A ", "B ", "A "), ("true", "false", "True"), ("2", "3", "2.0"), ("", "B", "NA")],
)
def test_a_value_means_the_same_by_every_way_in(client, first, second, query):
    put(client, f"c,y\n{first},1.5\n{second},9.5\n", "target=y&category=c")
    client.put("/models/m", json={"dataset": "d", "k": 1})
    frame = parquet(pa.table({"c": [query]}))
    replies = [
        predict(client, {"c": query}),
        client.post("/models/m/predict", content=f"c\n{query}\n", headers=CSV).json(),
        client.post("/models/m/predict?format=parquet", content=frame).json(),
    ]
    assert [(reply["predictions"], reply["warnings"]) for reply in replies] == [([1.5], [])] * 3


def test_a_stored_level_that_looks_missing_still_matches(client):
    rows = [{"c": "NA", "y": 1.5}, {"c": None, "y": 9.5}]
    client.post("/datasets", json={"name": "d", "target": "y", "rows": rows})
    assert predict(client, ["NA"], [None])["predictions"] == [1.5, 9.5]


def test_query_warnings_name_an_unseen_level_and_an_empty_text(client):
    put(client, "c,t,y\nA,good day,1.5\nB,bad day,9.5\n", "target=y&text=t")
    found = messages(predict(client, ["Zed", " "]))
    assert "'Zed'" in found["unseen_category"]
    assert "'t'" in found["empty_text"]
    assert messages(predict(client, [None, "day"]))["unseen_category"].endswith(": '(missing)'.")


def test_an_evaluation_warns_only_if_it_uses_an_identifier(client):
    put(
        client,
        "id,x,y\n1000,1.0,a\n5000,1.1,a\n9000,1.2,a\n1010,9.0,b\n5010,9.1,b\n9010,9.2,b\n9010,9.3,b\n",
    )
    request = {"dataset": "d", "k": 1}
    assert "`group`" in messages(client.post("/evaluate", json=request).json())["id_like"]
    assert "id_like" not in messages(
        client.post("/evaluate", json=request | {"features": ["x"]}).json()
    )


def test_markers_hold_for_appends_and_queries_after_a_restart(make_client, sqlite_url):
    put(make_client(store=sqlite_url), "c,x,y\nEU,1,1.5\nEU,-999,2.5\n", "target=y&missing=-999")
    client = make_client(store=sqlite_url)
    append(client, "c,x,y\nNA,-999.0,3.5\n")
    assert values(client)[1:] == [
        {"c": "EU", "x": None, "y": 2.5},
        {"c": "NA", "x": None, "y": 3.5},
    ]
    assert "1 of 1 rows lack" in messages(predict(client, ["NA", -999]))["imputed"]


def test_an_append_warns_about_new_classes(client):
    put(client, "x,y\n1,yes\n2,no\n")
    assert "new_class" not in messages(append(client, "x,y\n3,yes\n"))
    assert "'yse', 'nope'" in messages(append(client, "x,y\n3,yse\n4,nope\n"))["new_class"]


def test_an_upsert_finds_its_row_and_keeps_omitted_cells(client):
    put(client, "k,note,x,y\n1.0,keep,1,a\n2.0,too,2,b\n", "target=y&id=k&ignore=note")
    assert append(client, "k,x,y\n1,5,a\n")["n_rows"] == 2
    assert values(client)[0] == {"k": 1, "note": "keep", "x": 5, "y": "a"}
    rows = [{"k": 1, "x": 5, "y": "a"}, {"k": 2, "x": 5, "y": "a", "note": "new"}]
    client.ask("/datasets/d/rows", rows=rows)
    assert [row["note"] for row in values(client)] == ["keep", "new"]


@pytest.mark.parametrize("is_binary", [True, False])
def test_a_dashed_uuid_replaces_its_row(client, is_binary):
    key = uuid.UUID(int=2**127 + 5)
    keys = pa.array([key.bytes], pa.uuid()) if is_binary else [key.hex]
    put(
        client, parquet(pa.table({"k": keys, "x": [1], "y": ["a"]})), "target=y&id=k&format=parquet"
    )
    append(client, f"k,x,y\n{key},5,a\n")
    assert values(client) == [{"k": str(key), "x": 5, "y": "a"}]


def test_two_targets_are_refused(client):
    reply = client.put("/datasets/d?target=y&target=z", content="x,y,z\n1,a,b\n")
    assert (reply.status_code, "'y', 'z'" in reply.json()["detail"]) == (422, True)


@pytest.mark.parametrize(
    ("rows", "queries", "options"),
    [
        ("a,1,9\nb,9,1\n", "9,1\n1,9\n", "header=false"),
        ("1 1:1 2:9\n2 1:9\n", "0 1:9\n0 1:-99\n", "format=libsvm"),
    ],
)
def test_a_label_first_file_without_names_is_predicted(client, rows, queries, options):
    classes = put(client, rows, f"{options}&target={'y' if ':' in rows else 'x0'}")["classes"]
    client.put("/models/m", json={"dataset": "d", "k": 1})
    reply = client.post(f"/models/m/predict?{options}", content=queries, headers=CSV).json()
    assert reply["predictions"] == classes[::-1]


@pytest.mark.parametrize(
    "fields", [{"scaling": "standard"}, {"metric": "gower"}, {"metric": "mahalanobis"}]
)
def test_distances_to_one_row_warn_that_they_are_zero(client, fields):
    reply = client.post("/distances", json={"X": [[1, 2]], "Z": [[3, 5]], **fields}).json()
    assert "'x0', 'x1'" in messages(reply)["constant_column"]


def test_gower_can_skip_missing_cells(client):
    metric = {"type": "gower", "missing": "skip"}
    rows = [[0, None, "a"], [0, 10, None], [4, 0, "b"], [1, 5, "a"]]
    found = client.post("/distances", json={"X": rows, "metric": metric}).json()["distances"]
    assert found[0] == [0, 0, 1, 0.125]
    assert found[2][3] == pytest.approx((0.75 + 0.5 + 1) / 3)
    pair = client.post("/distances", json={"X": [[0, None], [0, 10]], "metric": metric})
    assert pair.json()["distances"] == [[0, 0], [0, 0]]
    put(client, "x,y\n1,a\n")
    assert (
        "/distances"
        in client.put("/models/m", json={"dataset": "d", "k": 1, "metric": metric}).text
    )


def test_retyping_keeps_cells_and_row_numbers(make_client, sqlite_url):
    client = make_client(store=sqlite_url)
    put(client, "k,v,z,y\n1,-,5,a\n2,-,6,a\n3,2.5,7,b\n4,1.5,8,b\n")
    client.delete("/datasets/d/rows?row=0&row=3")
    change = {
        "target": "z",
        "task": "regression",
        "category": ["k"],
        "number": ["v"],
        "missing": ["-"],
    }
    assert (
        client.patch("/datasets/d", json=change, headers={"If-Match": '"999"'}).status_code == 412
    )
    reply = client.patch("/datasets/d", json=change).json()
    assert [c["type"] for c in reply["columns"]] == ["category", "number", "target", "ignore"]
    other = make_client(store=sqlite_url)
    append(other, "k,v,z\n9,-,1\n")
    assert other.get("/datasets/d/rows").json()["rows"] == [
        {"row": 1, "values": {"k": 2, "v": None, "z": 6, "y": "a"}},
        {"row": 2, "values": {"k": 3, "v": 2.5, "z": 7, "y": "b"}},
        {"row": 4, "values": {"k": 9, "v": None, "z": 1, "y": None}},
    ]


@pytest.mark.parametrize(
    "change",
    [{"number": ["c"]}, {"number": ["zip"]}, {"number": ["big"]}, {"id": "y"}, {}],
)
def test_retyping_refuses_to_lose_cells(client, change):
    before = put(
        client, f"c,zip,x,big,y\np,01,,{2**60 + 1},a\nq,02,2,3,b\n", "target=y&category=big"
    )
    assert client.patch("/datasets/d", json=change).status_code == 422
    assert client.get("/datasets/d").json() == before


def test_another_target_under_a_stored_model_needs_force(client):
    content = "x,z,y\n1,p,a\n2,q,b\n"
    put(client, content)
    client.put("/models/m", json={"dataset": "d", "k": 1, "features": ["x"]})
    assert client.put("/datasets/d?target=z", content=content).status_code == 409
    assert client.patch("/datasets/d", json={"target": "z"}).status_code == 409
    assert client.patch("/datasets/d?force=true", json={"target": "z"}).json()["classes"] == [
        "p",
        "q",
    ]


@pytest.mark.parametrize(
    ("name", "options", "read"),
    [
        (
            "breast-cancer-wisconsin.data",
            "target=x10&header=false",
            {"header": None, "na_values": "?"},
        ),
        ("breast-cancer.csv", "target=x9&header=false", {"header": None, "quotechar": "'"}),
        ("ecoli.data", "target=x8&header=false", {"header": None, "sep": r"\s+"}),
        ("housing.data", "target=x13&header=false", {"header": None, "sep": r"\s+"}),
        ("titanic.csv", "target=Survived&number=PassengerId", {}),
    ],
)
def test_public_files_load_as_pandas_reads_them(client, reference_data, name, options, read):
    path = reference_data / "files" / name
    put(client, path.read_bytes(), options)
    page = client.get("/datasets/d/rows?limit=1000").json()["rows"]
    frame = pd.read_csv(path, **read).astype(object)
    assert [list(row["values"].values()) for row in page] == frame.where(
        frame.notna(), None
    ).to_numpy().tolist()


@pytest.mark.parametrize(
    ("name", "options", "shape"),
    [
        ("deaths.xlsx", "target=Profession&format=xlsx", (10, 6)),
        ("datasets.xls", "target=mpg&format=xls&sheet=mtcars", (32, 11)),
        ("heart_scale", "target=y&format=libsvm", (270, 14)),
        ("iris.arff", "target=class&format=arff", (150, 5)),
    ],
)
def test_other_public_files_load_whole(client, reference_data, name, options, shape):
    reply = put(client, (reference_data / "files" / name).read_bytes(), options)
    assert (reply["n_rows"], len(reply["columns"])) == shape


def test_retyping_does_not_guess_at_points_or_markers(client):
    put(client, "x;n;r;y\n1,5;1.200;NA;a\n2;950;EU;b\n", "target=y&decimal=,&ignore=n&ignore=r")
    assert "`decimal`" in client.patch("/datasets/d", json={"number": ["n"]}).json()["detail"]
    client.patch("/datasets/d", json={"category": ["r"]}).raise_for_status()
    assert values(client)[0] == {"x": 1.5, "n": "1.200", "r": "NA", "y": "a"}
