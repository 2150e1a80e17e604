"""Both clients reach every route, and what is particular to the asynchronous one."""

import asyncio
import inspect
import re

import httpx
import pytest

from nearkin import AsyncClient, Client, RequestError, UnreachableError
from nearkin.client.routes import prediction
from nearkin.schemas.stored_models import ScoredFileQuery, ScoreQuery
from tests.checked_client import spec
from tests.servers import until

CSV = b"x,y\n0,a\n1,a\n2,a\n7,b\n8,b\n9,b\n"


def methods(kind):
    return {n: inspect.signature(m) for n, m in inspect.getmembers(kind) if not n.startswith("_")}


def test_the_clients_have_the_same_methods_and_arguments():
    assert methods(Client) == methods(AsyncClient)
    assert list(inspect.signature(Client).parameters) == [
        *inspect.signature(AsyncClient).parameters
    ]


def test_the_client_knows_what_a_stored_model_takes_beside_a_file():
    """It cannot import the schemas, since it is also installed alone."""
    file_options = set(ScoredFileQuery.model_fields)
    assert file_options == prediction._FILE_OPTIONS
    assert {"model", *ScoreQuery.model_fields} - file_options == prediction._QUERY_FIELDS


def tour(path):
    """Yield each call as a method, its arguments and its keywords, and receive its reply."""
    fields, tensor = {"dataset": "d", "k": 1}, {"shape": [1], "datatype": "FP64", "data": [8]}
    yield "columns", [path], {}
    yield "create_dataset", ["e"], {"X": [[0]], "y": ["a"]}
    first = yield "upload", ["d", path], {"target": "y"}
    yield "append", ["d", [[3]], ["a"]], {}
    yield "patch_rows", ["d", [{"row": 6, "x": 4}]], {}
    yield "delete_rows", ["d"], {"row": [6]}
    yield "retype", ["d"], {"number": ["x"]}
    yield "restore_dataset", ["d", first["version"]], {}
    saved = yield "save_model", ["m"], fields
    restored = yield "restore_model", ["m", saved["version"]], {}
    yield "save_model", ["flowers"], {"dataset": "iris"}
    yield "save_model", ["candidate"], {"model": "flowers"}
    yield "performance", ["flowers"], {"period": "day"}
    yield "refit", ["flowers"], {}
    yield "promote", ["flowers", "candidate"], {"force": True}
    for name in "datasets", "models", "metrics", "server_metadata":
        yield name, [], {}
    for name in "dataset", "rows", "export", "dataset_versions":
        yield name, ["d"], {}
    for name in "model", "model_versions":
        yield name, ["m"], {}
    for rows, given in ([[8]], fields), (path, fields), (path, {"model": "m"}):
        assert (yield "predict", [rows], given)["predictions"][-1] == "b"
    yield "predict_file", [path], fields
    yield "neighbors", [[[8]]], fields
    yield "distances", [[[8]]], {}
    for name in "evaluate", "curves", "audit", "bayes_error":
        yield name, [], fields
    for name in "duplicates", "outliers", "fill":
        yield name, [], {"dataset": "d"}
    yield "thresholds", [], fields | {"goal": {"type": "youden"}, "positive_label": "b"}
    yield "tune", [], {"dataset": "d"}
    yield "compare", [], {"a": fields, "b": fields, "positive_label": "b"}
    for route, item in spec()["paths"].items():
        if route.startswith("/plots/"):
            examples = item["post"]["requestBody"]["content"]["application/json"]["examples"]
            example = next(iter(examples.values()))["value"]
            yield "plot", [route.removeprefix("/plots/"), "vega-lite"], example
    for version, v2 in (None, False), (restored["version"], True):
        yield "live", [], {"v2": v2}
        yield "ready", [], {"v2": v2}
        yield "model_metadata", ["m"], {"version": version}
        yield "model_ready", ["m"], {"version": version}
        yield "infer", ["m", [tensor | {"name": "x"}]], {"version": version}
    job = yield "start_job", ["evaluate"], fields
    assert (yield "job_result", [job["id"]], {})["n"] == 6
    assert (yield "job", [job["id"]], {})["state"] == "done"
    yield "cancel_job", [job["id"]], {}
    yield "delete_model", ["m"], {}
    for name in "d", "e":
        yield "delete_dataset", [name], {}


def route_of(request):
    return next(
        (request.method.lower(), template)
        for template in spec()["paths"]
        if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), request.url.path)
    )


@pytest.mark.parametrize("is_async", [False, True])
def test_every_route_of_the_spec_is_reached_with_success(server, tmp_path, is_async):
    (path := tmp_path / "rows.csv").write_bytes(CSV)
    requests, called = [], set()

    async def record(request):
        requests.append(request)

    async def follow():
        if is_async:
            http = httpx.AsyncClient(timeout=None, event_hooks={"request": [record]})
        else:
            http = httpx.Client(timeout=None, event_hooks={"request": [requests.append]})
        api = (AsyncClient if is_async else Client)(server, http=http)
        calls, reply = tour(path), None
        while True:
            try:
                name, arguments, keywords = calls.send(reply)
            except StopIteration:
                return
            called.add(name)
            reply = getattr(api, name)(*arguments, **keywords)
            reply = await reply if is_async else reply

    asyncio.run(follow())
    routes = {(method, path) for path, item in spec()["paths"].items() for method in item}
    assert set(map(route_of, requests)) == routes
    assert called == methods(Client).keys() - {"close"}


def test_concurrent_calls_give_the_blocking_clients_replies_and_await_progress(server):
    shares = []

    async def progress(share):
        await asyncio.sleep(0)
        shares.append(share)

    async def ask():
        async with AsyncClient(server) as api:
            with pytest.raises(RequestError, match="absent"):
                await api.dataset("absent")
            calls = (api.evaluate(dataset="iris", k=k, progress=progress) for k in (1, 9))
            return await asyncio.gather(*calls)

    with Client(server) as api:
        assert asyncio.run(ask()) == [api.evaluate(dataset="iris", k=k) for k in (1, 9)]
    assert shares.count(1) >= 2


def test_cancelling_a_task_cancels_its_job(server):
    paths = []

    async def record(request):
        paths.append(request.url.path)

    async def cancel():
        async with httpx.AsyncClient(timeout=None, event_hooks={"request": [record]}) as http:
            api, grid = AsyncClient(server, http=http), {"k": range(1, 500)}
            tuning = api.tune(dataset="digits", grid=grid, progress=lambda _: task.cancel())
            task = asyncio.create_task(tuning)
            with pytest.raises(asyncio.CancelledError):
                await task

    asyncio.run(cancel())
    until(lambda: httpx.get(server + paths[-1], timeout=None).json()["state"] == "cancelled", 20)


def test_the_asynchronous_client_sends_a_whole_file_again_when_it_retries(tmp_path):
    (path := tmp_path / "rows.csv").write_bytes(CSV)
    bodies = []

    def refuse(request):
        bodies.append(request.content)
        raise httpx.ConnectError("refused")

    api = AsyncClient(retries=1, http=httpx.AsyncClient(transport=httpx.MockTransport(refuse)))
    with pytest.raises(UnreachableError):
        asyncio.run(api.append("d", path))
    assert [CSV in body for body in bodies] == [True, True]
