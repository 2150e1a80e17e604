"""The commands in the docs run, and the docs list what there is."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from nearkin.settings import Settings

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])

needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")


def run_curl_lines(page, url, folder):
    """Return what each command of the page's `curl` blocks printed, if anything."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    script = "".join(block for block in blocks if "curl" in block).replace("\\\n", "")
    script = script.replace("http://127.0.0.1:8000", url).replace("curl ", "curl --fail ")
    printed = [
        subprocess.check_output(line, shell=True, cwd=folder) for line in script.splitlines()
    ]
    return list(filter(None, printed))


def assert_readme_works(url, folder):
    upload, prediction, evaluation, curves = map(
        json.loads, run_curl_lines("README.md", url, folder)
    )
    assert [column["type"] for column in upload["columns"]] == ["number"] * 4 + ["target"]
    (reasons,), probability = prediction["reasons"], prediction["reasons"][0]["base"]
    probability += sum(own["effect"] for own in reasons["effects"]) + reasons["other"]
    assert prediction["predictions"] == ["versicolor"] and 0.9 < probability < 1
    assert reasons["effects"][0]["column"] in ("petal_length", "petal_width")
    assert prediction["neighbors"][0][0]["target"] == "versicolor"
    assert evaluation["confusion"]["matrix"][0] == [50, 0, 0]
    assert 0.9 < evaluation["metrics"]["accuracy"] < 1
    assert curves["curves"][0]["roc"]["auc"] > 0.97


@needs_curl
def test_the_readme_gets_a_prediction_a_confusion_matrix_and_a_curve(server, tmp_path):
    assert_readme_works(server, tmp_path)


@needs_curl
def test_the_prediction_page_scores_a_file(server, tmp_path):
    prediction, _, scored = run_curl_lines("docs/prediction.md", server, tmp_path)
    assert len(json.loads(prediction)["neighbors"][0]) == 3
    assert (len(scored.splitlines()), scored.splitlines()[1]) == (151, b'"setosa",1,0,0')


def test_the_table_of_settings_is_complete_and_has_their_defaults():
    table = (
        (ROOT / "docs" / "operations.md").read_text(encoding="utf-8").partition("## Settings")[2]
    )
    listed = dict(re.findall(r"^\| `(\w+)` \|(.*?)\|", table, re.MULTILINE))
    assert list(listed) == list(Settings.model_fields)
    literal = {n: v.strip(" `") for n, v in listed.items() if re.fullmatch(" `[^`]*` ", v)}
    for name, text in literal.items():
        assert getattr(Settings(**{name: text}), name) == Settings.model_fields[name].default


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall("^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
