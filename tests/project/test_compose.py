"""The Compose file names settings and flags that exist, and keeps the cluster to itself."""

from pathlib import Path

import pytest

from nearkin.settings import Settings


@pytest.fixture(scope="module")
def compose():
    import yaml

    return yaml.safe_load((Path(__file__).parents[2] / "compose.yaml").read_text(encoding="utf-8"))


def test_servers_and_workers_meet_at_the_scheduler(compose):
    from distributed.cli import dask_scheduler, dask_worker

    services, flags = compose["services"], {}
    for name, program in ("scheduler", dask_scheduler), ("worker", dask_worker):
        role, *arguments = services[name]["command"]
        flags[role] = program.main.make_context(role, arguments).params
    variables = services["server"]["environment"]
    names = {name.removeprefix("NEARKIN_").lower() for name in variables if "NEARKIN" in name}
    assert names <= Settings.model_fields.keys()
    address = f"tcp://scheduler:{flags['scheduler']['port']}"
    assert variables["NEARKIN_CLUSTER"] == flags["worker"]["scheduler"] == address


def test_only_the_servers_can_be_reached_and_only_on_loopback(compose):
    others = dict(compose["services"])
    assert all(port.startswith("127.0.0.1:") for port in others.pop("server")["ports"])
    assert [(own.get("ports"), own["networks"]) for own in others.values()] == [
        (None, ["inner"])
    ] * 3
    assert compose["networks"]["inner"]["internal"]


def test_containers_and_their_programs_agree_on_limits(compose):
    from dask.utils import parse_bytes
    from distributed.cli import dask_worker

    worker, server = compose["services"]["worker"], compose["services"]["server"]
    flags = dask_worker.main.make_context("worker", worker["command"][1:]).params
    assert parse_bytes(flags["memory_limit"]) == parse_bytes(worker["mem_limit"] + "iB")
    assert int(server["stop_grace_period"].removesuffix("s")) > Settings().shutdown_seconds
