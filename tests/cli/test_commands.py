import io
import json
import os
import subprocess
import sys
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path

import httpx
import pandas as pd
import pytest
from typer.testing import CliRunner

from nearkin import Client
from nearkin.cli import app
from tests.operations.upkeep.streams import Stream, begin, save, send

FRUIT = "key,grams,kind\na,150,1\nb,170,1\nc,160,1\nd,120,0\ne,115,0\nf,152,0\n"
NEW = "key,grams\nn1,171\nn2,110\n"


@pytest.fixture
def run(client, monkeypatch, tmp_path):
    """Run a command against an app in this process, which has the dataset `fruit`."""
    monkeypatch.setattr("nearkin.client.Client", partial(Client, http=client))
    monkeypatch.chdir(tmp_path)
    Path("fruit.csv").write_text(FRUIT)
    Path("new.csv").write_text(NEW)
    client.upload("fruit", FRUIT, target="kind", id="key", task="classification")

    def run(line, *more, code=0):
        result = CliRunner().invoke(app, [*line.split(), *more], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


def words(result):
    return [line.split() for line in result.stdout.splitlines()]


def test_help_loads_neither_the_server_nor_the_client():
    command = [sys.executable, "-X", "importtime", "-m", "nearkin", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded and "evaluate" in done.stdout
    assert not loaded & {"fastapi", "numba", "sqlalchemy", "nearkin.core", "numpy", "pyarrow"}


def test_upload_describes_the_dataset_and_warns_on_standard_error(run):
    result = run("upload more fruit.csv --target kind --ignore key")
    assert ["key", "ignore", "0"] in [line[:3] for line in words(result)]
    assert "Warning:" in result.stderr and "Warning:" not in result.stdout
    assert json.loads(run("upload more fruit.csv --append --json").stdout)["n_rows"] == 12
    assert ["more", "classification", "12"] in [line[:3] for line in words(run("datasets"))]
    assert "12 rows" in run("datasets more").stdout


def test_retype_changes_a_stored_dataset(run):
    Path("gaps.csv").write_text("v,y\n-,a\n-,b\n1.5,a\n")
    run("upload gaps gaps.csv --target y")
    result = run("retype gaps --number v --missing -")
    assert ["v", "number", "2"] in [line[:3] for line in words(result)]


def test_file_options_reach_the_server(run):
    Path("old.txt").write_bytes("Export\nGröße;Art\n1,5;a\n2,5;b\n".encode("cp1252"))
    result = run("upload old old.txt --target Art --encoding cp1252 --decimal , --skip 1")
    assert ["Größe", "number", "0", "1.5", "to", "2.5,", "mean", "2"] in words(result)


def test_evaluate_shows_the_figures_of_the_route(run, client):
    validation = {"type": "kfold", "folds": 3, "seed": 4}
    metric = {"type": "minkowski", "p": 3}
    expected = client.ask(
        "/evaluate", dataset="fruit", k=1, validation=validation, metric=metric, confidence=0.5
    )
    line = 'evaluate fruit -k 1 --folds 3 --seed 4 --metric {"type":"minkowski","p":3}'
    assert json.loads(run(f"{line} --set confidence=0.5 --json").stdout) == expected
    table = words(run(line))
    assert ["accuracy", f"{expected['metrics']['accuracy']:.4f}"] in [row[:2] for row in table]
    assert ["1", *map(str, expected["confusion"]["matrix"][1])] in table


def test_evaluate_writes_a_report_and_keeps_its_json_clean(run):
    assert json.loads(run("evaluate fruit -k 1 --json --report out.html").stdout)["n"] == 6
    assert "fruit" in Path("out.html").read_text(encoding="utf-8")


def test_evaluate_shows_a_regression(run):
    run("upload weights fruit.csv --target grams --task regression --id key")
    assert ["rmse"] in [line[:1] for line in words(run("evaluate weights -k 2"))]


@pytest.mark.parametrize("labels", [[0, 1], ["0", "1"], [False, True]])
def test_the_positive_label_takes_the_type_of_the_classes(run, client, labels):
    client.ask("/datasets", name="d", X=[[0], [1], [2], [3]], y=labels * 2)
    run("save m d -k 1")
    for source in ("d -k 1", "--model m"):
        line = f"evaluate {source} --json --positive-label {str(labels[0]).lower()}"
        assert repr(json.loads(run(line).stdout)["positive_label"]) == repr(labels[0])


@pytest.mark.parametrize("objective", ["accuracy", "error_rate"])
def test_tune_lists_the_best_cell_first_and_stores_it(run, client, objective):
    result = run(f"tune fruit -k 5 -k 1 --weighting uniform --objective {objective} --save best")
    assert next(line for line in words(result) if line[:1] in (["1"], ["5"]))[0] == "1"
    assert client.get("/models/best").json()["k"] == 1
    assert ["best", "fruit"] in [line[:2] for line in words(run("models"))]


def test_predict_writes_every_row_as_the_server_would(run, client):
    run("save m fruit -k 2")
    served = client.post("/models/m/predict", content=NEW, headers={"Accept": "text/csv"}).text
    assert run("predict m new.csv").stdout == served
    assert run("predict m new.csv -o out.parquet").stdout == ""
    pd.testing.assert_frame_equal(
        pd.read_parquet("out.parquet"), pd.read_csv(io.StringIO(served)), check_dtype=False
    )
    assert json.loads(run("predict m new.csv --json").stdout)["predictions"] == [1, 0]
    assert '"set"' in run("predict m new.csv --coverage 0.5").stdout


def test_predict_needs_no_stored_model_and_can_keep_the_files_columns(run):
    run("save m fruit -k 2")
    assert run("predict --dataset fruit new.csv -k 2").stdout == run("predict m new.csv").stdout
    Path("wide.csv").write_text("note,grams\n007,171\nb,\n")
    result = run("predict --dataset fruit wide.csv -k 1 --keep-columns")
    assert result.stdout.splitlines()[1] == '"007","171",1,0,1'
    assert "imputed" in result.stderr


def test_texts_and_typed_rows_are_predicted_and_searched(run):
    Path("notes.csv").write_text("note,kind\nripe red apple,apple\na long banana,banana\n")
    run("upload notes notes.csv --target kind --text note")
    reply = run('predict --dataset notes -k 1 --json --text bananas --row {"note":"apples"}')
    assert json.loads(reply.stdout)["predictions"] == ["banana", "apple"]
    found = words(run("neighbors notes -k 1 --text bananas --column note"))
    assert ["banana", "a", "long", "banana"] in [line[3:] for line in found]
    assert ["1", "0"] in [line[:2] for line in words(run("neighbors notes -k 1 --id 1"))]
    assert ["1", "5", "f", "2.0000", "0"] in words(run("neighbors fruit -k 1 --id a"))


def test_rows_are_read_edited_and_deleted(run, client):
    run('edit fruit {"key":"a","grams":99}')
    assert words(run('rows fruit --where {"grams":{"lt":100}}'))[3][:2] == ["0", "a"]
    run("delete fruit --id b --row 2")
    run("rows fruit -o left.csv")
    assert pd.read_csv("left.csv")["grams"].tolist() == [99, 120, 115, 152]
    run("save m fruit -k 1")
    run("delete fruit --all", code=1)
    run("delete m --model")
    run("delete fruit --all")
    assert client.get("/datasets").json()["datasets"] == []


def test_columns_plots_and_the_other_routes_have_commands(run, client):
    assert "The likely target is kind." in run("columns fruit.csv").stdout
    run("plot confusion fruit --set k=1 -o chart.json")
    assert "vega-lite" in json.loads(Path("chart.json").read_text())["$schema"]
    expected = client.ask("/thresholds", dataset="fruit", k=3, goal={"type": "youden"})
    line = 'call thresholds fruit --set k=3 --set goal={"type":"youden"}'
    assert json.loads(run(line).stdout) == expected
    assert json.loads(run("call distances --set X=[[0],[2]]").stdout)["distances"][0] == [0, 2]


def test_a_live_model_is_watched_refitted_and_replaced(run, client):
    stream = Stream()
    begin(client, stream.rows(55))
    save(client, "poor", dataset="d", features=["b"], k=1)
    send(client, [row | {"b": row["b"] + 5} for row in stream.rows(200)])
    assert "expected" in (shown := run("performance m").output) and "shift" in shown
    assert "no worse" in run("refit m").output and "replaced" in run("versions m --model").output
    assert "clearly worse" in run("promote m poor", code=1).output
    assert "was forced" in run("promote m poor --force").output
    run("plot performance --model m -o year.svg")


def test_users_text_stays_text(run):
    name, label = "[bold]x[/nope]:smile:", "\x1b[2J\x9b31m"
    rows = [{name: i, "y": label if i % 2 else "[/b]"} for i in range(6)]
    Path("odd.json").write_text(json.dumps(rows))
    described = run("upload odd odd.json --target y").stdout
    assert name in described and "[/b]" in described and "\\x1b[2J\\x9b31m" in described
    refused = run("upload odd odd.json --target z", code=1).stderr
    assert name in refused
    printed = described + refused + run("evaluate odd").output + run("datasets odd --json").output
    assert not {"\x1b", "\x9b"} & set(printed)


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ("evaluate fruit -k 50", 1, "k is 50"),
        ("predict absent new.csv", 1, "no model 'absent'"),
        ("tune fruit --save a/b", 1, "not a name"),
        ("evaluate", 2, "Name a dataset"),
        ("evaluate fruit --folds 2 --holdout 0.5", 2, "only one"),
        ("evaluate fruit --group key --test fruit", 2, "does not go"),
        ("evaluate fruit --from 2020", 2, "needs"),
        ("evaluate fruit --set k", 2, "field=value"),
        ("evaluate fruit --report absent/out.html", 2, "no folder"),
        ("upload d absent.csv", 2, "does not exist"),
        ("predict m new.csv -o new.csv", 2, "overwrite"),
        ("predict m new.csv -o out.txt", 2, "must end in"),
        ("predict m", 2, "either a file"),
        ("predict m new.csv --text a", 2, "either a file"),
        ("predict m --row 5", 2, "JSON object"),
        ("predict m new.csv --keep-columns --json", 2, "--json"),
        ("predict m new.csv --set rows=1", 2, "field=value"),
        ("neighbors fruit", 2, "either"),
        ("delete fruit", 2, "Select rows"),
        ("delete fruit --all --id a", 2, "Select rows"),
        ("delete fruit --where {}", 1, "where"),
        ("delete fruit --id a --where []", 2, "JSON object"),
        ("call distances", 1, "`X`"),
        ("plot roc fruit -o roc.gif", 2, "must end in"),
    ],
)
def test_a_failure_has_its_cause_and_exit_code(run, line, code, cause):
    assert cause in run(line, code=code).stderr


@pytest.mark.parametrize(
    ("fault", "code"), [(httpx.ConnectError("no"), 3), (KeyboardInterrupt, 130)]
)
def test_an_unreachable_server_and_an_interrupt_have_their_own_codes(run, monkeypatch, fault, code):
    def fail(_):
        raise fault

    http = httpx.Client(transport=httpx.MockTransport(fail))
    monkeypatch.setattr("nearkin.client.Client", partial(Client, http=http))
    assert run("datasets --json", code=code).stdout == ""


def test_version_prints_the_installed_version():
    printed = subprocess.check_output([sys.executable, "-m", "nearkin", "--version"], text=True)
    assert printed == f"nearkin {version('nearkin')}\n"


def on_a_terminal(stream, server, *arguments):
    """Return what a command writes to a terminal as `stream`, and to the other one as a pipe."""
    screen, terminal = os.openpty()
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, stream: terminal}
    command, shown = [sys.executable, "-m", "nearkin", *arguments, "--url", server], b""
    with subprocess.Popen(command, env=os.environ | {"TERM": "xterm"}, **streams) as process:
        os.close(terminal)
        with os.fdopen(screen, "rb", buffering=0) as reader, suppress(OSError):
            while piece := reader.read(4096):
                shown += piece
        piped = (process.stdout or process.stderr).read()
    assert process.returncode == 0, (shown, piped)
    return shown.decode(), piped.decode()


def test_a_terminal_gets_a_bar_and_a_table_and_a_pipe_gets_neither(server, tmp_path):
    shown, piped = on_a_terminal("stderr", server, "evaluate", "iris", "--json")
    assert "Evaluating" in shown and "100%" in shown
    assert json.loads(piped)["n"] == 150
    with Client(server) as api:
        (tmp_path / "all.csv").write_bytes(api.export("iris", "csv"))
        api.save_model("on-screen", dataset="iris", k=5)
        shown, piped = on_a_terminal("stdout", server, "predict", "on-screen", tmp_path / "all.csv")
        api.delete_model("on-screen")
    assert "1.0000" in shown and "all 150 rows" in shown
    assert piped == ""


def test_a_terminal_shows_the_prediction_beside_many_kept_columns(server, tmp_path):
    (path := tmp_path / "wide.csv").write_text("a,b,c,d,e,f,g,h,petal_width\n" + "x," * 8 + "0.2\n")
    command = "predict", "--dataset", "iris", path, "--feature", "petal_width", "--keep-columns"
    command += "-k", "5"
    assert "1.0000" in on_a_terminal("stdout", server, *command)[0]
    assert "Predicting" in on_a_terminal("stderr", server, *command)[0]


def test_a_model_that_abstains_is_saved_evaluated_tuned_and_used(run):
    run("save careful fruit -k 1 --max-distance 4 --coverage 0.5")
    assert "33.3% of them" in run("evaluate --model careful").stdout
    assert "answered" in run("tune fruit -k 1 --scaling none --max-distance 9").stdout
    table = pd.read_csv(io.StringIO(run("predict careful new.csv --top 1 --novelty").stdout))
    assert table["abstained"].tolist() == table["prediction"].isna().tolist() == [False, True]
    assert table["top_1"].tolist() == [1, 0]
    assert table["novelty"].tolist() == [0, pytest.approx(1 / 3)]
    assert "set" in table


def test_predict_flags_missing_cells_with_and_without_the_files_columns(run):
    Path("known.csv").write_text("a,b,y\n1,2,x\n3,4,x\n5,6,z\n")
    Path("asked.csv").write_text("a,b\n1,2\n,4\n")
    run("upload known known.csv --target y")
    run("save gaps known -k 1")
    for more in "", "--keep-columns":
        table = pd.read_csv(io.StringIO(run(f"predict gaps asked.csv --flags {more}").stdout))
        assert table["flags"].fillna("").tolist() == ["", "missing: a"]


def test_predict_lists_reasons_that_add_up(run):
    rows = "".join(f"{i},{'ab'[i % 2]},{i + 40.5 * (i % 2)}\n" for i in range(80))
    Path("sales.csv").write_text(f"area,kind,price\n{rows}")
    Path("asked.csv").write_text("area,kind\n38,b\n")
    run("upload sales sales.csv --target price")
    (row,) = pd.read_csv(
        io.StringIO(run("predict sales asked.csv --dataset --reasons").stdout)
    ).iloc
    assert (row["reason_1_column"], row["reason_1_value"]) == ("kind", "b")
    parts = row[["reason_base", "reason_1_effect", "reason_2_effect", "reason_other"]]
    assert parts.sum() == pytest.approx(row["prediction"])


def test_a_restored_model_is_pinned_to_its_rows_unless_told_not_to(run):
    saved = json.loads(run("save m fruit -k 1 --json").stdout)["version"]
    run("edit fruit", '{"key": "a", "grams": 10}')
    restore = f"restore m {saved} --model --json"
    assert "dataset_version" not in json.loads(run(restore, "--no-pin").stdout)
    assert json.loads(run(restore).stdout)["dataset_version"] < saved
