"""The Python and shell examples of docs/client.md run against a server process."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from nearkin import Client

PAGE = (Path(__file__).parents[2] / "docs" / "client.md").read_text(encoding="utf-8")


def examples(language):
    return "\n".join(
        re.findall(rf"```{language}\n(.*?)```", PAGE.partition("## scikit")[0], re.DOTALL)
    )


@pytest.fixture
def _shared_server(server, monkeypatch):
    monkeypatch.setenv("NEARKIN_URL", server)
    with Client() as api:
        before = {entry["name"] for entry in api.datasets()["datasets"]}
        yield
        api.delete_model("sorter")
        for name in {entry["name"] for entry in api.datasets()["datasets"]} - before:
            api.delete_dataset(name)


@pytest.mark.usefixtures("_shared_server")
def test_the_python_examples_run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(examples("python"), names)
    names["client"].close()
    assert "500" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.usefixtures("_shared_server")
def test_the_commands_run(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    done = subprocess.run(["sh", "-ec", examples("sh")], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "predictions.csv").read_text().splitlines()[1].startswith('"apple",1')
