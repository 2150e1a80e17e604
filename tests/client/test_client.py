import io
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nearkin import Client, RequestError

FRUIT = {
    "grams": [150.0, 170.0, np.nan, 120.0, 115.0, 110.0],
    "colour": ["red", "red", "red", "yellow", None, "yellow"],
    "kind": ["apple", "apple", "apple", "banana", "banana", "banana"],
}
X, Y = np.array([[0, 0], [0, 1], [5, 5], [5, np.nan]]), np.array([0, 0, 1, 1])


def test_the_client_loads_no_server_code_and_no_frame_library():
    code = "import sys; from nearkin import Client; Client(); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "nearkin.client" in loaded
    assert not loaded & {"fastapi", "numba", "sqlalchemy", "nearkin.core", "pandas", "polars"}


@pytest.mark.parametrize("kind", ["pandas", "polars", "dicts", "path", "bytes"])
def test_every_kind_of_table_uploads_and_appends_alike_with_nan_as_missing(api, tmp_path, kind):
    frame, path = pd.DataFrame(FRUIT, index=list("abcdef")), tmp_path / "früit.parquet"
    frame.to_parquet(path, index=False)
    rows = {
        "pandas": frame,
        "polars": pl.DataFrame(FRUIT),
        "dicts": frame.to_dict("records"),
        "path": path,
        "bytes": frame.to_csv(index=False).encode(),
    }[kind]
    api.upload("fruit", rows, target="kind")
    described = api.append("fruit", rows)
    assert [(c["name"], c["type"], c["missing"]) for c in described["columns"]] == [
        ("grams", "number", 2),
        ("colour", "category", 2),
        ("kind", "target", 0),
    ]
    assert described["class_counts"] == [6, 6]


def test_arrays_go_in_and_come_out(api):
    assert api.upload("points", X, Y)["columns"][1]["missing"] == 1
    reply = api.predict(np.array([[0, 0.2], [5, np.nan]]), dataset="points", k=np.int64(1))
    np.testing.assert_array_equal(reply["predictions"], np.array([0, 1]), strict=True)
    np.testing.assert_array_equal(reply["probabilities"], np.eye(2), strict=True)
    assert reply["warnings"]
    assert api.append("points", X, Y)["n_rows"] == 8
    assert api.predict([[5, 5]], dataset="points", k=1)["predictions"] == [1]


@pytest.mark.parametrize("fields", [{"model": "m"}, {"dataset": "fruit", "k": 1}])
def test_a_frame_gives_a_frame_of_its_kind(api, fields):
    frame = pd.DataFrame(FRUIT)
    api.upload("fruit", frame[["grams", "colour"]], frame["kind"], target="kind")
    assert api.append("fruit", frame[["grams", "colour"]], frame["kind"])["n_rows"] == 12
    api.save_model("m", dataset="fruit", k=1)
    queries = {"colour": ["yellow", None], "grams": [111.0, 169.0]}
    reply = api.predict(pd.DataFrame(queries, index=[7, 3]), **fields)
    assert reply["predictions"].to_dict() == {7: "banana", 3: "apple"}
    assert reply["probabilities"]["apple"].to_dict() == {7: 0, 3: 1}
    reply = api.predict(pl.DataFrame(queries), **fields)
    assert reply["predictions"].to_list() == ["banana", "apple"]
    assert reply["probabilities"].rows(named=True)[0] == {"apple": 0, "banana": 1}


def test_fields_beside_a_frame_override_the_stored_model(api):
    api.upload("points", X, Y)
    api.save_model("m", dataset="points", k=1)
    frame = pd.DataFrame({"x0": [0], "x1": [0]})
    assert api.predict(frame, model="m", k=4)["probabilities"].loc[0].tolist() == [0.5, 0.5]
    assert api.predict(frame, model="m", include=[])["probabilities"] is None
    assert api.predict(frame, model="m", include=None)["probabilities"].shape == (1, 2)


def test_a_file_is_predicted_by_a_stored_model(api, tmp_path):
    (path := tmp_path / "new.csv").write_text("x0;x1\n0,5;0\n5;4,5\n")
    api.upload("points", X, Y)
    api.save_model("m", dataset="points", k=1)
    assert api.predict(path, model="m", decimal=",")["predictions"] == [0, 1]
    assert api.predict(path, dataset="points", k=1, decimal=",")["predictions"] == [0, 1]
    assert api.predict(path, model="m", k=4, decimal=",")["probabilities"] == [[0.5, 0.5]] * 2


@pytest.mark.parametrize("fields", [{"model": "m"}, {"dataset": "points", "k": 1}])
def test_a_file_is_scored_into_a_file_with_its_own_columns(api, fields):
    api.upload("points", X, Y)
    api.save_model("m", dataset="points", k=1)
    frame = pd.DataFrame({"who": ["ann", "bo"], "x0": [0, 5], "x1": [0, None]})
    reply = api.predict_file(frame, "parquet", keep_columns=True, **fields)
    scored = pd.read_parquet(io.BytesIO(reply["content"]))
    assert scored[["who", "prediction"]].to_numpy().tolist() == [["ann", 0], ["bo", 1]]
    assert "imputed" in reply["warning_codes"]


@pytest.mark.parametrize("wrap", [list, np.array, pd.Series, pl.Series])
def test_strings_are_the_rows_of_a_text_model(api, wrap):
    api.upload("notes", wrap(["ripe red apple", "a long banana"]), ["apple", "banana"])
    described = api.append("notes", wrap(["sour lemon"]), ["lemon"])
    assert (described["n_rows"], described["columns"][0]["type"]) == (3, "text")
    texts, fields = wrap(["bananas", "lemons"]), {"dataset": "notes", "k": 1}
    assert list(api.predict(texts, **fields)["predictions"]) == ["banana", "lemon"]
    assert [own[0]["row"] for own in api.neighbors(texts, **fields)["neighbors"]] == [1, 2]


@pytest.mark.parametrize("kind", ["pandas", "polars", "array"])
def test_without_pyarrow_rows_go_as_json_and_give_the_same_answers(api, monkeypatch, kind):
    frame = pd.DataFrame(FRUIT).assign(crate=pd.Categorical([7, 7, 8, 8, 9, 9]))
    y = frame.pop("kind")
    rows = {"pandas": frame, "polars": pl.DataFrame(FRUIT).drop("kind"), "array": X[[0, 1, 2] * 2]}

    def answers():
        columns = api.upload("d", rows[kind], y)["columns"]
        api.save_model("m", dataset="d", k=2)
        return columns, np.array(api.predict(rows[kind], model="m")["probabilities"]).tolist()

    with_arrow = answers()
    for module in "files", "values":
        monkeypatch.setattr(f"nearkin.client.{module}.has_arrow", lambda: False)
    assert answers() == with_arrow


def test_a_name_that_is_taken_is_kept_if_asked(api):
    api.upload("points", X, Y, replace=False)
    api.save_model("m", dataset="points", k=1, replace=False)
    with pytest.raises(RequestError, match="exists"):
        api.upload("points", X[:2], Y[:2], replace=False)
    with pytest.raises(RequestError, match="exists"):
        api.save_model("m", dataset="points", k=2, replace=False)


def test_rows_and_models_are_read_and_deleted(api):
    version = api.upload("points", X, Y)["version"]
    assert api.delete_rows("points", row=np.array([0, 2]), if_match=version)["n_rows"] == 2
    with pytest.raises(RequestError) as stale:
        api.append("points", X, Y, if_match=version)
    assert (stale.value.status, stale.value.code) == (412, "version_mismatch")
    assert [row["row"] for row in api.rows("points", offset=1)["rows"]] == [3]
    assert pd.read_parquet(io.BytesIO(api.export("points")))["x0"].tolist() == [0, 5]
    api.save_model("m", dataset="points", k=2)
    assert api.model("m")["k"] == api.models()["models"][0]["k"] == 2
    api.delete_dataset("points", force=True)
    api.delete_model("m")
    assert api.datasets()["datasets"] == api.models()["models"] == []


def test_distances_come_in_the_kind_of_the_rows(api):
    points = np.array([[0, 0], [3, 4]])
    assert api.distances(points)["distances"].sum() == 10
    frame = pd.DataFrame(points, index=["a", "b"])
    assert api.distances(frame, metric="manhattan")["distances"].loc["a", "b"] == 7
    assert api.distances(pl.DataFrame(points), [[0, 1]])["distances"].shape == (2, 1)


def test_each_computing_method_gives_its_routes_reply(samples):
    api, iris = Client(http=samples), {"dataset": "iris", "positive_label": "virginica"}
    for method, fields in {
        "evaluate": iris,
        "curves": iris,
        "thresholds": iris | {"goal": {"type": "youden"}},
        "tune": iris | {"grid": {"k": [1, 3]}},
        "compare": {"a": {"dataset": "iris"}, "b": {"dataset": "iris", "k": 1}},
        "bayes_error": {"dataset": "iris"},
    }.items():
        assert getattr(api, method)(**fields) == samples.ask(
            f"/{method.replace('_', '-')}", **fields
        )


def test_a_plot_comes_as_bytes_in_its_format_also_from_a_job(samples):
    api = Client(http=samples)
    assert api.plot("confusion", dataset="iris").startswith(b"<svg")
    assert api.plot("confusion", "png", dataset="iris", progress=[].append).startswith(b"\x89PNG")


def test_series_are_taken_as_another_models_output(api):
    truth = pd.Series(["a", "b", "b"], dtype="category")
    reply = api.evaluate(y_true=truth, y_score=pl.Series([0.1, 0.8, 0.4]), positive_label="b")
    assert reply["confusion"]["matrix"] == [[1, 0], [1, 1]]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda api: api.predict(np.array([[np.inf, 0]]), dataset="points"), "infinite"),
        (lambda api: api.evaluate(dataset="points", threshold=np.nan), "NaN"),
        (lambda api: api.predict([[object()]], dataset="points"), "cannot be sent"),
        (lambda api: api.predict(b"x", dataset="d", metric={"A": np.eye(200)}), "save_model"),
        (lambda api: api.upload("points", X), "`y`"),
        (lambda api: api.append("points", X), "`y`"),
        (lambda api: api.upload("fruit", pl.LazyFrame(FRUIT), target="kind"), "collect"),
        (lambda api: api.upload("points", X, Y[:2]), "4 rows but `y` has 2"),
        (lambda api: api.upload("points", [[1], [1, 2]], [0, 1]), "one length"),
        (lambda api: api.upload("points", pd.DataFrame({"a": [1, "b"]}), target="a"), "frame"),
    ],
)
def test_what_cannot_be_sent_faithfully_is_refused_before_sending(api, call, cause):
    with pytest.raises(RequestError, match=cause) as refusal:
        call(api)
    assert refusal.value.status is None


@pytest.mark.parametrize("name", ["points/rows", "..", "", "points?force=true", "points#"])
def test_a_name_stays_one_path_segment(api, name):
    api.upload("points", X, Y)
    for call in (api.dataset, api.delete_dataset):
        with pytest.raises(RequestError) as refusal:
            call(name)
        assert refusal.value.code == "invalid_input"
    assert api.dataset("points")["n_rows"] == 4


@pytest.mark.parametrize("wrap", [pd.Series, pd.Categorical])
def test_a_categorical_y_means_classes(api, wrap):
    y = wrap(pd.Categorical(np.arange(60) % 30))
    assert api.upload("points", np.arange(60.0)[:, None], y)["task"] == "classification"


@pytest.mark.parametrize("convert", [np.array, pd.DataFrame])
def test_a_refused_row_leaves_the_other_predictions_their_type(api, convert):
    rows, fields = convert([[0.0, 0.0], [90.0, 90.0]]), {"k": 1, "abstain": {"max_distance": 1}}
    if convert is pd.DataFrame:
        rows.columns = [column["name"] for column in api.upload("d", X, Y)["columns"][:2]]
    api.upload("d", X, Y)
    labels = list(api.predict(rows, dataset="d", top=1, **fields)["predictions"])
    assert list(map(repr, labels)) == ["0", "None"]
    api.upload("d", X, Y + 0.5)
    numbers = api.predict(rows, dataset="d", **fields)["predictions"]
    np.testing.assert_array_equal(numbers, [0.5, np.nan])
    assert numbers.dtype == np.float64
