"""The guides' commands run against a real server and print what the guides show."""

import gzip
import json
import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from tests.project.test_doc_examples import run_python_blocks
from tests.shown_replies import assert_shows

DOCS = Path(__file__).parents[2] / "docs"
STEP = re.compile(r"```sh\n((?:curl|cat) .*?)```(?:\s*```json\n(.*?)```)?", re.DOTALL)

pytestmark = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")


@pytest.mark.parametrize("page", ["screening.md", "comparables.md"])
def test_a_guide_runs_and_shows_the_real_replies(page, server, tmp_path):
    follow(page, server, tmp_path)


@pytest.mark.slow
def test_the_intent_router_abstains_and_learns(start_server, sentence_model, tmp_path):
    follow("intent-router.md", start_server(embedding_models=sentence_model).url, tmp_path)


def test_the_churn_list_is_mostly_of_customers_who_left(server, reference_data, tmp_path):
    for name in "telco_train.csv", "telco_test.csv":
        shutil.copy(reference_data / "tables" / name, tmp_path)
    follow("churn.md", server, tmp_path)
    left = [line.split(",")[1] for line in (tmp_path / "churn_list.csv").read_text().splitlines()]
    assert len(left) == 211 and left.count("Yes") > 0.65 * len(left)


@pytest.mark.slow
def test_the_loans_are_cleaned_and_serve_two_models(start_server, reference_data, tmp_path):
    for name in "loan_rate_train.csv", "loan_rate_test.csv":
        packed = reference_data / "raw-tables" / f"{name}.gz"
        (tmp_path / name).write_bytes(gzip.decompress(packed.read_bytes()))
    follow("loans.md", start_server().url, tmp_path)
    assert len((tmp_path / "rates.csv").read_text().splitlines()) == 3001


@pytest.mark.slow
def test_a_model_gets_through_a_year_by_itself(start_server, reference_data, tmp_path, monkeypatch):
    parts = (reference_data / "raw-tables" / f"hotel_rates_{n}.csv.gz" for n in ("train", "test"))
    pd.concat(map(pd.read_csv, parts)).to_csv(tmp_path / "hotel_rates.csv", index=False)
    monkeypatch.setenv("NEARKIN_URL", start_server(upkeep_seconds=0.1).url)
    monkeypatch.chdir(tmp_path)
    live = run_python_blocks("year.md")["live"]
    assert len(live["periods"]) == 12 and 0.8 < live["coverage"]["reached"] < 0.95


def follow(page, server, tmp_path):
    text = (DOCS / page).read_text(encoding="utf-8")
    steps = STEP.findall(text)
    assert sum(bool(shown) for _, shown in steps) == text.count("```json") > 0
    for command, shown in steps:
        script = command.replace("http://127.0.0.1:8000", server).replace("curl ", "curl --fail ")
        done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, capture_output=True, timeout=120)
        assert done.returncode == 0, done.stderr
        if shown:
            assert_shows(json.loads(shown), json.loads(done.stdout))
