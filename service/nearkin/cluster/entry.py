"""The function behind every task. The scheduler imports it too, so it loads nothing else."""

import pickle
from typing import Any


def enter(call: bytes, *inputs: Any) -> Any:
    """Call a pickled function. Pickling keeps Dask from mistaking users' values for task keys."""
    return pickle.loads(call)(*inputs)
