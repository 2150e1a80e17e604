"""The heavy routes at once, on a server under a hard memory limit. `benchmarks.soak` runs it.

Together the clients ask for several times the budget. The server may refuse them, but its peak
must stay within its idle size plus 1.25 times the budget.
"""

import gzip
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import orjson
import pyarrow as pa

from benchmarks.service import memory
from nearkin.formats import write_file
from tests.servers import Server

N_CLIENTS, WIDTH, ALLOWANCE = 8, 16, 1.25
# The limit is on address space, which also counts untouched stacks and libraries' buffers.
_UNTOUCHED_BYTES = 2 * 10**9
_EXPECTED = (200, 201, 202, 204, 404, 413, 503)
_JSON = {"content-type": "application/json"}


def limited_server(folder: Path, budget: int) -> Server:
    limit = ["prlimit", f"--data={_UNTOUCHED_BYTES + 2 * budget}"]
    store = f"sqlite:///{folder}/budget.db"
    return Server(folder, prefix=limit, memory_budget=budget, store=store, threads=2)


def _numbers(n_rows: int, seed: int) -> pa.Table:
    values = np.random.default_rng(seed).normal(size=(WIDTH, n_rows)).round(6)
    # Two columns carry the spread, so that searches are short and memory is what is tested.
    values[2:] /= 1000
    return pa.table({f"x{j}": c for j, c in enumerate(values)} | {"y": values[0] > values[1]})


def _categories(n_rows: int) -> pa.Table:
    numbers = np.random.default_rng(0)
    sizes = {"a": 4, "b": 4, "c": 4, "d": 4, "e": 4, "y": 300}
    return pa.table(
        {n: [f"v{v}" for v in numbers.integers(s, size=n_rows)] for n, s in sizes.items()}
    )


class BudgetSoak:
    """The sizes of the data follow the `budget`, in bytes."""

    def __init__(self, server: Server, budget: int) -> None:
        self.server, self.budget, self.idle = server, budget, memory(server.process.pid)
        self.statuses: Counter[tuple[str, int]] = Counter()
        self.slowest_probe = 0.0
        self._n_rows = budget // 2500
        table = _numbers(self._n_rows, 0)
        self.files = {"parquet": _file(table, "parquet"), "csv": _file(table, "csv")}
        rows = np.column_stack(_numbers(self._n_rows // 2, 1).columns[:WIDTH])
        tensor = {"name": "X", "shape": rows.shape, "datatype": "FP64", "data": rows.ravel()}
        self._tensor = gzip.compress(_json({"inputs": [tensor]}), 1)
        self._append = _json({"X": rows, "y": rows[:, 0] > 0})
        self._queries = _json({"model": "m", "rows": rows[::4].copy(), "include": ["neighbors"]})
        self._lock = threading.Lock()
        http, categories = server.http, _file(_categories(self._n_rows // 10), "csv")
        http.put("/datasets/d?target=y", content=self.files["csv"]).raise_for_status()
        http.put("/datasets/classes?target=y", content=categories).raise_for_status()
        http.put("/models/m", json={"dataset": "d"}).raise_for_status()
        self.actions = [
            *(self.upload, self.append, self.export, self.page, self.infer, self.predict),
            *(self.score_file, self.evaluate, self.tune, self.job),
        ]

    def upload(self, http: httpx.Client, choice: random.Random) -> httpx.Response:
        format = choice.choice(list(self.files))
        name = choice.choice(["d", "scratch"])
        return http.put(f"/datasets/{name}?target=y&format={format}", content=self.files[format])

    def append(self, http: httpx.Client, _: random.Random) -> httpx.Response:
        return http.post("/datasets/scratch/rows", content=self._append, headers=_JSON)

    def export(self, http: httpx.Client, choice: random.Random) -> httpx.Response:
        """Leave the download unread for a while, and then abandon it."""
        format = choice.choice(["csv", "parquet", "arrow"])
        with http.stream("GET", f"/datasets/d/rows?format={format}") as response:
            time.sleep(1)
        return response

    def page(self, http: httpx.Client, _: random.Random) -> httpx.Response:
        return http.get(f"/datasets/d/rows?limit={self._n_rows // 4}")

    def infer(self, http: httpx.Client, _: random.Random) -> httpx.Response:
        headers = {"content-encoding": "gzip"}
        return http.post("/v2/models/m/infer", content=self._tensor, headers=headers)

    def predict(self, http: httpx.Client, _: random.Random) -> httpx.Response:
        return http.post("/predict", content=self._queries, headers=_JSON)

    def score_file(self, http: httpx.Client, _: random.Random) -> httpx.Response:
        headers = {"accept": "text/csv"}
        return http.post("/models/m/predict", content=self.files["csv"], headers=headers)

    def evaluate(self, http: httpx.Client, choice: random.Random) -> httpx.Response:
        fields = {"dataset": choice.choice(["d", "classes"]), "k": choice.randrange(1, 20)}
        validation = choice.choice([{"type": "holdout"}, {"type": "kfold", "folds": 3}])
        return http.post("/evaluate", json=fields | {"validation": validation})

    def tune(self, http: httpx.Client, choice: random.Random) -> httpx.Response:
        grid = {"k": [1, 5, choice.randrange(6, 30)]}
        return http.post("/tune", json={"dataset": choice.choice(["d", "classes"]), "grid": grid})

    def job(self, http: httpx.Client, choice: random.Random) -> httpx.Response:
        """Start a job with a large body and result. Cancel it, or else fetch the result."""
        headers = _JSON | {"prefer": "respond-async"}
        started = http.post("/predict", content=self._queries, headers=headers)
        if started.status_code != 202:
            return started
        if choice.random() < 0.3:
            return http.delete(started.headers["location"])
        while (job := http.get(started.headers["location"])).json().get("progress", 1) < 1:
            if job.json()["state"] not in ("queued", "running"):
                break
            time.sleep(0.2)
        return job

    def run(self, seconds: float, n_rounds: int) -> None:
        """Have each client take every action `n_rounds` times, unless the time runs out first."""
        deadline = time.monotonic() + seconds
        with ThreadPoolExecutor(N_CLIENTS) as pool:
            clients = [pool.submit(self._client, i, deadline, n_rounds) for i in range(N_CLIENTS)]
            while not all(client.done() for client in clients):
                start = time.monotonic()
                self.server.http.get("/health/live").raise_for_status()
                self.slowest_probe = max(self.slowest_probe, time.monotonic() - start)
                time.sleep(0.05)
        for client in clients:
            client.result()

    def _client(self, seed: int, deadline: float, n_rounds: int) -> None:
        choice = random.Random(seed)
        with httpx.Client(base_url=self.server.url, timeout=600, trust_env=False) as http:
            for _ in range(n_rounds):
                for action in choice.sample(self.actions, len(self.actions)):
                    if time.monotonic() > deadline:
                        return
                    status = action(http, choice).status_code
                    with self._lock:
                        self.statuses[action.__name__, status] += 1
                    time.sleep(0.5 * (status == 503))

    @property
    def peak(self) -> float:
        """The server's peak memory above its idle size, as a multiple of the budget."""
        return (memory(self.server.process.pid, "VmHWM") - self.idle) / self.budget

    def faults(self) -> list[str]:
        failed = [f"{key}: {n}" for key, n in self.statuses.items() if key[1] not in _EXPECTED]
        return failed + [f"the peak was {self.peak:.2f} times the budget"] * (self.peak > ALLOWANCE)


def _file(table: pa.Table, format: str) -> bytes:
    return b"".join(write_file([table], format))


def _json(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)
