"""A test client that checks every reply against the OpenAPI document."""

import re
import time
from functools import cache

from fastapi.testclient import TestClient
from jsonschema_rs import Draft202012Validator

from nearkin import create_app


@cache
def spec():
    return create_app(store="memory").openapi()


@cache
def _validator(template, method, status, media_type):
    """Return None if the reply is declared without a JSON schema. Fail if it is not declared."""
    content = spec()["paths"][template][method]["responses"][status]["content"]
    schema = content.get(media_type, content.get("*/*")).get("schema")
    if schema and media_type.endswith("json"):
        return Draft202012Validator(schema | {"components": spec()["components"]})
    return None


def check_reply(response):
    method, path = response.request.method.lower(), response.request.url.path
    for template, methods in spec()["paths"].items():
        if method in methods and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), path):
            declared, status = methods[method]["responses"], str(response.status_code)
            status = status if status in declared else status[0] + "XX"
            assert status in declared, f"{method} {template} declares no {response.status_code}"
            if response.content:
                media_type = response.headers["content-type"].partition(";")[0]
                if validator := _validator(template, method, status, media_type):
                    validator.validate(response.json())
            return


class CheckedClient(TestClient):
    def __init__(self, app):
        super().__init__(app, base_url="http://127.0.0.1")

    def __enter__(self):
        super().__enter__()
        deadline = time.monotonic() + 600
        while super().request("GET", "/health/ready").status_code != 200:
            assert time.monotonic() < deadline, "the app did not get ready"
            time.sleep(0.005)
        return self

    def request(self, *args, **kwargs):
        response = super().request(*args, **kwargs)
        assert response.status_code != 500, response.text
        check_reply(response)
        return response

    def ask(self, path, **body):
        """POST JSON, and return the reply, which must be a success."""
        response = self.post(path, json=body)
        assert response.is_success, response.text
        return response.json()

    def refusal(self, path, status=422, **body):
        """POST JSON, and return the `detail` of the error, which must have this status."""
        response = self.post(path, json=body)
        assert response.status_code == status, response.text
        return response.json()["detail"]

    def upload(self, name, content, **options):
        response = self.put(f"/datasets/{name}", content=content, params=options)
        assert response.is_success, response.text
        return response.json()
