"""The README's calls, through clients that are generated from the OpenAPI description."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nearkin import Client
from tests.checked_client import spec
from tests.servers import Server

HERE = Path(__file__).parent
TOOLS = Path(sys.prefix) / "generators"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (TOOLS / "node_modules").exists(), reason="run `make generators`"),
]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("generated"), "--samples") as server:
        yield server.url


@pytest.fixture
def run(tmp_path):
    (tmp_path / "openapi.json").write_text(json.dumps(spec()))
    folders = [TOOLS / "bin", TOOLS / "node_modules" / ".bin", *os.get_exec_path()]
    env = os.environ | {"PATH": os.pathsep.join(map(str, folders))}

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    return run


def check_replies(url, printed):
    """The replies must be those to requests that hold only the fields which the caller gave."""
    replies = json.loads(printed)
    with Client(url) as client:
        assert replies["upload"]["n_rows"] == 150
        learned = client.model("species")["spec"]
        assert (learned["k"], learned["weighting"]) != (5, "uniform")
        reference = client.save_model("reference", dataset="plants", metric="learned")
        named = {"model": "species", "model_version": client.model("species")["version"]}
        assert learned == reference["spec"] | named
        fields = {"model": "species", "positive_label": "virginica"}
        assert replies["evaluate"] == client.evaluate(**fields, threshold=0.5)
        assert replies["curves"] == client.curves(**fields)
        include = ["probabilities", "explanation"]
        expected = client.predict([[6.0, 2.8, 4.2, 1.3]], model="species", include=include)
        assert replies["predict"] == replies["by_name"] == expected


def test_openapi_python_client(url, run, tmp_path):
    options = "--path openapi.json --meta none --output-path generated"
    done = run("openapi-python-client", "generate", *options.split())
    warnings = re.findall(r"^(?:WARNING|ERROR|Unable).*\n+(.*)", done.stdout + done.stderr, re.M)
    assert set(warnings) == {"Unsupported content type text/csv"}
    made = {path.stem for path in tmp_path.glob("generated/api/*/[!_]*.py")}
    assert made == {o["operationId"] for path in spec()["paths"].values() for o in path.values()}
    shutil.copy(HERE / "readme_calls.py", tmp_path)
    check_replies(url, run(TOOLS / "bin" / "python", "readme_calls.py", url).stdout)


def test_openapi_typescript(url, run, tmp_path):
    for name in ("package.json", "readme_calls.ts"):
        shutil.copy(HERE / name, tmp_path)
    (tmp_path / "node_modules").symlink_to(TOOLS / "node_modules")
    run("openapi-typescript", "openapi.json", "--output", "nearkin.d.ts")
    run("tsc", "--strict", "--module", "nodenext", "--types", "node", "readme_calls.ts")
    check_replies(url, run("node", "readme_calls.js", url).stdout)
