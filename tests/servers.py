"""`nearkin serve` as a real process on loopback."""

import os
import socket
import subprocess
import sys
import time

import httpx


def free_port():
    """Return a port that the system gives to nobody else while a server is starting on it.

    Closing a connection leaves the port in TIME_WAIT for a minute. Only a process that asks for it
    by number, with SO_REUSEADDR as every server here does, can then bind it.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        with socket.create_connection(address):
            listener.accept()[0].close()
        return address[1]


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return found


class Server:
    """`settings` become NEARKIN_* variables. `prefix` is a command to run the server under."""

    def __init__(
        self, folder, *flags, prefix=(), program=(sys.executable, "-m", "nearkin"), **settings
    ):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = folder / f"server-{self.port}.log"
        variables = {f"NEARKIN_{name.upper()}": str(value) for name, value in settings.items()}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*prefix, *program, "serve", "--port", str(self.port), *flags],
                env={"NEARKIN_STORE": "memory"} | os.environ | variables,
                cwd=folder,
                stdout=log,
                stderr=log,
            )
        # With fewer kept than allowed, httpx closes connections that it has given to other threads.
        limits = httpx.Limits(max_connections=100, max_keepalive_connections=100)
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=600, limits=limits)

    def __enter__(self):
        try:
            self.wait_until_ready()
        except BaseException:
            self.kill()
            raise
        return self

    def wait_until_ready(self):
        deadline = time.monotonic() + 600
        while time.monotonic() < deadline:
            assert self.process.poll() is None, self.log.read_text()
            try:
                if self.http.get("/health/ready").status_code == 200:
                    return
            except httpx.TransportError:
                pass
            time.sleep(0.05)
        raise TimeoutError(self.log.read_text())

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __exit__(self, *_):
        self.http.close()
        self.process.terminate()
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.kill()
