"""Warnings and errors as data: their codes, and the fields that say what they are about."""

import ast
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import nearkin
from nearkin import errors
from nearkin.client.errors import from_problem
from nearkin.schemas.codes import ERRORS, WARNINGS
from tests.checked_client import spec
from tests.keys import KeyedClient

SOURCE = [
    node
    for path in Path(nearkin.__file__).parent.rglob("*.py")
    for node in ast.walk(ast.parse(path.read_text("utf-8")))
]
CUSTOMERS = "customer,x,y\n" + "".join(
    f"{1000 + i % 29},{i % 7}.5,{'ab'[i % 2]}\n" for i in range(30)
)
PLAIN = {"metric": "euclidean", "k": 3}


def by_code(reply):
    return {warning["code"]: warning for warning in reply["warnings"]}


def test_the_source_warns_with_the_listed_codes_and_no_others():
    made = {
        node.args[0].value
        for node in SOURCE
        if isinstance(node, ast.Call)
        and ast.unparse(node.func) in ("ApiWarning", "about_rows", "raw.warn")
        and isinstance(node.args[0], ast.Constant)
    }
    assert len(made) > 50
    assert made - WARNINGS.keys() == set(), "add these to schemas/codes.toml"
    constants = {node.value for node in SOURCE if isinstance(node, ast.Constant)}
    assert WARNINGS.keys() - constants == set(), "remove these from schemas/codes.toml"


def test_every_error_has_a_listed_code():
    kinds = [kind for kind in vars(errors).values() if hasattr(kind, "code")]
    assert ERRORS.keys() ^ {kind.code for kind in kinds} == {"bad_request", "method_not_allowed"}


def test_the_spec_has_every_code_with_its_meaning():
    for name, meanings in ("WarningCode", WARNINGS), ("ErrorCode", ERRORS):
        schema = spec()["components"]["schemas"][name]
        assert dict(zip(schema["enum"], schema["x-enum-descriptions"], strict=True)) == meanings


def test_a_warning_gives_its_column_rows_and_options(client):
    text = CUSTOMERS.replace("1004,4.5,a", "1004,4.5,NA")
    found = by_code(client.upload("d", text, target="y"))
    for warning in found.values():
        del warning["code"], warning["message"]
    assert found["id_like"] == {"columns": ["customer"], "options": ["ignore", "group"]}
    assert found["read_as_missing"] == {"columns": ["y"], "rows": [4], "options": ["missing"]}


@pytest.mark.parametrize(
    ("text", "about"),
    [
        ("x,y\n1,a\n2,\n,\nmany,b\n", {"columns": ["x"], "rows": [2]}),
        ('x,y\n1,a\n2,b\n"`skip`",b\n', {"columns": ["x"], "rows": [2]}),
    ],
)
def test_an_error_gives_the_cell_and_takes_no_option_from_the_users_text(client, text, about):
    problem = client.put("/datasets/d?target=y&number=x", content=text).json()
    assert {name: problem[name] for name in about} == about
    assert "skip" not in problem.get("options", ())
    assert from_problem(problem).columns == ["x"]


def test_an_error_gives_the_row_of_a_vector_and_of_a_query(client):
    text = 'v,y\n"[1, 2]",a\n"[3, 4]",b\n'
    client.upload("d", text, target="y")
    problem = client.post("/datasets/d/rows", content=text.replace("4", "x")).json()
    assert (problem["columns"], problem["rows"]) == (["v"], [1])
    body = {"dataset": "d", "metric": "euclidean", "k": 1, "rows": [[1, 2], [1, 2], {"v": "x"}]}
    problem = client.post("/predict", json=body).json()
    assert (problem["columns"], problem["rows"], problem["options"]) == (["v"], [2], ["rows"])


def test_warnings_follow_a_column_whose_name_is_cut_short_in_messages(client):
    first, second = (f"{'long ' * 20}{end} id" for end in ("first", "second"))
    lines = (f"{1000 + i % 29},{2000 + i % 29},{i % 7}.5,{'ab'[i % 2]}\n" for i in range(30))
    client.upload("d", f"{first},{second},x,y\n" + "".join(lines), target="y")
    reply = client.ask("/evaluate", dataset="d", features=[second, "x"], **PLAIN)
    assert [w["columns"] for w in reply["warnings"] if w["code"] == "id_like"] == [[second]]
    reply = client.patch("/datasets/d", json={"ignore": [first]}).json()
    assert [w["columns"] for w in reply["warnings"] if w["code"] == "id_like"] == [[second]]


def test_a_key_learns_no_more_from_the_fields_than_from_the_message(tmp_path):
    with KeyedClient(tmp_path / "keys.json", store="memory") as client:
        client.upload("ours", CUSTOMERS, target="y")
        for name in ("ours-live", "secret"):
            client.put(f"/models/{name}", json={"dataset": "ours", **PLAIN}).raise_for_status()
        refused = client.delete("/datasets/ours", headers=client.key("write", "ours*"))
        assert refused.json()["models"] == ["ours-live"] and "secret" not in refused.text
        assert refused.json()["options"] == ["force"]
        assert refused.json()["harms"][0] in refused.json()["detail"]
        assert client.delete("/datasets/ours").json()["models"] == ["ours-live", "secret"]

        client.patch("/datasets/ours?force=true", json={"ignore": ["x"]}).raise_for_status()
        body = {"model": "secret", "rows": [[1, 2]]}
        problem = client.post("/predict", json=body, headers=client.key("predict")).json()
        assert set(problem) == {"title", "status", "code", "detail"}


def test_warnings_that_an_earlier_release_stored_open_with_their_columns(make_client, tmp_path):
    path = tmp_path / "old.db"
    make_client(store=f"sqlite:///{path}").upload("d", CUSTOMERS, target="y")
    with closing(sqlite3.connect(path)) as connection, connection:
        header = json.loads(
            connection.execute("select header from nearkin_generations").fetchone()[0]
        )
        header["warnings"] = [
            {"code": "id_like", "message": header["warnings"][0]["message"], "rows": None},
            {"code": "omitted_cells", "message": "Cells were left out.", "rows": [3]},
        ]
        connection.execute(
            "update nearkin_generations set header = ?", [json.dumps(header).encode()]
        )
    client = make_client(store=f"sqlite:///{path}")
    found = by_code(client.get("/datasets/d").json())
    assert found["retired"] == {"code": "retired", "message": "Cells were left out.", "rows": [3]}
    reply = client.ask("/evaluate", dataset="d", **PLAIN)
    assert by_code(reply)["id_like"]["columns"] == ["customer"]
