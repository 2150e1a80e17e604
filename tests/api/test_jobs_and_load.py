"""Jobs, cancelling, overload and stopping."""

import json
import re
import select
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import numpy as np
import pytest

from benchmarks import soak
from benchmarks.service import as_file
from tests.servers import until

ASYNC = {"prefer": "respond-async"}
SMALL = {"dataset": "d", "k": 1, "rows": [[0] * 30]}
# 40,000² pairs under a fractional p take about a minute, so a test never sees this finish.
ENDLESS = {"dataset": "d", "metric": {"type": "minkowski", "p": 0.5}}
TABLE = as_file(np.random.default_rng(0).normal(size=(40_000, 30)), "parquet")


def load(http):
    http.put("/datasets/d?target=y&format=parquet", content=TABLE).raise_for_status()
    return http


def start(http, path="/evaluate", **body):
    response = http.post(path, json=body, headers=ASYNC)
    assert response.status_code == 202, response.text
    return response.headers["location"]


def ended(http, location):
    return until(
        lambda: (job := http.get(location).json())["state"] not in ("queued", "running") and job
    )


def admitted(http, lane):
    return float(
        re.findall(rf'nearkin_admitted{{lane="{lane}"}} (.*)', http.get("/metrics").text)[0]
    )


def test_a_job_ends_with_the_reply_or_the_error_of_a_plain_request(samples):
    job = ended(samples, start(samples, "/tune", dataset="iris"))
    assert (job["state"], job["progress"]) == ("done", 1)
    assert job["result"] == samples.ask("/tune", dataset="iris")
    job = ended(samples, location := start(samples, dataset="iris", k=999))
    assert (job["state"], job["error"]) == (
        "failed",
        samples.post("/evaluate", json={"dataset": "iris", "k": 999}).json(),
    )
    assert samples.get(f"{location}/result").status_code == 409
    assert samples.delete(location).json()["state"] == "failed"


def test_a_file_can_be_scored_as_a_job(client):
    client.upload("d", "x,y\n0,a\n9,b\n", target="y")
    client.put("/models/m", json={"dataset": "d", "k": 1})
    sent = {"files": {"file": ("rows.csv", b"x\n8\n")}, "headers": ASYNC | {"accept": "text/csv"}}
    result = ended(client, client.post("/models/m/predict", **sent).headers["location"])["result"]
    scored = client.get(result["location"])
    assert scored.text.splitlines()[1] == '"b",0,1'
    assert (result["media_type"], scored.headers["nearkin-dataset-version"]) == ("text/csv", "1")


def test_a_job_reports_progress_and_stops_when_another_server_cancels_it(make_client, store_url):
    owner, other = (make_client(store=store_url, refresh_seconds=0.05) for _ in "12")
    location = start(load(owner), **ENDLESS)
    first = until(lambda: other.get(location).json()["progress"])
    until(lambda: first < other.get(location).json()["progress"] < 1)
    assert other.delete(location).json()["state"] == "cancelled"
    until(lambda: admitted(owner, "job") == 0)
    assert owner.get(location).json()["state"] == "cancelled"


def test_jobs_are_bounded_in_number_and_time(make_client, store_url):
    client = load(make_client(store=store_url, max_jobs=3))
    locations = [start(client, **ENDLESS) for _ in range(3)]
    refused = client.post("/evaluate", json=ENDLESS, headers=ASYNC)
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "2")
    assert client.get(locations[2]).json()["state"] == "queued"
    for location in locations:
        client.delete(location)
    assert ended(client, start(client, "/predict", **SMALL))["state"] == "done"
    assert [client.get(location).status_code for location in locations] == [404, 200, 200]
    brief = make_client(store=store_url, job_keep_seconds=0.05)
    location = start(brief, "/distances", X=[[1]])
    until(lambda: brief.get(location).status_code == 404)


def test_work_past_the_limit_is_refused_with_the_way_to_run_it(make_client):
    client = load(make_client(max_request_seconds=0.1, max_job_seconds=5, threads=1))
    fields = {"dataset": "d", "validation": {"type": "holdout"}}
    assert "Prefer: respond-async" in client.refusal("/evaluate", 413, **fields)
    assert ended(client, start(client, **fields))["result"]["n"] == 10_000
    assert ended(client, start(client, **ENDLESS))["error"]["code"] == "too_long"
    assert client.ask("/evaluate", **fields)["n"] == 10_000, "a kept result is no work"


@pytest.mark.slow
def test_a_flood_gets_503_starves_nothing_and_stops_with_its_clients(start_server):
    server = start_server(max_queue=1, max_request_seconds=9999)
    http = load(server.http)
    with ExitStack() as stack:
        waiting = []
        for k in range(1, 6):
            connection = stack.enter_context(closing(HTTPConnection("127.0.0.1", server.port)))
            body, headers = json.dumps(ENDLESS | {"k": k}), {"content-type": "application/json"}
            connection.request("POST", "/evaluate", body, headers)
            waiting.append(connection.sock)
        until(lambda: admitted(http, "long") == 5)
        refused = http.post("/evaluate", json=ENDLESS)
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "2")
        assert http.post("/predict", json=SMALL).status_code == 200
        assert http.get("/health/ready").status_code == http.get("/datasets/d").status_code == 200
        assert select.select(waiting, [], [], 0)[0] == [], "none has been answered"
    until(lambda: admitted(http, "long") == 0)
    assert 'route="/evaluate",status="408"} 5.0' in http.get("/metrics").text


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_a_restart_leaves_no_job_running(start_server, make_client, store_url, ending):
    server = start_server(store=store_url)
    location = start(load(server.http), **ENDLESS)
    slow = ENDLESS | {"validation": {"type": "holdout", "test_fraction": 0.05}}
    with ThreadPoolExecutor(1) as pool:
        in_flight = pool.submit(server.http.post, "/evaluate", json=slow)
        until(lambda: admitted(server.http, "long") == 1)
        getattr(server.process, ending)()
        server.process.wait(120)
    if ending == "terminate":
        assert in_flight.result().json()["n"] == 2000
    job = make_client(store=store_url).get(location).json()
    assert (job["state"], "stopped" in job["error"]["detail"]) == ("failed", True)


@pytest.mark.slow
def test_no_answer_mixes_two_versions_in_a_short_soak(start_server, store_url):
    """The soak ends after a set amount of work, so a slow machine checks as much as a fast one."""
    running = soak.Soak(start_server(store=store_url).url, seconds=300)
    with ThreadPoolExecutor(soak.N_CLIENTS) as pool:
        clients = [pool.submit(running.client, seed) for seed in range(soak.N_CLIENTS)]
        try:
            until(lambda: len(running.answers) >= 150 or any(c.done() for c in clients), 300)
        finally:
            running.deadline = 0
    assert [client.result() for client in clients] == [None] * soak.N_CLIENTS
    assert (running.faults(), len(running.answers) >= 150) == ([], True)
