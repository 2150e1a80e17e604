"""A private PostgreSQL server on loopback, which can be crashed and started again."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

from tests.servers import free_port, until

# Debian keeps the server's programs off the PATH.
_FOLDERS = [*map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"))[::-1]), *os.get_exec_path()]
PG_CTL = shutil.which("pg_ctl", path=os.pathsep.join(_FOLDERS))
PGBOUNCER = shutil.which("pgbouncer", path=os.pathsep.join([*_FOLDERS, "/usr/sbin"]))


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


@contextmanager
def pgbouncer(url):
    """Yield a URL for the same database, whose clients share one connection by transaction."""
    port, server = free_port(), urlsplit(url)
    with tempfile.NamedTemporaryFile("w", suffix=".ini") as config:
        config.write(
            f"[databases]\n* = host=127.0.0.1 port={server.port} user={server.username}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n"
        )
        config.flush()
        user = ["--user", "nobody"] if os.geteuid() == 0 else []
        with subprocess.Popen([PGBOUNCER, "--quiet", *user, config.name]) as process:
            try:
                until(lambda: _is_listening(port), 30)
                yield url.replace(f":{server.port}/", f":{port}/")
            finally:
                process.kill()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
