"""Named keys: their file, their scopes over every route, their patterns, jobs and logs."""

import json
import re

import pytest
from fastapi.testclient import TestClient

from nearkin import create_app
from tests.checked_client import spec
from tests.keys import ROOT, add_key, bearer
from tests.servers import until

CSV = "x,y\n0,a\n1,a\n8,b\n9,b\n"
ASYNC = {"prefer": "respond-async"}
_V2 = "/v2/models/{name}"

# The least scope that each route takes. A new route fails the test until it is listed here.
SCOPES = {
    "open": """get /health/live, get /health/ready, get /metrics, get /v2/health/live,
        get /v2/health/ready""",
    "predict": f"""post /predict, post /models/{{name}}/predict, get /v2, get {_V2},
        get {_V2}/ready, post {_V2}/infer, get {_V2}/versions/{{version}},
        get {_V2}/versions/{{version}}/ready, post {_V2}/versions/{{version}}/infer,
        get /jobs/{{id}}, get /jobs/{{id}}/result, delete /jobs/{{id}}""",
    "read": """get /datasets, get /datasets/{name}, get /datasets/{name}/rows, get /models,
        get /models/{name}, post /columns, post /neighbors, post /distances, post /evaluate,
        post /curves, post /thresholds, post /tune, post /compare, post /bayes-error, post /audit,
        get /models/{name}/performance,
        post /plots/*, post /predict/file, post /duplicates, post /outliers, post /fill""",
    "write": """post /datasets, put /datasets/{name}, patch /datasets/{name},
        delete /datasets/{name}, post /datasets/{name}/rows, patch /datasets/{name}/rows,
        delete /datasets/{name}/rows, get /datasets/{name}/versions, post /datasets/{name}/restore,
        put /models/{name}, delete /models/{name}, get /models/{name}/versions,
        post /models/{name}/restore, post /models/{name}/refit, post /models/{name}/promote""",
}


def routes(name):
    for template, methods in spec()["paths"].items():
        for method, operation in methods.items():
            yield method, template, template.format(name=name, id="j", version="1"), operation


@pytest.fixture
def shop(keyed):
    """Two tenants, and a model of the first on the second's rows."""
    for tenant in "shop", "bank":
        keyed.upload(f"{tenant}-rows", CSV, target="y")
    for model, tenant in ("shop-m", "shop"), ("bank-m", "bank"), ("shop-mixed", "bank"):
        keyed.put(f"/models/{model}", json={"dataset": f"{tenant}-rows", "k": 1}).raise_for_status()
    return keyed


def test_every_route_takes_the_scope_that_is_listed_for_it(keyed):
    listed = {r.strip(): scope for scope, names in SCOPES.items() for r in names.split(",")}
    keys = [{"authorization": ""}, *(keyed.key(scope) for scope in ("predict", "read", "write"))]
    found = {}
    for method, template, path, _ in routes("d"):
        statuses = [keyed.request(method, path, headers=key).status_code for key in keys]
        n_refused = sum(status in (401, 403) for status in statuses)
        assert statuses[:n_refused] == [401, 403, 403][:n_refused], (method, path)
        route = f"{method} {re.sub('^/plots/.*', '/plots/*', template)}"
        assert found.setdefault(route, list(SCOPES)[n_refused]) == list(SCOPES)[n_refused]
    assert found == listed


def test_a_path_that_only_the_router_would_read_as_a_write_is_refused(shop):
    for key in shop.key("read"), shop.key("predict"):
        refused = shop.post("/models/shop-m/restore%0A", json={"version": 3}, headers=key)
        assert refused.status_code == 403
    mounted = TestClient(create_app(api_key="k", read_key="r"), root_path="/data")
    for path in "/datasets", "/data/datasets":
        assert mounted.post(path, json={}, headers=bearer("r")).status_code == 403
        assert mounted.post(path, json={}, headers=bearer("k")).status_code == 422
    assert mounted.get("/data/health/live").status_code == 200


def test_no_route_reaches_a_name_in_its_path_outside_the_patterns(shop):
    key = shop.key("write", "shop-*")
    for name in "bank-rows", "bank-m", "bank-absent", "shop-mixed":
        for method, template, path, _ in routes(name):
            if "{name}" in template and (name != "shop-mixed" or "/models/" in template):
                refused = shop.request(method, path, headers=key)
                assert refused.status_code == 403, (method, path)
                assert name != "shop-mixed" or "bank" not in refused.text


def with_other_names(body):
    """Yield an example with each of its datasets replaced by a name outside the patterns."""
    for field, value in body.items():
        if field == "dataset":
            yield body | {"dataset": "bank-rows"}
            yield body | {"model": "bank-m"}
            yield body | {"model": "shop-mixed"}
        elif field in ("a", "b"):
            yield from (body | {field: side} for side in with_other_names(value))


def test_no_route_reaches_a_name_in_its_body_outside_the_patterns(shop):
    key, schemas, tried = shop.key("read", "shop-*"), spec()["components"]["schemas"], set()
    for method, _, path, operation in routes("shop-m"):
        content = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
        for example in content.get("examples", {}).values():
            own = re.sub(
                r'"dataset": "\w+"', '"dataset": "shop-rows"', json.dumps(example["value"])
            )
            bodies = list(with_other_names(json.loads(own)))
            fields = schemas[content["schema"]["$ref"].rpartition("/")[2]]["properties"]
            if "model" not in fields and "a" not in fields:
                bodies = [body for body in bodies if "model" not in body]
            if "against" in fields:
                bodies.append(json.loads(own) | {"against": "bank-rows"})
            if bodies and "validation" in fields:
                tested = {"type": "dataset", "name": "bank-rows"}
                bodies.append(json.loads(own) | {"validation": tested})
            for body in bodies:
                assert shop.request(method, path, json=body, headers=key).status_code == 403, body
                tried.add(path)
    assert tried >= {"/predict", "/neighbors", "/evaluate", "/compare", "/tune", "/plots/roc"}


def test_a_key_with_patterns_neither_writes_nor_hears_of_other_names(shop):
    key = shop.key("write", "shop-*")
    for body in {"dataset": "bank-rows"}, {"model": "bank-m", "dataset": "shop-rows"}:
        assert shop.put("/models/shop-new", json=body, headers=key).status_code == 403
    for name, status in ("bank-rows", 403), ("bank-new", 403), ("shop-new", 201):
        body = {"name": name, "X": [[0]], "y": ["a"]}
        assert shop.post("/datasets", json=body, headers=key).status_code == status
    shop.put("/models/bank-guest", json={"dataset": "shop-rows", "k": 1}).raise_for_status()
    old = shop.get("/models/shop-mixed").json()["version"]
    shop.put("/models/shop-mixed", json={"dataset": "shop-rows", "k": 1}).raise_for_status()
    replies = [
        *(shop.get(path, headers=key) for path in ("/datasets", "/models", "/datasets/shop-no")),
        *(shop.get(path, headers=key) for path in ("/models/shop-no", "/v2/models/shop-no")),
        shop.get("/models/shop-mixed/versions", headers=key),
        shop.post("/models/shop-mixed/restore", json={"version": old}, headers=key),
        shop.delete("/datasets/shop-rows", headers=key),
        shop.delete("/datasets/shop-rows/rows?row=0&row=1&row=2", headers=key),
    ]
    assert [r.status_code for r in replies] == [200, 200, 404, 404, 404, 200, 403, 409, 409]
    assert [("shop-" in r.text, "bank" in r.text) for r in replies] == [(True, False)] * 9


def test_a_predict_key_calls_its_models_whatever_their_dataset_is_named(shop):
    key = shop.key("predict", "shop-*")
    for model, status in ("shop-mixed", 200), ("bank-m", 403), ("bank-no", 403), ("shop-no", 404):
        reply = shop.post("/predict", json={"model": model, "rows": [[9]]}, headers=key)
        assert reply.status_code == status
        assert status == 403 or "bank" not in reply.text


def test_a_key_sees_only_its_own_jobs_also_on_a_replica(make_keyed, sqlite_url):
    first, second = (make_keyed(store=sqlite_url, read_key="reader") for _ in range(2))
    first.upload("d", CSV, target="y")
    first.put("/models/m", json={"dataset": "d", "k": 1}).raise_for_status()
    keys = {scope: first.key(scope) for scope in ("predict", "read", "write")}
    keys |= {"read_key": bearer("reader"), "api_key": ROOT}
    second.app.state.runner.keys.reload()
    for owner, own in keys.items():
        started = first.post("/predict", json={"model": "m", "rows": [[9]]}, headers=own | ASYNC)
        path = started.headers["location"]
        until(lambda: second.get(path).json()["state"] == "done")  # noqa: B023
        for name, key in keys.items():
            asked = ("get", path), ("get", f"{path}/result"), ("delete", path)
            statuses = [second.request(*own, headers=key).status_code for own in asked]
            assert statuses == [200 if name in (owner, "api_key") else 404] * 3, (name, owner)


def test_a_key_that_is_made_again_under_its_name_does_not_inherit_jobs(shop):
    old = shop.key("read", name="twice")
    started = shop.post("/evaluate", json={"model": "shop-m"}, headers=old | ASYNC)
    new = shop.key("read", name="twice")
    statuses = [shop.get(started.headers["location"], headers=k).status_code for k in (old, new)]
    assert statuses == [401, 404]


def test_only_the_whole_key_works_and_the_file_does_not_hold_it(keyed, keys_file):
    key = keyed.key("read", name="a.b")["authorization"].split()[1]
    keyed.key("write", name="other")
    secret, digest = key.rpartition(".")[2], json.loads(keys_file.read_text())["keys"][0]["sha256"]
    assert secret not in keys_file.read_text()
    for wrong in key[:-1], key + "0", secret, digest, f"a.b.{digest}", f"other.{secret}", "a.b", "":
        assert keyed.get("/datasets", headers=bearer(wrong)).status_code == 401
    assert keyed.get("/datasets", headers=bearer(key)).status_code == 200


@pytest.mark.parametrize(
    "damage",
    [
        None,
        lambda text: "",
        lambda text: text[:-9],
        lambda text: text.replace('"patterns"', '"pattern"'),
        lambda text: text.replace('"shop-*"', ""),
        lambda text: text.replace('"read"', '"admin"'),
        lambda text: json.dumps({"keys": json.loads(text)["keys"] * 2}),
    ],
)
def test_a_broken_or_missing_file_opens_nothing(make_client, keys_file, caplog, damage):
    key = add_key(keys_file, "k", "read", "shop-*")
    running, sound = make_client(keys_file=keys_file), keys_file.read_text()
    keys_file.write_text(damage(sound)) if damage else keys_file.unlink()
    running.app.state.runner.keys.reload()
    started = make_client(keys_file=keys_file, api_key="root")
    for client in running, started:
        assert [client.get("/datasets", headers=h).status_code for h in (key, {})] == [503, 401]
        assert client.get("/health/ready", headers=key).status_code == 200
    assert started.get("/datasets", headers=ROOT).status_code == 200
    assert "no named key works" in caplog.text
    keys_file.write_text(sound)
    running.app.state.runner.keys.reload()
    assert running.get("/datasets", headers=key).status_code == 200


def test_a_repeated_prediction_is_checked_for_each_key(shop):
    def sent(key, **body):
        return shop.post("/predict", json=body | {"rows": [[1]]}, headers=key)

    other, narrow = shop.key("read", "shop-*"), shop.key("predict", "bank-*")
    for _ in range(2):
        for body in {"model": "bank-m"}, {"model": "bank-m", "k": 2}:
            assert sent(ROOT, **body).json()["spec"]["dataset"] == "bank-rows"
            assert sent(other, **body).status_code == 403
        assert sent(narrow, model="bank-m").json()["spec"]["dataset"] == ""
        assert sent(narrow, model="bank-m", k=2).status_code == 403
    shop.delete("/models/bank-m").raise_for_status()
    assert sent(ROOT, model="bank-m").status_code == 404


def test_the_log_names_the_key_the_datasets_and_the_models(make_keyed, capsys):
    client = make_keyed(access_log=True)
    key = client.key("write", "d*", "m", name="etl")
    sides = {"a": {"model": "m"}, "b": {"dataset": "d", "k": 2}}
    for own_id, method, path, options in (
        ("upload", "put", "/datasets/d?target=y", {"content": CSV}),
        ("save", "put", "/models/m", {"json": {"dataset": "d", "k": 1}}),
        ("predict", "post", "/predict", {"json": {"model": "m", "rows": [[1]]}}),
        ("again", "post", "/predict", {"json": {"model": "m", "rows": [[2]]}}),
        ("two", "post", "/compare", {"json": sides | {"b": {"dataset": "d2"}}}),
        ("refused", "get", "/datasets/other", {}),
        ("no-name", "get", "/datasets/a%20secret", {}),
    ):
        client.request(method, path, headers=key | {"x-request-id": own_id}, **options)
    job = client.post("/compare", json=sides, headers=key | ASYNC | {"x-request-id": "job"})
    until(lambda: client.get(job.headers["location"]).json()["state"] == "done")
    log = capsys.readouterr().err
    lines = sorted(map(json.loads, log.splitlines()), key=lambda line: line["message"] == "job")
    names = {own["request_id"]: [own.get(f) for f in ("key", "dataset", "model")] for own in lines}
    assert names["upload"] == ["etl", "d", None]
    assert names["save"] == names["predict"] == names["again"] == names["job"] == ["etl", "d", "m"]
    assert (names["two"], names["refused"]) == (["etl", "d,d2", "m"], ["etl", "other", None])
    assert "secret" not in log and key["authorization"][-20:] not in log
    assert client.get("/datasets/d/versions").json()["versions"][0]["key"] == "etl"
