"""A Dask scheduler and single-threaded workers, as real processes on loopback."""

import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager

from tests.servers import free_port, until

# Otherwise each would also listen for HTTP on every interface.
_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class DaskCluster:
    """`variables` are added to the environment of every process."""

    def __init__(self, folder, n_workers=2, protocol="tcp", memory_limit="4GiB", variables=None):
        self._folder, self._n_workers, self._memory_limit = folder, n_workers, memory_limit
        self._port, self._protocol, self._variables = free_port(), protocol, variables or {}
        self.address = f"{protocol}://127.0.0.1:{self._port}"
        self.scheduler, self.workers, self._started = None, [], []

    def _start(self, role, *arguments):
        command = [sys.executable, "-m", "dask", role, "--protocol", self._protocol, *_LOOPBACK]
        with (self._folder / f"{role}-{self._port}-{len(self._started)}.log").open("w") as log:
            options = {"env": os.environ | self._variables, "stdout": log, "stderr": log}
            self._started.append(subprocess.Popen([*command, *arguments], **options))
        return self._started[-1]

    def start_scheduler(self):
        self.scheduler = self._start("scheduler", "--port", str(self._port))

    def add_worker(self):
        """Start a worker. It has no nanny, so it stays dead when killed."""
        options = ["--nthreads", "1", "--no-nanny", "--memory-limit", self._memory_limit]
        self.workers.append(
            self._start("worker", self.address, *options, "--local-directory", self._folder)
        )

    def kill(self, process):
        process.kill()
        process.wait()
        self.workers = [worker for worker in self.workers if worker is not process]

    @contextmanager
    def client(self):
        from distributed import Client

        with Client(self.address, timeout=120, set_as_default=False) as client:
            yield client

    def wait_for_workers(self):
        with self.client() as client:
            until(lambda: len(client.nthreads()) == len(self.workers))

    def shards(self):
        """Return the workers that hold each shard, by its key."""
        with self.client() as client:
            held = client.who_has().items()
        return {key: own for key, own in held if own and str(key).startswith("nearkin-shard")}

    def is_balanced(self):
        """Return whether each shard is on one worker, and the workers hold about as many each."""
        held = list(self.shards().values())
        counts = Counter(worker for own in held for worker in own)
        is_spread = counts.total() == len(held) and len(counts) == len(self.workers)
        return is_spread and max(counts.values()) <= min(counts.values()) + 1

    @contextmanager
    def counting(self):
        """Yield what ends up counting a block's rounds, tasks, and messages to workers."""
        since = time.time()

        def count(dask_scheduler):
            events = [event for at, event in dask_scheduler.get_events("scheduler") if at >= since]
            return {
                "rounds": sum(event.get("action") == "update-graph" for event in events),
                "tasks": dask_scheduler.n_tasks,
                "messages": sum(own.message_count for own in dask_scheduler.stream_comms.values()),
            }

        with self.client() as client:
            counts, before = Counter(), client.run_on_scheduler(count)
            yield counts
            counts.update(client.run_on_scheduler(count))
            counts.subtract(before)

    def __enter__(self):
        try:
            self.start_scheduler()
            for _ in range(self._n_workers):
                self.add_worker()
            if self.workers:
                self.wait_for_workers()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in self._started[::-1]:
            self.kill(process)
