"""A private PostgreSQL server on loopback, which can be crashed and started again."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from tests.servers import free_port

# Debian keeps the server's programs off the PATH.
_FOLDERS = [*map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"))[::-1]), *os.get_exec_path()]
PG_CTL = shutil.which("pg_ctl", path=os.pathsep.join(_FOLDERS))


class Postgres:
    def __init__(self):
        self.port, self._numbers = free_port(), count()
        self._folder = Path(tempfile.mkdtemp(prefix="nearkin-postgres-"))
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._folder, self._user)

    def _control(self, *arguments, check=True):
        command = [PG_CTL, "--silent", "--pgdata", self._folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=check)

    def __enter__(self):
        self._control("init", "-o", "--auth=trust --username=nearkin --no-sync")
        self.start()
        return self

    def start(self):
        # Tests crash the server and never the machine, so they need not wait for the disk.
        options = f"-h 127.0.0.1 -p {self.port} -c unix_socket_directories= -c fsync=off"
        self._control("start", "--log", self._folder / "log", "-o", options)

    @contextmanager
    def down(self):
        """Stop without a checkpoint, so that the start at the end has to recover."""
        self._control("stop", "--mode", "immediate")
        try:
            yield
        finally:
            self.start()

    def new_database(self):
        import psycopg

        name, server = f"store_{next(self._numbers)}", f"postgresql://nearkin@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def __exit__(self, *_):
        self._control("stop", "--mode", "immediate", check=False)
        shutil.rmtree(self._folder)
