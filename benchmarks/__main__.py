"""`python -m benchmarks [group …]` prints a table of nearkin beside its peers."""

import importlib
import os
import platform
import re
import sys
import warnings
from pathlib import Path

from numba.core.registry import cpu_target

from benchmarks.harness import HEADER

GROUPS = {
    "real": ("fashion", "real"),
    "search": ("batches", "awkward", "metrics", "few_columns", "one_query"),
    "kernels": ("peak",),
    "operations": ("first_prediction", "evaluate", "curves", "tune"),
    "service": ("http", "loads", "appends", "under_load"),
    "serving": ("one_row", "callers", "scoring"),
    "fitting": ("fits", "fit_growth", "long_run"),
    "start": ("start",),
    "drift": ("drift",),
    "filters": ("filters",),
    "growth": ("levels", "text", "classes"),
    "learned": ("accuracy",),
    "boosting": ("catboost",),
    "honesty": ("flattery", "claims", "audit"),
    "upkeep": ("replay", "alarms", "upkeep_cost"),
    "cleaning": ("fill", "outliers", "duplicates"),
    "embedding": ("embedding",),
    "scaling": ("shards", "rounds", "replicas"),
}


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else []
    return names[0] if names else platform.processor()


def main() -> None:
    modules = {group: module for module, groups in GROUPS.items() for group in groups}
    chosen = sys.argv[1:] or list(modules)
    if unknown := [group for group in chosen if group not in modules]:
        sys.exit(f"There is no group {unknown[0]}; choose from {', '.join(modules)}.")
    _, cpu, features = cpu_target.target_context.codegen().magic_tuple()
    if "+avx512bw" in features:
        # The OpenBLAS inside FAISS falls back to slow code on CPUs newer than itself.
        os.environ.setdefault("OPENBLAS_CORETYPE", "SkylakeX")
    warnings.filterwarnings("ignore", module="sklearn")
    machine = f"{os.cpu_count()} cores of {_processor()}, compiled for {cpu}"
    print(f"{machine}, Python {platform.python_version()}\n")
    print(HEADER, flush=True)
    for group in chosen:
        for row in getattr(importlib.import_module(f"benchmarks.{modules[group]}"), group)():
            print(row, flush=True)


if __name__ == "__main__":
    main()
