"""The examples in the docs run, and print what the pages show.

The README, the guides, the client page and the inference page have their own tests.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nearkin import Client
from tests.shown_replies import assert_shows

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
# A shell block that calls a server, and the reply that is shown before the next block or heading.
EXAMPLE = re.compile(
    r"```sh\n((?:curl|printf|nearkin evaluate) [^`]*)```\n"
    r"(?:(?:(?!```|#).*\n)*```json\n([^`]*)```)?"
)


@pytest.fixture
def _as_a_reader(server, tmp_path, monkeypatch):
    """Work in an empty folder, and remove what the examples add to the shared server."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NEARKIN_URL", server)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    with Client() as client:

        def names():
            return {entry["name"] for entry in client.datasets()["datasets"]}

        before = names()
        yield
        for name in names() - before:
            client.delete_dataset(name, force=True)


def run_python_blocks(page):
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), names := {})
    return names


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
@pytest.mark.usefixtures("_as_a_reader")
@pytest.mark.parametrize(
    "page",
    [
        "datasets.md",
        "evaluation.md",
        "files.md",
        "validation.md",
        "segments.md",
        "audit.md",
        "cleaning.md",
        "coverage.md",
        "intervals.md",
        "learned-metric.md",
        "live-models.md",
        "neighbors.md",
        "operations.md",
        "plots.md",
        "prediction.md",
    ],
)
def test_the_shell_examples_print_the_replies_that_are_shown(page, server):
    # The section on stored models has its own test, which checks the file that it returns.
    text = (DOCS / page).read_text("utf-8").partition("\n## Stored models")[0]
    examples = EXAMPLE.findall(text)
    assert examples
    assert sum(bool(shown) for _, shown in examples) == text.count("```json")
    for commands, shown in examples:
        script = commands.replace("http://127.0.0.1:8000", server)
        script = script.replace("curl ", r"curl --fail --write-out '\n' ")
        done = subprocess.run(["sh", "-ec", script], capture_output=True, timeout=120)
        assert done.returncode == 0, done.stderr
        if shown:
            assert_shows(json.loads(shown), json.loads(done.stdout.splitlines()[-1]))


@pytest.mark.usefixtures("_as_a_reader")
@pytest.mark.parametrize("page", ["architecture.md", "estimators.md", "history.md", "scaling.md"])
def test_the_python_examples_run(page):
    run_python_blocks(page)


@pytest.mark.usefixtures("_as_a_reader")
def test_the_concepts_page_draws_its_pictures_and_quotes_their_counts():
    names, text = run_python_blocks("concepts.md"), (DOCS / "concepts.md").read_text("utf-8")
    with names["client"] as client:
        high, low = (
            client.evaluate(**names["plain"], k=101, threshold=threshold)["confusion"]
            for threshold in (0.5, 0.2)
        )
    assert {file.name for file in Path().iterdir()} == set(re.findall(r"\(images/(.*?)\)", text))
    for count in ("fn", "fp"):
        assert re.search(rf"from\s{high[count]}\sto\s{low[count]}\b", text)


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_the_files_that_a_page_names_exist(page):
    paths = re.findall(
        r"`([\w/.-]+(?:\.py|\.js|\.md|\.db|\.html|/))`", (ROOT / page).read_text("utf-8")
    )
    package = ROOT / "service" / "nearkin"
    assert paths
    assert [p for p in paths if not (ROOT / p).exists() and not any(package.rglob(p))] == []
