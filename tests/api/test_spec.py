import json
from pathlib import Path

from tests.checked_client import spec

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


def test_every_example_succeeds_on_the_samples_from_top_to_bottom(make_client):
    client, tried = make_client(samples=True), 0
    last = [o for o in operations() if o[0] == "delete"]
    for method, path, operation in [o for o in operations() if o not in last] + last[::-1]:
        if path.startswith("/jobs/"):
            continue  # A job's id comes from an earlier reply.
        given = {"path": {}, "query": {}, "header": {}}
        for parameter in operation.get("parameters", ()):
            for value in example_of(parameter)[:1]:
                given[parameter["in"]][parameter["name"]] = value
        content = operation.get("requestBody", {}).get("content", {})
        bodies = [(kind, body) for kind, item in content.items() for body in example_of(item)]
        assert bodies or not content, path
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


def test_swagger_ui_needs_nothing_from_the_internet(client):
    page = client.get("/docs").text
    assert "//" not in page.replace("<!DOCTYPE", "")
    assert client.get("/static-offline-docs/swagger-ui-bundle.js").status_code == 200
