"""Conditional requests, methods, encodings and negotiation, as RFC 9110 has them."""

import gzip
import json
import zlib

import httpx
import pytest

CSV = "x,y\n0,a\n9,b\n"
JSON = {"content-type": "application/json"}
MODEL = {"dataset": "d", "k": 1}


@pytest.fixture
def stocked(client):
    client.upload("d", CSV, target="y")
    client.put("/models/m", json=MODEL).raise_for_status()
    return client


@pytest.mark.parametrize(
    ("path", "sent"),
    [("/datasets/{}?target=y", {"content": CSV}), ("/models/{}", {"json": MODEL})],
)
def test_a_create_only_put_overwrites_nothing(stocked, path, sent):
    url = path.format("new")
    tag = (
        stocked.put(url, headers={"if-none-match": "*"}, **sent).raise_for_status().headers["etag"]
    )
    for lines in ["*"], [tag], ['"77"', f"W/{tag}"]:
        refused = stocked.put(url, headers=[("if-none-match", line) for line in lines], **sent)
        assert (refused.status_code, "If-None-Match" in refused.text) == (412, True)
    assert stocked.delete(url.partition("?")[0], headers={"if-none-match": "*"}).status_code == 412
    assert stocked.get(url.partition("?")[0]).headers["etag"] == tag
    lines = [("if-none-match", '"77"'), ("if-match", '"77"'), ("if-match", tag)]
    assert stocked.put(url, headers=lines, **sent).status_code == 200


@pytest.mark.parametrize(
    "path",
    ["/health/live", "/datasets/iris", "/datasets/iris/rows?format=csv", "/datasets/no", "/"],
)
def test_head_has_the_headers_of_get_and_no_body(server, path):
    with httpx.Client(base_url=server, trust_env=False) as http:
        head, get = http.head(path), http.get(path)
    assert (head.status_code, head.content) == (get.status_code, b"")
    for name in "content-type", "content-length", "etag":
        assert head.headers.get(name) == get.headers.get(name)


def test_allow_lists_every_method_of_a_path(samples):
    for path, allowed in (
        ("/datasets/iris", "DELETE, GET, HEAD, PATCH, PUT"),
        ("/datasets/iris/rows", "DELETE, GET, HEAD, PATCH, POST"),
        ("/predict", "POST"),
    ):
        refused = samples.request("TRACE", path)
        assert (refused.status_code, refused.headers["allow"]) == (405, allowed)
    assert samples.head("/predict").status_code == 405


def test_accept_is_ranked_by_weight_and_exactness(stocked):
    for lines, expected in (
        (["text/*"], "text/csv"),
        (["application/json;q=0, */*"], "text/csv"),
        (["*/*, text/csv"], "text/csv"),
        (["text/csv;q=0, text/*, application/json;q=0.1"], "application/json"),
        (["text/csv; charset=utf-8; q=0.5, application/*;q=0.25"], "text/csv"),
        (["text/csv", "application/json;q=0.2"], "text/csv"),
        (["text/csv;q=0"], "application/problem+json"),
        (["*/*;q=0.000"], "application/problem+json"),
    ):
        headers = [("accept", line) for line in lines]
        reply = stocked.post("/models/m/predict", json=[[1]], headers=headers)
        assert reply.headers["content-type"].partition(";")[0] == expected, lines


def test_every_line_of_prefer_counts(stocked):
    for lines, status in (
        (["respond-async", "wait=5"], 202),
        (["wait=5, Respond-Async"], 202),
        (['note="a, respond-async, b"', "not-respond-async"], 200),
    ):
        headers = [("prefer", line) for line in lines]
        assert stocked.post("/models/m/predict", json=[[1]], headers=headers).status_code == status


@pytest.mark.parametrize(("coding", "pack"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_any_body_may_be_compressed(stocked, coding, pack):
    encoded = {"content-encoding": coding}
    question = pack(json.dumps(MODEL | {"rows": [[8]]}).encode())
    reply = stocked.post("/predict", content=question, headers=JSON | encoded)
    assert reply.json()["predictions"] == ["b"]
    reply = stocked.put("/datasets/e?target=y", content=pack(CSV.encode()), headers=encoded)
    assert reply.json()["n_rows"] == 2
    cut = stocked.post("/predict", content=question[:-3], headers=JSON | encoded)
    assert f"whole {coding} stream" in cut.json()["detail"]


def test_a_body_in_an_unknown_or_undeclared_encoding_is_told_so(stocked):
    packed = gzip.compress(b"{}")
    assert "Content-Encoding: gzip" in stocked.post("/predict", content=packed, headers=JSON).text
    brotli = JSON | {"content-encoding": "br"}
    assert stocked.post("/predict", content=packed, headers=brotli).status_code == 415


def test_storing_a_model_obeys_min_version(stocked):
    for url, more in ("/models/n", {"min_version": 99}), ("/models/n?min_version=99", {}):
        refused = stocked.put(url, json=MODEL | more)
        assert (refused.status_code, "`min_version` is 99" in refused.text) == (412, True)
    assert stocked.get("/models/n").status_code == 404
    assert stocked.put("/models/n", json=MODEL | {"min_version": 1}).status_code == 201
    assert stocked.put("/models/o", json={"model": "m", "min_version": 2}).status_code == 201
