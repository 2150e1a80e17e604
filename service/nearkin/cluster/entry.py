"""The function behind every task. The scheduler imports it too, so it loads nothing else."""

import pickle
from typing import Any


def enter(call: bytes, *inputs: Any) -> Any:
    """Apply a pickled function. As bytes, users' values are never taken for Dask's own keys."""
    return pickle.loads(call)(*inputs)
