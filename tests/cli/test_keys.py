"""`nearkin keys`."""

import json
import stat

import pytest
from typer.testing import CliRunner

from nearkin.cli import app
from tests.keys import bearer
from tests.servers import until


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("NEARKIN_KEYS_FILE", str(tmp_path / "keys.json"))
    return tmp_path / "keys.json"


def keys(*arguments):
    return CliRunner().invoke(app, ["keys", *arguments])


def test_a_running_server_takes_a_new_key_and_drops_a_removed_one(file, make_client):
    first = bearer(keys("add", "first", "--scope", "read").stdout.strip())
    client = make_client()
    assert [client.get("/models", headers=h).status_code for h in (first, {})] == [200, 401]
    file.chmod(0o640)
    added = keys("add", "second", "--scope", "write", "--pattern", "a-*", "--pattern", "b")
    assert keys("remove", "first").exit_code == 0
    until(lambda: client.get("/models", headers=first).status_code == 401)
    assert client.get("/models", headers=bearer(added.stdout.strip())).status_code == 200
    listed = [{"name": "second", "scope": "write", "patterns": ["a-*", "b"]}]
    assert json.loads(keys("list", "--json").stdout) == {"keys": listed}
    assert "a-* b" in keys("list").stdout
    assert stat.S_IMODE(file.stat().st_mode) == 0o640


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("add first --scope write", "There is a key 'first'"),
        ("add api_key --scope read", "choose another name"),
        ("add a/b --scope read", "name: String should match"),
        ("add b --scope read --pattern a,b", "patterns.0"),
        ("add b --scope admin", "predict"),
        ("remove other", "There is no key 'other'"),
    ],
)
def test_a_refused_command_says_why_and_changes_nothing(file, arguments, cause):
    keys("add", "first", "--scope", "read")
    before, refused = file.read_bytes(), keys(*arguments.split())
    assert (refused.exit_code > 0, refused.stdout, cause in refused.stderr) == (True, "", True)
    assert (file.read_bytes(), list(file.parent.iterdir())) == (before, [file])


def test_a_broken_or_locked_file_is_not_overwritten_and_stops_a_start(file):
    file.write_text("{")
    for refused in keys("add", "a", "--scope", "read"), CliRunner().invoke(app, ["serve"]):
        assert (refused.exit_code, "is not valid" in refused.stderr) == (1, True)
    file.with_name("keys.json.lock").touch()
    assert "Another command" in keys("remove", "a").stderr
    assert (file.read_text(), file.with_name("keys.json.lock").exists()) == ("{", True)
