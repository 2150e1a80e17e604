"""`python -m benchmarks.soak [seconds] [budget in MB]`: two soaks of that length, on loopback.

The second is `benchmarks.budget_soak`. In the first, 32 clients write and ask at once.
Each write answers with the mean of the dataset's targets, and each prediction here is that mean.
So an answer that mixed two versions would differ from the one that its `dataset_version` implies.
"""

import random
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np

from benchmarks.budget_soak import BudgetSoak, limited_server
from benchmarks.service import memory
from tests.servers import Server

N_CLIENTS, N_DATASETS, N_ROWS, WIDTH = 32, 4, 300, 20
_EXPECTED = (200, 201, 204, 404, 503)
_HEADER = ",".join([*(f"x{j}" for j in range(WIDTH)), "y"])


class Soak:
    """`means` is what each write reported, and `answers` what was predicted, by version."""

    def __init__(self, url: str, seconds: float) -> None:
        self.url, self.deadline = url, time.monotonic() + seconds
        self.statuses: Counter[tuple[str, int]] = Counter()
        self.means: dict[int, float] = {}
        self.answers: dict[int, set[float]] = defaultdict(set)
        self._lock = threading.Lock()

    def client(self, seed: int) -> None:
        choice, numbers = random.Random(seed), np.random.default_rng(seed)
        actions = [self.predict, self.append, self.replace, self.delete_row, self.delete, self.tune]
        with httpx.Client(base_url=self.url, timeout=120, trust_env=False) as http:
            action = self.replace
            while time.monotonic() < self.deadline:
                response = action(http, f"d{choice.randrange(N_DATASETS)}", numbers)
                with self._lock:
                    self.statuses[action.__name__, response.status_code] += 1
                    self._note(response.json() if response.status_code in (200, 201) else {})
                (action,) = choice.choices(actions, [60, 20, 6, 8, 1, 5])

    def _note(self, reply: dict) -> None:
        if "columns" in reply:
            self.means[reply["version"]] = reply["columns"][-1]["mean"]
        elif "predictions" in reply:
            self.answers[reply["spec"]["dataset_version"]].update(reply["predictions"])

    def predict(
        self, http: httpx.Client, name: str, numbers: np.random.Generator
    ) -> httpx.Response:
        """`x0` is 0 in every row, so all rows tie and the answer is the mean of every target."""
        fields = {"dataset": name, "features": ["x0"], "rows": [[0]] * int(numbers.integers(1, 20))}
        return http.post("/predict", json=fields)

    def append(self, http: httpx.Client, name: str, numbers: np.random.Generator) -> httpx.Response:
        rows = _rows(numbers, 2)
        body = {"X": rows[:, :-1].tolist(), "y": rows[:, -1].tolist()}
        return http.post(f"/datasets/{name}/rows", json=body)

    def replace(
        self, http: httpx.Client, name: str, numbers: np.random.Generator
    ) -> httpx.Response:
        lines = [_HEADER, *(",".join(map(str, row)) for row in _rows(numbers, N_ROWS).tolist())]
        return http.put(f"/datasets/{name}?target=y", content="\n".join(lines))

    def delete_row(
        self, http: httpx.Client, name: str, numbers: np.random.Generator
    ) -> httpx.Response:
        return http.delete(f"/datasets/{name}/rows?row={numbers.integers(N_ROWS)}")

    def delete(self, http: httpx.Client, name: str, _: np.random.Generator) -> httpx.Response:
        return http.delete(f"/datasets/{name}")

    def tune(self, http: httpx.Client, name: str, _: np.random.Generator) -> httpx.Response:
        return http.post("/tune", json={"dataset": name, "grid": {"k": [1, 5, 15]}})

    def faults(self) -> list[str]:
        failed = [f"{key}: {n}" for key, n in self.statuses.items() if key[1] not in _EXPECTED]
        mixed = [
            f"version {version} has the mean {self.means[version]} but predicted {predicted}"
            for version, predicted in self.answers.items()
            if len(predicted) > 1 or abs(min(predicted) - self.means[version]) > 1e-12
        ]
        return failed + mixed


def _rows(numbers: np.random.Generator, n: int) -> np.ndarray:
    rows = numbers.normal(size=(n, WIDTH + 1)).round(6)
    rows[:, 0] = 0
    return rows


def run(server: Server, seconds: float) -> tuple[Soak, list[int]]:
    """Return the soak, and the server's resident megabytes at each tenth of it."""
    soak, resident = Soak(server.url, seconds), []
    with ThreadPoolExecutor(N_CLIENTS) as pool:
        clients = pool.map(soak.client, range(N_CLIENTS))
        for _ in range(10):
            time.sleep(seconds / 10)
            resident.append(memory(server.process.pid) // 10**6)
        list(clients)
    return soak, resident


def main() -> None:
    seconds = min(float(sys.argv[1]) if sys.argv[1:] else 600, 3600)
    with tempfile.TemporaryDirectory() as folder:
        with Server(Path(folder), store=f"sqlite:///{folder}/store.db") as server:
            soak, resident = run(server, seconds)
        print(f"{soak.statuses.total():,} requests:", dict(sorted(soak.statuses.items())))
    print(f"{len(soak.answers):,} versions were asked. Resident MB: {resident}")
    budget = 10**6 * int(sys.argv[2] if sys.argv[2:] else 1500)
    sys.exit("\n".join(soak.faults()[:20] + soak_the_budget(seconds, budget)) or 0)


def soak_the_budget(seconds: float, budget: int) -> list[str]:
    with tempfile.TemporaryDirectory() as folder, limited_server(Path(folder), budget) as server:
        soak = BudgetSoak(server, budget)
        soak.run(seconds, n_rounds=10**6)
        print(f"{soak.statuses.total():,} heavy requests:", dict(sorted(soak.statuses.items())))
        print(f"Idle: {soak.idle // 10**6} MB. Peak above that: {soak.peak:.2f} times the budget.")
        print(f"The slowest /health/live took {soak.slowest_probe:.2f} s.")
        return soak.faults()


if __name__ == "__main__":
    main()
