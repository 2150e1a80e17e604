"""The screening guide's commands run against a real server and print what it shows."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

GUIDE = Path(__file__).parents[2] / "docs" / "screening.md"
STEP = re.compile(r"```sh\n(curl .*?)```(?:\s*```json\n(.*?)```)?", re.DOTALL)


def assert_shows(shown, reply):
    """The guide leaves fields out, and rounds to three decimals."""
    if isinstance(shown, dict):
        for name, value in shown.items():
            assert_shows(value, reply[name])
    elif isinstance(shown, list):
        for pair in zip(shown, reply, strict=True):
            assert_shows(*pair)
    else:
        assert shown == (pytest.approx(reply, abs=5e-4) if isinstance(shown, float) else reply)


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_screening_guide_runs_and_shows_the_real_replies(server, tmp_path):
    text = GUIDE.read_text(encoding="utf-8")
    steps = STEP.findall(text)
    assert sum(bool(shown) for _, shown in steps) == text.count("```json") > 0
    for command, shown in steps:
        script = command.replace("http://127.0.0.1:8000", server)
        done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, capture_output=True, timeout=120)
        assert done.returncode == 0, done.stderr
        if shown:
            assert_shows(json.loads(shown), json.loads(done.stdout))
