"""Headless Chromium, with pages that must log no error and send nothing to another server."""

import shutil
from contextlib import ExitStack

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.pages import keep_in_step, settle
from tests.servers import Server

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
PATIENCE_MS = 60_000


@pytest.fixture(scope="package")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture(scope="package")
def key():
    return "s3cret-for-the-browser"


@pytest.fixture(scope="package")
def site(browser, tmp_path_factory, key):
    """A server with the samples and a key, which these tests may write to."""
    with Server(tmp_path_factory.mktemp("site"), "--samples", api_key=key) as running:
        yield running.url


@pytest.fixture
def http(site, key):
    """A client of the site. What a test stores is deleted, so their order cannot matter."""

    def stored():
        kinds = "models", "datasets"
        return [f"/{kind}/{own['name']}" for kind in kinds for own in client.get(kind).json()[kind]]

    headers = {"Authorization": f"Bearer {key}"}
    with httpx.Client(base_url=site, headers=headers, timeout=600, trust_env=False) as client:
        samples = stored()
        yield client
        for path in stored():
            if path not in samples:
                client.delete(path).raise_for_status()


@pytest.fixture
def api(http):
    """POST JSON to the site, and return its reply."""
    return lambda path, **body: http.post(path, json=body).raise_for_status().json()


@pytest.fixture
def visit(browser, site, key, http, start_server):
    """Open a page. Chromium logs each refused request, so a test lists those as `refused`.

    A page finishes loading before each step and before it closes, so the requests that it sends do
    not depend on who is faster. Depending on `http` and `start_server` closes it before its data
    is deleted and its server stops.
    """
    opened = []

    def open_page(path="/", *, url=site, has_key=True, refused=(), width=1280):
        context = browser.new_context(
            viewport={"width": width, "height": 900},
            has_touch=width < 500,
            permissions=["clipboard-read", "clipboard-write"],
        )
        context.set_default_timeout(PATIENCE_MS)
        if has_key:
            context.add_init_script(f"sessionStorage.setItem('nearkin key /', {key!r})")
        page, errors, requests = context.new_page(), [], []
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        context.on("request", lambda request: requests.append(request.url))
        keep_in_step(page)
        opened.append((page, url, errors, requests, refused))
        page.goto(url + path)
        return settle(page)

    yield open_page
    with ExitStack() as stack:
        for page, *_ in opened:
            stack.enter_context(page.context)
        for page, *_ in opened:
            settle(page)
    for _, url, errors, requests, refused in opened:
        own = (f"{url}/", f"blob:{url}/", "data:")
        assert requests and [sent for sent in requests if not sent.startswith(own)] == []
        assert len(errors) == len(refused), errors
        assert all(f"status of {s}" in error for s, error in zip(refused, errors, strict=True))
