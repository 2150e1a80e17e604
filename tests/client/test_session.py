"""Errors, keys, retries and jobs."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from nearkin import Client, NearkinError, RequestError, ServerError, UnreachableError

CSV = b"x,y\n1,a\n2,a\n8,b\n9,b\n"


def scripted(*replies, **options):
    """Return a client that gets these replies in turn, and the list of its requests."""
    requests, left = [], list(replies)

    def answer(request):
        requests.append(request)
        reply = left.pop(0)
        if isinstance(reply, Exception):
            raise reply
        return reply

    return Client(http=httpx.Client(transport=httpx.MockTransport(answer)), **options), requests


def busy(code="overloaded", wait="0"):
    problem = {"status": 503, "code": code, "detail": "Later."}
    return httpx.Response(503, json=problem, headers={"Retry-After": wait})


def ok(status=200, **reply):
    return httpx.Response(status, json=reply)


def test_an_error_carries_the_servers_status_code_and_message(api, client):
    with pytest.raises(RequestError) as raised:
        api.evaluate(dataset="iris", k=0)
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.status, error.code) == (422, "invalid_input")
    assert error.message == str(error) == client.refusal("/evaluate", dataset="iris", k=0)
    assert error.errors[0]["loc"] == ["body", "k"]


def test_the_url_and_key_come_from_the_environment_unless_given(monkeypatch):
    api, requests = scripted(ok())
    api.datasets()
    monkeypatch.setenv("NEARKIN_URL", "http://127.0.0.1:9/knn/")
    monkeypatch.setenv("NEARKIN_API_KEY", "one")
    for options in ({}, {"url": "http://localhost:7", "key": "two"}):
        api, more = scripted(ok(), **options)
        api.datasets()
        requests += more
    assert [(str(r.url), r.headers.get("authorization")) for r in requests] == [
        ("http://127.0.0.1:8000/datasets", None),
        ("http://127.0.0.1:9/knn/datasets", "Bearer one"),
        ("http://localhost:7/datasets", "Bearer two"),
    ]


def test_a_name_is_escaped_on_the_wire():
    api, requests = scripted(ok())
    api.model("%2e%2e ?#é")
    assert requests[0].url.raw_path == b"/models/%252e%252e%20%3F%23%C3%A9"


def test_a_malformed_key_is_refused_without_being_shown():
    with pytest.raises(RequestError) as raised:
        Client(key="hunter2\n")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("reply", "kind", "code"),
    [
        (httpx.ConnectError("refused"), UnreachableError, "unreachable"),
        (httpx.ReadTimeout("slow"), UnreachableError, "timeout"),
        (httpx.Response(502, text="<html>Bad gateway"), ServerError, "unexpected_reply"),
        (httpx.Response(200, text="<html>Welcome"), ServerError, "unexpected_reply"),
        (httpx.Response(404, json=["no"]), RequestError, "unexpected_reply"),
    ],
)
def test_failures_outside_the_service_are_in_the_same_tree(reply, kind, code):
    with pytest.raises(NearkinError) as raised:
        scripted(reply, retries=0)[0].datasets()
    assert (type(raised.value), raised.value.code) == (kind, code)


def test_retry_after_is_followed_a_bounded_number_of_times(monkeypatch):
    waits = []
    monkeypatch.setattr("nearkin.client.session.time", type("Clock", (), {"sleep": waits.append}))
    assert scripted(busy(wait="2"), busy(wait="5"), ok(n=1))[0].evaluate() == {"n": 1}
    assert waits == [2, 5]
    for replies in ([busy()] * 3, [busy(wait="3600")]):
        api, requests = scripted(*replies, ok(), retries=2)
        with pytest.raises(ServerError, match="Later"):
            api.evaluate()
        assert len(requests) == len(replies)


@pytest.mark.parametrize(
    "failure", [busy("store_unavailable"), httpx.Response(502), httpx.ReadError("reset")]
)
def test_a_write_is_retried_under_one_key_and_the_next_has_another(tmp_path, failure):
    (path := tmp_path / "rows.csv").write_bytes(CSV)
    api, requests = scripted(failure, ok(), ok(), ok())
    api.append("d", path)
    api.append("d", path)
    api.append("d", path, idempotency_key="night-7")
    assert all(CSV in request.content for request in requests)
    first, retry, other, own = (request.headers["Idempotency-Key"] for request in requests)
    assert first == retry != other and own == "night-7"


def test_progress_rises_to_one_and_the_reply_is_the_same(make_client, tmp_path):
    api, sent, done = Client(key="k", http=make_client(api_key="k")), [], []
    (path := tmp_path / "rows.csv").write_bytes(CSV + b"5,a\n" * 40_000)
    api.upload("big", path, target="y", progress=sent.append)
    assert 0 < sent[0] < sent[-1] == 1
    api.upload("d", CSV, target="y")
    assert api.tune(dataset="d", progress=done.append) == api.tune(dataset="d")
    assert done == sorted(done) and done[-1] == 1
    with pytest.raises(RequestError) as raised:
        api.evaluate(dataset="absent", progress=done.append)
    assert (raised.value.status, raised.value.code) == (404, "not_found")


def test_work_too_long_for_a_request_becomes_a_job(make_client):
    http = make_client(samples=True, max_request_seconds=1e-9)
    assert "respond-async" in http.refusal("/evaluate", 413, dataset="digits")
    assert Client(http=http).evaluate(dataset="digits")["n"] == 1797


def test_an_interrupt_cancels_the_job(make_client):
    def interrupt(_):
        raise KeyboardInterrupt

    http, paths = make_client(samples=True), []
    http.event_hooks = {"request": [lambda request: paths.append(request.url.path)]}
    with pytest.raises(KeyboardInterrupt):
        Client(http=http).tune(dataset="digits", grid={"k": range(1, 500)}, progress=interrupt)
    assert http.get(paths[-1]).json()["state"] == "cancelled"


def test_a_job_that_someone_else_cancels_is_an_error():
    api, _ = scripted(ok(202, id="j1"), ok(state="cancelled"), ok())
    with pytest.raises(ServerError) as raised:
        api.tune(progress=print)
    assert raised.value.code == "cancelled"


def test_a_lost_connection_is_retried_but_a_timeout_is_not():
    lost, refused = httpx.RemoteProtocolError("closed"), httpx.ConnectError("refused")
    assert scripted(lost, ok(n=1))[0].evaluate() == {"n": 1}
    assert scripted(lost, ok(n=1))[0].append("d", CSV, if_match=3) == {"n": 1}
    assert scripted(refused, ok(n=1))[0].append("d", CSV) == {"n": 1}
    for call, failures in (
        (lambda api: api.append("d", CSV), [lost, lost]),
        (Client.evaluate, [httpx.ReadTimeout("slow")]),
        (Client.evaluate, [lost, lost]),
    ):
        api, requests = scripted(*failures, ok(), retries=1)
        with pytest.raises(UnreachableError):
            call(api)
        assert len(requests) == len(failures)


def test_failed_polls_do_not_end_a_job(monkeypatch):
    monkeypatch.setattr("nearkin.client.session.SLOWEST_POLL", 0)
    failures = httpx.ReadTimeout("slow"), httpx.Response(502), busy("store_unavailable")
    replies = ok(202, id="j1"), *failures, ok(state="done"), *failures, ok(n=1)
    assert scripted(*replies, retries=0)[0].tune(progress=print) == {"n": 1}

    monkeypatch.setattr("nearkin.client.session.OUTAGE_SECONDS", 0)
    api, requests = scripted(ok(202, id="j1"), failures[0], ok())
    with pytest.raises(UnreachableError, match="not cancelled; look for it at /jobs/j1"):
        api.tune(progress=print)
    assert [request.method for request in requests] == ["POST", "GET"]


def test_many_threads_keep_their_connections():
    """A connection that the pool closed as a spare may just have gone to another thread."""
    everyone, ports = threading.Barrier(32, timeout=60), set()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            ports.add(self.client_address[1])
            everyone.wait()
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}")

    class Server(ThreadingHTTPServer):
        request_queue_size = 32

    with Server(("127.0.0.1", 0), Handler) as server, ThreadPoolExecutor(33) as pool:
        pool.submit(server.serve_forever)
        try:
            with Client(f"http://127.0.0.1:{server.server_port}", timeout=60) as api:
                for _ in range(2):
                    assert list(pool.map(lambda _: api.datasets(), range(32))) == [{}] * 32
        finally:
            server.shutdown()
    assert len(ports) == 32
