import json
from pathlib import Path

import httpx
import pytest
from jsonschema_rs import ValidationError

from tests.checked_client import check_reply, spec
from tests.servers import until

ROOT = Path(__file__).parents[2]


def operations():
    for path, methods in spec()["paths"].items():
        for method, operation in methods.items():
            yield method, path, operation


def test_the_committed_spec_is_the_generated_one():
    committed = json.loads((ROOT / "openapi" / "openapi.json").read_text())
    assert committed == spec(), "run `make openapi`"


def test_every_route_and_field_is_described():
    assert [path for _, path, operation in operations() if not operation.get("description")] == []
    bare = [
        (name, field)
        for name, schema in spec()["components"]["schemas"].items()
        for field, described in schema.get("properties", {}).items()
        if "description" not in described
    ]
    assert bare == []


def example_of(item):
    examples = [example["value"] for example in item.get("examples", {}).values()]
    return examples or ([item["example"]] if "example" in item else [])


def finished_job(client):
    sent = {"json": {"X": [[1]]}, "headers": {"prefer": "respond-async"}}
    job_id = client.post("/distances", **sent).json()["id"]
    until(lambda: client.get(f"/jobs/{job_id}").json()["state"] == "done")
    return job_id


def test_every_route_succeeds_with_each_of_its_examples_from_top_to_bottom(make_client):
    """No route is exempt, so `make test` gets a 2xx reply from every one, new ones included."""
    client, tried = make_client(samples=True), 0
    last = [o for o in operations() if o[0] == "delete"]
    for method, path, operation in [o for o in operations() if o not in last] + last[::-1]:
        given = {"path": {}, "query": {}, "header": {}}
        for parameter in operation.get("parameters", ()):
            for value in example_of(parameter)[:1]:
                given[parameter["in"]][parameter["name"]] = value
        if path.startswith("/jobs/"):
            given["path"]["id"] = finished_job(client)
        content = operation.get("requestBody", {}).get("content", {})
        bodies = [(kind, body) for kind, item in content.items() for body in example_of(item)]
        assert bodies or not content, path
        if path == "/models/{name}/restore":  # No example can know the number of a revision.
            bodies[0][1]["version"] = client.get("/models/flowers").json()["version"]
        if path == "/models/{name}/promote":
            client.put("/models/candidate", json={"model": "flowers"}).raise_for_status()
        for kind, body in bodies or [("", "")]:
            response = client.request(
                method,
                path.format(**given["path"]),
                params=given["query"],
                content=body if isinstance(body, str) else json.dumps(body),
                headers={"content-type": kind},
            )
            assert response.is_success, (method, path, response.text)
            tried += 1
    assert tried > 25


@pytest.mark.parametrize("n_rows", [2, 300])
def test_the_test_client_notices_a_reply_outside_the_spec_at_any_length(client, n_rows):
    good = client.post("/distances", json={"X": [[i] for i in range(n_rows)]})
    body = good.json()
    body["distances"][-1][-1] = "not a number"
    with pytest.raises(ValidationError, match="not a number"):
        check_reply(httpx.Response(200, json=body, request=good.request))


def test_swagger_ui_needs_nothing_from_the_internet(client):
    page = client.get("/docs").text
    assert "//" not in page.replace("<!DOCTYPE", "")
    assert client.get("/static-offline-docs/swagger-ui-bundle.js").status_code == 200


def test_a_default_is_described_and_not_in_the_schema_where_generated_clients_would_send_it():
    assert '"default":' not in json.dumps(spec())
    k = spec()["components"]["schemas"]["PredictRequest"]["properties"]["k"]
    assert k["description"].endswith("Default: `5`.")
