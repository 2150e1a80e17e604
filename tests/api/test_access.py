"""Keys, other sites, and what the metrics and logs give away."""

import json
import subprocess
import sys

import pytest

from tests.checked_client import spec

DATASET = {"name": "d", "X": [[0], [1]], "y": ["a", "b"]}
QUESTION = {"dataset": "d", "k": 1, "rows": [[0]]}
OPEN = {"/health/live", "/health/ready", "/metrics", "/v2/health/live", "/v2/health/ready"}


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def routes():
    for template, methods in spec()["paths"].items():
        for method in methods:
            yield method, template, template.format(name="d", id="j", kind="roc", version="1")


def test_every_data_route_needs_a_key_and_every_write_the_full_one(make_client):
    client, refused = make_client(api_key="full", read_key="reader"), set()
    for method, template, path in routes():
        for headers in ({}, bearer("ful"), bearer("fullx"), {"authorization": "Basic full"}):
            status = client.request(method, path, headers=headers).status_code
            assert status == (200 if template in OPEN else 401), (method, path)
        if client.request(method, path, headers=bearer("reader")).status_code == 403:
            refused.add(f"{method} {template}")
        assert client.request(method, path, headers=bearer("full")).status_code not in (401, 403)
    assert refused == {
        *("post /datasets", "put /datasets/{name}", "delete /datasets/{name}"),
        *("patch /datasets/{name}", "patch /datasets/{name}/rows"),
        *("post /datasets/{name}/rows", "delete /datasets/{name}/rows"),
        *("put /models/{name}", "delete /models/{name}"),
        *("get /datasets/{name}/versions", "post /datasets/{name}/restore"),
        *("get /models/{name}/versions", "post /models/{name}/restore"),
        *("post /models/{name}/refit", "post /models/{name}/promote"),
    }
    assert client.get("/datasets").headers["www-authenticate"] == "Bearer"
    assert client.get("/docs").status_code == client.get("/openapi.json").status_code == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "https://other.example"}, 403),
        ({"origin": "http://127.0.0.1:3000"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "rebound.example:8000"}, 403),
        (
            {
                "host": "rebound.example",
                "origin": "http://rebound.example",
                "sec-fetch-site": "same-origin",
            },
            403,
        ),
        ({"origin": "http://127.0.0.1"}, 200),
        *(
            ({"host": host}, 200)
            for host in ("localhost:8000", "[::1]:8000", "nearkin", "knn.example")
        ),
    ],
)
def test_another_site_can_neither_read_nor_write_a_keyless_server(make_client, headers, status):
    client = make_client(allowed_hosts="a.example, knn.example")
    read = client.get("/datasets", headers=headers)
    write = client.put("/datasets/d?target=y", content="x,y\n1,a\n", headers=headers)
    assert (read.status_code, write.is_success) == (status, status == 200)
    assert "access-control-allow-origin" not in read.headers


def test_cors_is_by_setting(make_client):
    client, origin = (
        make_client(cors_origins="https://app.example", api_key="k"),
        "https://app.example",
    )
    asking = {"origin": origin, "access-control-request-method": "PUT"}
    assert client.options("/datasets/d", headers=asking).status_code == 200
    for headers, status in (bearer("k"), 200), ({}, 401):
        response = client.get("/datasets", headers=headers | {"origin": origin})
        assert (response.status_code, response.headers["access-control-allow-origin"]) == (
            status,
            origin,
        )
    assert (
        client.get("/datasets", headers=bearer("k") | {"origin": "https://b.example"}).status_code
        == 403
    )


def test_metrics_count_by_route_template(client):
    client.ask("/datasets", **DATASET)
    client.ask("/predict", **QUESTION)
    for path in ("/datasets/d", "/datasets/d", "/datasets/unknown", "/no/such/route"):
        client.get(path)
    lines = client.get("/metrics").text.splitlines()
    for labels, count in (
        ('"GET",route="/datasets/{name}",status="200"', 2),
        ('"GET",route="/datasets/{name}",status="404"', 1),
        ('"GET",route="other",status="404"', 1),
        ('"POST",route="/predict",status="200"', 1),
    ):
        assert f"nearkin_requests_total{{method={labels}}} {count}.0" in lines
    assert "nearkin_datasets 1.0" in lines


def test_logs_are_json_with_request_ids_and_hold_no_key_or_cell(start_server):
    server = start_server(api_key="secret-key", access_log="true")
    headers = bearer("secret-key") | {"x-request-id": "trace-1"}
    content = "x,y\n1,secret-cell\n2,b,secret-extra\n"
    assert (
        server.http.put("/datasets/d?target=secret", content=content, headers=headers).status_code
        == 422
    )
    own_id = server.http.get("/datasets", headers=bearer("secret-guess")).headers["x-request-id"]
    server.process.terminate()
    server.process.wait(30)
    log = server.log.read_text()
    requests = {line.get("request_id"): line for line in map(json.loads, log.splitlines())}
    assert (requests["trace-1"]["route"], requests[own_id]["status"]) == ("/datasets/{name}", 401)
    assert "secret" not in log


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "key", "starts"),
    [
        (["--host", "0.0.0.0"], None, False),
        (["--host", "", "--workers", "1"], None, False),
        (["--host", "0.0.0.0"], "k", True),
        (["--host", "0.0.0.0", "--no-auth"], None, True),
    ],
)
def test_serving_beyond_loopback_needs_a_key_or_no_auth(monkeypatch, flags, key, starts):
    if key:
        monkeypatch.setenv("NEARKIN_API_KEY", key)
    # Nothing listens, because uvicorn only says that it would.
    script = "import runpy, uvicorn; uvicorn.run = lambda *a, **k: print('listening'); "
    script += "runpy.run_module('nearkin', run_name='__main__')"
    command = [sys.executable, "-c", script, "serve", *flags]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (ended.returncode, "listening" in ended.stdout) == (0 if starts else 2, starts)
    assert starts or ("NEARKIN_API_KEY" in ended.stderr and "--no-auth" in ended.stderr)


def test_metrics_name_the_format_that_they_are_in(client):
    kind = client.get("/metrics").headers["content-type"]
    assert kind == "text/plain; version=0.0.4; charset=utf-8"


def test_a_bad_setting_stops_the_server_with_its_name(monkeypatch):
    monkeypatch.setenv("NEARKIN_READ_KEY", "secret")
    ended = subprocess.run(
        [sys.executable, "-m", "nearkin", "serve"], capture_output=True, text=True, timeout=120
    )
    assert (ended.returncode, "NEARKIN_API_KEY" in ended.stderr, "secret" in ended.stderr) == (
        2,
        True,
        False,
    )
