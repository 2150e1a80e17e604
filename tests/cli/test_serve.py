"""`nearkin serve` on the platforms that people run it on."""

import signal
import socket
import time

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families
from pydantic import ValidationError

from nearkin.settings import Settings, usable_cores, usable_memory
from tests.servers import until


def get(server, path):
    """Ask on a new connection, which any worker may take."""
    return server.http.get(path, headers={"connection": "close"})


def samples(server, name):
    families = text_string_to_metric_families(get(server, "/metrics").text)
    return [sample for family in families for sample in family.samples if sample.name == name]


def pids(server, name="nearkin_budget_bytes"):
    return {int(sample.labels["pid"]) for sample in samples(server, name) if sample.value}


def test_the_port_variable_of_a_kubernetes_service_is_ignored(monkeypatch):
    monkeypatch.setenv("NEARKIN_PORT", "tcp://127.0.0.1:80")
    assert (Settings().port, Settings(port=9).port) == (8000, 9)
    monkeypatch.setenv("NEARKIN_PORT", "eighty")
    with pytest.raises(ValidationError):
        Settings()


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        (
            "0::/pods/one/app",
            {
                "pods/memory.max": "9000",
                "pods/one/memory.max": "5000",
                "pods/one/app/memory.max": "max",
                "pods/cpu.max": "50000 100000",
                "pods/one/app/cpu.max": "max 100000",
                "pods/two/memory.max": "10",
            },
        ),
        ("0::/", {"memory.max": "5000", "cpu.max": "50000 100000"}),
        (
            "4:memory:/docker/a:b\n3:cpu,cpuacct:/outside\n1:name=systemd:/",
            {
                "memory/memory.limit_in_bytes": "9223372036854771712",
                "memory/docker/a:b/memory.limit_in_bytes": "5000",
                "cpu/cpu.cfs_quota_us": "50000",
                "cpu/cpu.cfs_period_us": "100000",
            },
        ),
    ],
)
def test_the_tightest_cgroup_above_the_process_limits_it(tmp_path, groups, files):
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (contents | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert (usable_memory(tmp_path), usable_cores(tmp_path)) == (5000, 1)
    assert usable_memory(tmp_path / "no cgroups") == psutil.virtual_memory().total


@pytest.mark.slow
def test_a_stalled_client_does_not_hold_up_a_stop(start_server):
    server = start_server(shutdown_seconds=1)
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        head = b"PUT /datasets/d?target=y HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n"
        connection.sendall(head + b"Expect: 100-continue\r\n\r\n")
        assert b"100" in connection.recv(4096)
        server.process.terminate()
        assert server.process.wait(30) in (0, -signal.SIGTERM)


@pytest.mark.slow
def test_an_idle_connection_outlives_the_five_seconds_for_which_clients_reuse_it(server):
    with socket.create_connection(("127.0.0.1", httpx.URL(server).port), timeout=60) as connection:
        connection.sendall(b"GET /health/live HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")
        reply = b""
        while not reply.endswith(b"}"):
            reply += connection.recv(4096)
        connection.settimeout(6)
        with pytest.raises(TimeoutError):
            connection.recv(1)


@pytest.mark.slow
def test_metrics_cover_all_workers_and_keep_the_counts_of_a_dead_one(start_server, sqlite_url):
    server = start_server("--workers", "2", store=sqlite_url)

    def listed(name):
        found = samples(server, name)
        return [sample.value for sample in found if sample.labels["route"] == "/datasets"]

    until(lambda: len(pids(server)) == 2)
    workers = [psutil.Process(pid) for pid in pids(server)]
    assert {worker.ppid() for worker in workers} == {server.process.pid}
    assert pids(server, "process_resident_memory_bytes") == pids(server)
    for idle in workers:  # So that each of them answers three requests.
        idle.suspend()
        try:
            assert [get(server, "/datasets").status_code for _ in range(3)] == [200] * 3
            get(server, "/health/live")  # The last request is counted after its reply.
        finally:
            idle.resume()
    assert listed("nearkin_requests_total") == listed("nearkin_request_seconds_count") == [6]

    workers[0].kill()
    until(lambda: not workers[0].is_running())
    assert workers[0].pid not in pids(server)
    assert listed("nearkin_requests_total") == [6]


@pytest.mark.slow
def test_a_worker_that_dies_while_it_is_stuck_is_replaced(start_server, sqlite_url):
    server = start_server("--workers", "2", store=sqlite_url)
    until(lambda: len(pids(server)) == 2)
    for _ in range(2):  # The second time, the worker that dies is the replacement.
        before = pids(server)
        worker = max(map(psutil.Process, before), key=psutil.Process.create_time)
        worker.suspend()
        time.sleep(2)  # Several checks find it silent.
        worker.kill()
        until(lambda before=before: pids(server) - before)
        assert pids(server) & before == before - {worker.pid}


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_the_workers_end_with_their_parent(start_server, sqlite_url, stop):
    server = start_server("--workers", "2", store=sqlite_url)
    until(lambda: len(pids(server)) == 2)
    workers = [psutil.Process(pid) for pid in pids(server)]
    server.process.send_signal(stop)
    assert server.process.wait(60) == (-stop if stop == signal.SIGKILL else 0)

    def has_ended(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(lambda: all(map(has_ended, workers)))
