"""Real apps and servers, none of which touches the user's own store or settings."""

import gc
import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from nearkin import create_app
from tests.checked_client import CheckedClient
from tests.postgres import PG_CTL, Postgres
from tests.servers import Server

REFERENCE_DATA = os.environ.get("NEARKIN_REFERENCE_DATA")
_POSTGRESQL = pytest.param("postgresql", marks=pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def _no_user_settings():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("NEARKIN_")]:
            patch.delenv(name)
        patch.setenv("NEARKIN_STORE", "memory")
        patch.setenv("NEARKIN_ACCESS_LOG", "false")
        # A model that changed by itself would make other tests depend on their speed.
        patch.setenv("NEARKIN_UPKEEP_SECONDS", "0")
        yield


@pytest.fixture
def make_client():
    """Start an app with some settings, and return a client of it."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(CheckedClient(create_app(**settings)))


@pytest.fixture
def client(make_client):
    return make_client()


@pytest.fixture(scope="session")
def samples(_no_user_settings):
    """A client of an app with the samples, shared by all tests, so not for writing."""
    with CheckedClient(create_app(samples=True)) as client:
        yield client


@pytest.fixture
def start_server(tmp_path):
    """Start a server process with some flags and settings."""
    with ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(Server(tmp_path, *flags, **options))


@pytest.fixture(scope="session")
def server(tmp_path_factory, _no_user_settings):
    """The URL of a server process with the samples."""
    with Server(tmp_path_factory.mktemp("server"), "--samples") as running:
        yield running.url


@pytest.fixture(scope="session")
def reference_data():
    if not REFERENCE_DATA:
        pytest.skip("NEARKIN_REFERENCE_DATA does not name the folder of public datasets")
    return Path(REFERENCE_DATA)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


def pytest_collection_finish():
    # Spare every later garbage collection the walk through all the imported libraries.
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"would be skipped: {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def postgres():
    pytest.importorskip("psycopg")
    if not PG_CTL:
        pytest.skip("PostgreSQL is not installed")
    with Postgres() as running:
        yield running


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/new folder/store.db"


def _empty_store(request):
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").new_database()
    return request.getfixturevalue("sqlite_url") if request.param == "sqlite" else "memory"


@pytest.fixture(params=["sqlite", _POSTGRESQL])
def store_url(request):
    """An empty store in each database."""
    return _empty_store(request)


@pytest.fixture(params=["memory", "sqlite", _POSTGRESQL])
def stored_client(request, make_client):
    return make_client(store=_empty_store(request))


@pytest.fixture(scope="session")
def sentence_model():
    """The name of a small model on Hugging Face, once it has been downloaded."""
    name = "Xenova/all-MiniLM-L6-v2"
    try:
        from nearkin.embedding.files import find_files

        find_files(name, None)
    except Exception as error:
        pytest.skip(f"{name} is not available: {error}")
    return name
