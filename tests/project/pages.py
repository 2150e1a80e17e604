"""Running the examples of a page, as a reader would."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.shown_replies import ROUNDED, assert_prints, assert_shows

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
# A shell block, and the output that is shown before the next block or heading.
STEP = re.compile(r"```sh\n([^`]*)```\n(?:(?:(?!```|#).*\n)*```(json|text)\n([^`]*)```)?")
# Blocks that install, start or administer something are not examples of a call.
SETUP = re.compile(r"^make |pip install|bin/activate|docker |nearkin (serve|store)|^export ", re.M)

needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")


def read(page):
    return (DOCS / page).read_text("utf-8")


def steps(text):
    """Return the commands, and the language and text of any output, for each shell example."""
    found = [step for step in STEP.findall(text) if not SETUP.search(step[0])]
    assert found
    assert sum(language == "json" for _, language, _ in found) == text.count("```json")
    return found


def run(step, server, tolerance=ROUNDED):
    """Run a step, check that it prints what the page shows, and return what it printed."""
    commands, language, shown = step
    script = commands.replace("http://127.0.0.1:8000", server)
    script = script.replace("curl ", "curl --fail ")
    done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    if language == "json":
        assert_shows(json.loads(shown), replies(done.stdout)[-1], tolerance)
    elif language == "text":
        assert_prints(shown, done.stdout + done.stderr, tolerance)
    return done.stdout


def replies(printed):
    """Return the JSON replies that end the output."""
    found, rest = [], printed.splitlines()[-1]
    while rest:
        reply, end = json.JSONDecoder().raw_decode(rest)
        found, rest = [*found, reply], rest[end:]
    return found


def run_python_blocks(text):
    blocks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert blocks
    exec("\n".join(blocks), names := {})
    return names
