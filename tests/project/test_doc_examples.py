"""The examples in the docs run, and print what the pages show.

Those of the Python client, the commands, Triton and TLS are run by the tests of those parts.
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
from tests.project.pages import DOCS, ROOT, needs_curl, read, replies, run, run_python_blocks, steps
from tests.servers import until
from tests.shown_replies import LEARNED


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    (tmp_path / "reader").mkdir()
    monkeypatch.chdir(tmp_path / "reader")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pytest.fixture
def shared(server, monkeypatch):
    """The shared server's URL. What the examples add to it is removed afterwards."""
    monkeypatch.setenv("NEARKIN_URL", server)
    with Client() as client:

        def names(kind):
            return {entry["name"] for entry in getattr(client, kind)()[kind]}

        models, datasets = names("models"), names("datasets")
        yield server
        for name in names("models") - models:
            client.delete_model(name)
        for name in names("datasets") - datasets:
            client.delete_dataset(name, force=True)


@needs_curl
def test_the_readme_gets_a_prediction_a_confusion_matrix_and_a_curve(shared):
    first, second = steps((ROOT / "README.md").read_text("utf-8"))
    upload, prediction = replies(run(first, shared, LEARNED))
    evaluation, curves = replies(run(second, shared))
    assert [column["type"] for column in upload["columns"]] == ["number"] * 4 + ["target"]
    (reasons,), probability = prediction["reasons"], prediction["reasons"][0]["base"]
    probability += sum(own["effect"] for own in reasons["effects"]) + reasons["other"]
    assert 0.9 < probability < 1
    assert evaluation["confusion"]["matrix"][0] == [50, 0, 0]
    assert 0.9 < evaluation["metrics"]["accuracy"] < 1
    assert curves["curves"][0]["roc"]["auc"] > 0.97


@pytest.mark.slow
@needs_curl
def test_the_tutorial_leads_to_a_model_that_refits_by_itself(start_server, monkeypatch):
    url = start_server(upkeep_seconds=0.1).url
    monkeypatch.setenv("NEARKIN_URL", url)
    shutil.copy(DOCS / "tutorial_files.py", ".")
    *found, last = steps(text := read("tutorial.md"))
    assert sum(step[1] == "text" for step in (*found, last)) == text.count("```text")
    for step in found:
        run(step, url, LEARNED)
    assert len(Path("priced.csv").read_text().splitlines()) == 301
    with Client() as client:
        until(lambda: client.model_versions("prices")["decisions"])
    run(last, url, LEARNED)


@needs_curl
@pytest.mark.parametrize(
    "page",
    [
        "cleaning.md",
        "datasets.md",
        "evaluation.md",
        "learned-metric.md",
        "live-models.md",
        "operations.md",
        "validation.md",
    ],
)
def test_the_shell_examples_print_the_replies_that_are_shown(page, shared):
    for step in steps(read(page)):
        run(step, shared)


@needs_curl
def test_the_prediction_page_shows_real_replies_and_scores_a_file(shared):
    for step in steps(read("prediction.md")):
        run(step, shared)
    scored = Path("scored.csv").read_text().splitlines()
    assert (len(scored), scored[1]) == (151, '"setosa",1,0,0')


@pytest.mark.usefixtures("shared")
@pytest.mark.parametrize("page", ["architecture.md", "datasets.md", "live-models.md", "scaling.md"])
def test_the_python_examples_run(page):
    run_python_blocks(read(page))


@pytest.mark.usefixtures("shared")
def test_the_estimator_examples_run():
    run_python_blocks(read("client.md").partition("## scikit-learn")[2].partition("\n## ")[0])


@pytest.mark.slow
def test_the_router_abstains_and_learns(start_server, sentence_model, monkeypatch):
    monkeypatch.setenv("NEARKIN_URL", start_server(embedding_models=sentence_model).url)
    run_python_blocks(read("prediction.md"))
    with Client() as client:
        Path("messages.csv").write_bytes(client.export("messages", "csv"))
    flags = ["--target", "intent", "--text", "message", "--embedding", sentence_model, "--json"]
    printed = subprocess.check_output(["nearkin", "upload", "c", "messages.csv", *flags])
    assert json.loads(printed)["columns"][0]["embedding"]["width"] == 384


@pytest.mark.usefixtures("shared")
def test_the_concepts_page_draws_its_pictures_and_quotes_their_counts():
    names = run_python_blocks(text := read("concepts.md"))
    with names["client"] as client:
        high, low = (
            client.evaluate(**names["plain"], k=101, threshold=threshold)["confusion"]
            for threshold in (0.5, 0.2)
        )
    assert {file.name for file in Path().iterdir()} == set(re.findall(r"\(images/(.*?)\)", text))
    assert Path("unscaled.png").read_bytes() != Path("scaled.png").read_bytes()
    for count in ("fn", "fp"):
        assert re.search(rf"from\s{high[count]}\sto\s{low[count]}\b", text)
