"""Compiling the kernels in a child process, so that the server goes on answering meanwhile.

The child writes them to numba's cache, and the server loads them from there. Running this module
does the same ahead of time. It imports little at the top, since the server starts it first of all.
"""

import gc
import hashlib
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
import psutil
from numba.core.registry import cpu_target

from nearkin.core import jit
from nearkin.core.neighbors.result import UNWEIGHTED, Neighbors, keep_neighbors, rank


def start_compiler() -> "subprocess.Popen[bytes] | None":
    """Return the child, or None if all is compiled or there is no cache to compile into."""
    if (record := _record()) is None or record.exists():
        return None
    command = [sys.executable, "-P", "-m", __name__, str(os.getpid())]
    # A session of its own ignores Ctrl-C. The child exits when the server does. It does not wait on
    # a pipe for that, since on Windows a pending read of stdin blocks the loading of libraries.
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)


def _record() -> Path | None:
    """Return the file whose presence says that this code was compiled for this CPU."""
    if (folder := cast(Any, rank).stats.cache_path) is None:
        return None
    source = sorted(Path(jit.__file__).parents[1].rglob("*.py"))
    target = numba.__version__, sys.version, cpu_target.target_context.codegen().magic_tuple()
    key = hashlib.sha256(ascii(target).encode() + b"".join(map(Path.read_bytes, source)))
    return Path(folder, f"compiled-{key.hexdigest()[:16]}")


def compile_all() -> None:
    _compile_a_small_prediction()
    from nearkin.operations.warm_up import warm_up

    warm_up()
    if record := _record():
        record.touch()


def _compile_a_small_prediction() -> None:
    """Compile what a default model needs to answer, from the last step back.

    A first request compiles from the first step on, which is learning. So the two share the work.
    """
    from nearkin.core.features.metric import MINKOWSKI, Metric
    from nearkin.core.learned.scores import finish
    from nearkin.core.learned.trends import Trends
    from nearkin.core.neighbors.exact import rerank
    from nearkin.core.predict.adjusted import Adjuster
    from nearkin.core.predict.decisions import DecisionRule, decide
    from nearkin.core.predict.scores import ClassScores
    from nearkin.core.predict.voting import NeighborVotes, VoteConfig

    ints, floats, offsets = np.zeros(0, np.int64), np.zeros(0), np.zeros(1, np.int64)
    points, flags = np.zeros((0, 0)), np.zeros(0, np.bool_)
    decide(DecisionRule(), scores := ClassScores.from_table(np.ones((1, 2)), None))
    scores.table()
    nobody = Neighbors(ints, ints, floats, ints, floats, ints, UNWEIGHTED)
    NeighborVotes(nobody, VoteConfig(ints, floats, 0, True, False)).vote(1, "uniform")
    Adjuster(points, floats, lambda *_: 0, floats, flags).total(points, points.astype(int), points)
    keep_neighbors(offsets, floats, ints, floats, flags, floats, floats, 0, 1)
    rank(offsets, floats, ints, 1)
    metric = Metric(MINKOWSKI, 2.0, floats, floats, floats, floats, points, 0.0, ints)
    rerank(metric, points, 0, points, offsets, ints, floats)
    finish(points, ints, floats, False)
    Trends(points, points, points, floats, flags).steps(points, flags)


def _exit_with(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        server = psutil.Process(pid)
        while server.is_running() and server.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    os._exit(0)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        threading.Thread(target=_exit_with, args=[int(sys.argv[1])], daemon=True).start()
    gc.set_threshold(100_000)  # The compiler makes millions of objects, and keeps most of them.
    compile_all()
