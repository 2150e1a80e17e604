"""Requests generated from the OpenAPI document get no 500 and no reply outside it.

For a longer run, set FUZZ_EXAMPLES (for each operation and mode) and FUZZ_SEED.
"""

import os
from collections import Counter

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.specs.openapi import checks

from nearkin import create_app
from tests.checked_client import CheckedClient, spec

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "3"))
SEED = int(os.environ.get("FUZZ_SEED", "0"))
MAX_EXTRA_ROUNDS = 20
CHECKS = [
    schemathesis.checks.not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
OPERATIONS = [(method.upper(), path) for path, item in spec()["paths"].items() for method in item]
FRUIT = "grams,colour,kind\n" + "150,red,apple\n170,,apple\n120,yellow,banana\n,green,banana\n" * 3
PETALS = "sepal_length,sepal_width,petal_length,petal_width,species\n5,3,1,0.2,setosa\n"
QUERIES = {
    ("POST", "/predict/file"): {"fields": '{"dataset": "iris"}'},
    ("PUT", "/datasets/{name}"): {"target": "kind"},
    ("DELETE", "/datasets/{name}/rows"): {"row": [1]},
}
DATASETS = ["iris", "breast_cancer", "diabetes", "fruit"]


@pytest.fixture(scope="module")
def service(_no_user_settings):
    app = create_app(samples=True, max_request_seconds=2, max_reply_values=1_000_000)
    with CheckedClient(app) as client:
        yield client


@pytest.fixture(scope="module")
def iris(service):
    return service.get("/datasets/iris/rows", params={"format": "csv"}).content


@pytest.fixture(autouse=True)
def _restored(service, iris):
    """Generated writes also hit the names in the document's examples."""
    service.upload("iris", iris, target="species", force=True)
    service.upload("fruit", FRUIT, target="kind", force=True)
    service.put("/models/flowers", json={"dataset": "iris"}).raise_for_status()


@pytest.fixture(scope="module")
def schema():
    return schemathesis.openapi.from_dict(spec())


def existing_names(service, method, path, random):
    """Return path parameters that exist. Writes get a dataset and a model of their own."""
    if path.startswith("/jobs"):
        body, headers = {"dataset": "iris", "k": 5}, {"Prefer": "respond-async"}
        return {"id": service.post("/evaluate", json=body, headers=headers).json()["id"]}
    if (method, path) == ("POST", "/datasets"):
        for name in ("corners", "homes"):  # The examples' names must be free.
            service.delete(f"/datasets/{name}")
    if (method, path) == ("POST", "/datasets/{name}/rows"):
        service.upload("petals", PETALS, target="species")
        return {"name": "petals"}
    if path.startswith("/datasets"):
        service.upload("fruit", FRUIT, target="kind", force=True)
        return {"name": random.choice(DATASETS) if method == "GET" else "fruit"}
    if is_promotion := path.endswith("/promote"):
        service.put("/models/candidate", json={"dataset": "iris", "k": 7}).raise_for_status()
    if is_promotion or method in ("PUT", "DELETE"):
        service.put("/models/spare", json={"dataset": "iris"}).raise_for_status()
        return {"name": "spare"}
    return {"name": "flowers", "version": "latest"}


def steered(value, random):
    if not isinstance(value, dict):
        return value
    known = {"dataset": random.choice(DATASETS), "model": "flowers"}
    if value.get("type") == "dataset":
        known["name"] = known["dataset"]
    return {
        name: known[name] if name in known and isinstance(item, str) else steered(item, random)
        for name, item in value.items()
    }


def examples_of(case):
    operation = spec()["paths"][case.path][case.method.lower()]
    content = operation.get("requestBody", {}).get("content", {}).get(case.media_type, {})
    listed = [example["value"] for example in content.get("examples", {}).values()]
    return listed or [content[key] for key in content.keys() & {"example"}]


def some(fields, random):
    names = random.sample(sorted(fields), min(len(fields), random.randint(0, 2)))
    return {name: fields[name] for name in names}


def steer(service, case, random):
    """Random names and mixes of fields fail the first check, so most cases get past that."""
    if random.random() < 0.15:
        return
    names = existing_names(service, case.method, case.path, random)
    case.path_parameters = {n: names.get(n, v) for n, v in (case.path_parameters or {}).items()}
    case.body = steered(case.body, random)
    if random.random() < 0.75:
        query = QUERIES.get((case.method, case.path), {})
        case.headers, case.query = {}, query | some(case.query or {}, random)
        if examples := examples_of(case):
            case.body = grafted(random.choice(examples), case.body, random)
        if (case.method, case.path) == ("PATCH", "/datasets/{name}/rows"):
            case.body = grafted({"rows": [{"row": 0, "grams": 160}]}, case.body, random)
        if case.path.endswith("/restore"):
            described = service.get(case.path.removesuffix("/restore").format(**names)).json()
            case.body = {"version": described["version"]}


def grafted(example, body, random):
    """Return a working example with a little of the generated body in it."""
    if isinstance(example, dict) and isinstance(body, dict):
        return (steered(example, random) if random.random() < 0.3 else example) | some(body, random)
    if isinstance(example, str) and isinstance(body, str):
        return example + body * random.randint(0, 1)
    return body


def send(service, case):
    """Schemathesis's own ASGI transport would start and stop the app for each case."""
    parts = case.as_transport_kwargs(base_url="http://127.0.0.1")
    request = requests.Request(**parts).prepare()
    headers = {name: value.encode("latin-1") for name, value in request.headers.items()}
    return service.request(request.method, request.url, headers=headers, content=request.body)


def fuzz(service, operation, mode, n_examples, own_seed):
    """Send generated requests, check each reply, and count the statuses."""
    statuses = Counter()

    @seed(own_seed)
    @settings(
        max_examples=n_examples,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy(generation_mode=mode), st.randoms(use_true_random=True))
    def check(case, random):
        steer(service, case, random)
        response = send(service, case)
        statuses[response.status_code] += 1
        case.validate_response(response, checks=CHECKS)

    check()
    return statuses


def has_success(statuses):
    return any(200 <= status < 300 for status in statuses)


@pytest.mark.slow
@pytest.mark.parametrize(("method", "path"), OPERATIONS)
def test_no_request_gets_a_500_or_a_reply_outside_the_spec(service, schema, method, path):
    operation, statuses = schema[path][method], Counter()
    described = spec()["paths"][path][method.lower()]
    has_input = described.keys() & {"parameters", "requestBody"}
    for mode in list(GenerationMode) if has_input else [GenerationMode.POSITIVE]:
        statuses += fuzz(service, operation, mode, EXAMPLES if has_input else 1, SEED)
    assert statuses[404] < 0.7 * statuses.total(), "most names should exist"
    # A few requests may all be refused by chance, so go on until one gets past the input checks.
    for extra in range(1, MAX_EXTRA_ROUNDS + 1):
        if not has_success(statuses):
            statuses += fuzz(service, operation, GenerationMode.POSITIVE, 5, SEED + extra)
    print("statuses", method, path, dict(sorted(statuses.items())))
    assert has_success(statuses), "every request was refused, so the operation never ran"
