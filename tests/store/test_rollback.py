"""Real servers upgrade a store, and undo a bad upload under a live model."""

import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import sqlalchemy as sa
from typer.testing import CliRunner

from nearkin import Client
from nearkin.cli import app
from nearkin.store.database import Database
from tests.store.test_store import copy_of

pytestmark = pytest.mark.slow

OPEN = "import sys; from nearkin.store.database import Database; Database.open(sys.argv[1])"
DIE_BEFORE_THE_COMMIT = """
import os, signal
from nearkin.store import database

def migrate_and_die(connection, found, migrate=database.migrate):
    if connection.dialect.name == "sqlite":  # Make it write to the file before the commit.
        connection.exec_driver_sql("PRAGMA cache_size = 1")
    migrate(connection, found)
    os.kill(os.getpid(), signal.SIGKILL)

database.migrate = migrate_and_die
"""


def records(url):
    with closing(Database(url)) as database, database.transaction() as connection:
        (found := sa.MetaData()).reflect(connection)
        return {t.name: connection.execute(t.select()).all() for t in found.sorted_tables}


def test_a_migration_that_is_killed_changes_nothing(make_client, tmp_path, store_url):
    before = records(url := copy_of("format-1.db", tmp_path, store_url))
    died = subprocess.run([sys.executable, "-c", DIE_BEFORE_THE_COMMIT + OPEN, url])
    assert (died.returncode, records(url)) == (-signal.SIGKILL, before)
    assert make_client(store=url).get("/datasets/mixed").json()["n_rows"] == 3


@pytest.mark.skipif(not shutil.which("prlimit"), reason="needs prlimit, to bound the file's size")
def test_a_migration_on_a_full_disk_changes_nothing(make_client, tmp_path, sqlite_url):
    before = records(url := copy_of("format-1.db", tmp_path, sqlite_url))
    limit = f"--fsize={(tmp_path / 'format-1.db').stat().st_size + 8192}"
    failed = subprocess.run(
        ["prlimit", limit, sys.executable, "-c", OPEN, url], capture_output=True
    )
    assert (b"disk is full" in failed.stderr, records(url)) == (True, before)
    assert make_client(store=url).get("/datasets/mixed").json()["n_rows"] == 3


def test_a_bad_upload_is_undone_bit_for_bit_after_a_kill_and_on_a_replica(
    start_server, tmp_path, store_url
):
    url, random = copy_of("format-1.db", tmp_path, store_url), np.random.default_rng(0)
    with ThreadPoolExecutor(2) as pool:  # Both find the store in format 1.
        first, second = pool.map(lambda _: start_server(store=url), "12")
    X, y = random.lognormal(size=(1540, 6)), np.arange(1540) % 78
    question = {"model": "live", "rows": random.lognormal(size=(20, 6)).tolist(), "coverage": 0.9}

    def answer(server, **fields):
        body = question | {"include": ["probabilities", "neighbors"]} | fields
        reply = server.http.post("/predict", json=body).raise_for_status().json()
        del reply["spec"]["dataset_version"]
        return reply

    with Client(first.url) as client:
        assert client.dataset("mixed")["n_rows"] == 3
        client.upload("d", X[:1400], y[:1400], task="classification")
        client.append("d", X[1400:], y[1400:])
        good = client.delete_rows("d", row=[3, 1500])["version"]
        client.save_model("live", dataset="d", scaling="standard", weighting="distance")
        before = answer(first)
        bad = client.upload("d", X[:6], [0] * 6, task="classification", force=True)
        assert answer(second, min_version=bad["version"])["classes"] == [0]
        assert answer(second, dataset_version=good) == before
        restored = client.restore_dataset("d", good, if_match=bad["version"])["version"]
        assert answer(first) == before
    first.kill()
    assert answer(second, min_version=restored) == answer(start_server(store=url)) == before


def test_the_commands_list_and_restore_versions(server):
    def run(*arguments):
        result = CliRunner().invoke(app, [*map(str, arguments), "--url", server])
        assert result.exit_code == 0, result.output
        return result.output

    with Client(server) as client:
        good = client.upload("undone", [[0], [1]], ["a", "b"])["version"]
        run("save", "undone", "undone", "-k", 1, "--dataset-version", good)
        pinned = client.model("undone")["version"]
        client.save_model("undone", dataset="undone", k=1)
        client.upload("undone", [[0]], ["z"], force=True)
        assert run("versions", "undone").count("upload") == 2
        assert f'"dataset_version": {good}' in run("versions", "undone", "--model")
        run("restore", "undone", pinned, "--model")
        assert client.predict([[1]], model="undone")["predictions"] == ["b"]
        assert client.dataset("undone", version=good)["n_rows"] == 2
        run("restore", "undone", good)
        assert client.rows("undone")["total"] == 2
        client.delete_model("undone")
        client.delete_dataset("undone")
