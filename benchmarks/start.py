"""How soon after `nearkin serve` the README's first prediction is answered."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import httpx

from benchmarks.harness import Row, show
from benchmarks.service import stored
from tests.servers import Server, until

QUESTION = {
    "model": "species",
    "rows": [[6.0, 2.8, 4.2, 1.3]],
    "include": ["probabilities", "explanation"],
}


def first_answer(server: Server, *, is_new: bool) -> object:
    """Follow the README as soon as the port is open. If not `is_new`, only predict."""

    def is_live() -> bool:
        try:
            return server.http.get("/health/live").is_success
        except httpx.TransportError:
            return False

    until(is_live)
    if is_new:
        table = server.http.get("/datasets/iris/rows?format=csv").content
        server.http.put("/datasets/plants?target=species", content=table).raise_for_status()
        model = {"dataset": "plants"}
        server.http.put("/models/species", json=model).raise_for_status()
    return server.http.post("/predict", json=QUESTION).raise_for_status().json()


def _start(folder: Path, store: str, *, is_new: bool) -> Iterator[Row]:
    began = time.perf_counter()
    with _server(folder, store) as server:
        answer, seconds = first_answer(server, is_new=is_new), time.perf_counter() - began
        assert first_answer(server, is_new=False) == answer
    work, limit = ("Nothing compiled or stored", 8) if is_new else ("A restart", 3)
    yield _row(f"{work}: first prediction", seconds, limit)


@contextmanager
def _server(folder: Path, store: str, kernels: str = "kernels") -> Iterator[Server]:
    """Unlike a `with` block of the server's own, this does not wait until it is ready."""
    with patch.dict(os.environ, NUMBA_CACHE_DIR=str(folder / kernels)):
        server = Server(folder, "--samples", store=store)
    with ExitStack() as stack:
        stack.push(server)
        yield server


def _row(work: str, seconds: float, limit: int) -> Row:
    return Row(work, show(seconds), "the aim", f"{limit} s", limit / seconds, 1)


def start() -> Iterator[Row]:
    with stored() as (folder, store):
        yield from _start(folder, store, is_new=True)
        began = time.perf_counter()
        with _server(folder, store, "others") as server:
            server.wait_until_ready()
            yield _row("Nothing compiled, one model stored: ready", time.perf_counter() - began, 20)
        compiling = [sys.executable, "-m", "nearkin.operations.compiling"]
        variables = os.environ | {"NUMBA_CACHE_DIR": str(folder / "kernels")}
        subprocess.run(compiling, env=variables, check=True)
        yield from _start(folder, store, is_new=False)
