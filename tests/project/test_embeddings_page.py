"""The embeddings page's example, on a real server."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from nearkin import Client

PAGE = (Path(__file__).parents[2] / "docs" / "embeddings.md").read_text("utf-8")

pytestmark = pytest.mark.slow


def test_the_example_and_the_command_line(start_server, sentence_model, tmp_path, monkeypatch):
    monkeypatch.setenv("NEARKIN_URL", start_server(embedding_models=sentence_model).url)
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], {})
    with Client() as client:
        (path := tmp_path / "messages.csv").write_bytes(client.export("messages", "csv"))
    flags = ["--target", "intent", "--text", "message", "--embedding", sentence_model, "--json"]
    printed = subprocess.check_output(
        [sys.executable, "-m", "nearkin", "upload", "c", path, *flags]
    )
    assert json.loads(printed)["columns"][0]["embedding"]["width"] == 384
