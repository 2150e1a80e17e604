"""A server with nothing compiled answers early, and its compiler does not outlive it."""

import subprocess

import psutil
import pytest

from benchmarks.start import first_answer
from nearkin.operations.compiling import start_compiler
from tests.servers import Server, until


@pytest.mark.slow
def test_the_first_prediction_needs_no_scan_and_equals_a_ready_servers(
    tmp_path, monkeypatch, start_server
):
    ready = start_server("--samples")
    expected = first_answer(ready, is_new=True)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "kernels"))
    cold = Server(tmp_path, "--samples")
    compiler = None
    try:
        until(lambda: psutil.Process(cold.process.pid).children())
        (compiler,) = psutil.Process(cold.process.pid).children()
        until(lambda: "nearkin.operations.compiling" in compiler.cmdline())
        compiler.suspend()  # Whatever is compiled now, the first answer has needed.
        assert first_answer(cold, is_new=True) == expected
        assert cold.http.get("/health/ready").is_success
        assert not list(tmp_path.glob("kernels/*/scan.scan*.nbc"))
    finally:
        if compiler is not None:
            compiler.resume()
        cold.kill()
        cold.http.close()
    until(lambda: not compiler.is_running() or compiler.status() == psutil.STATUS_ZOMBIE, 20)


def test_the_compiler_is_given_no_input_to_wait_on(monkeypatch):
    calls = []
    monkeypatch.setattr("pathlib.Path.exists", lambda _: False)
    monkeypatch.setattr("subprocess.Popen", lambda _, **options: calls.append(options["stdin"]))
    start_compiler()
    assert calls == [subprocess.DEVNULL]
