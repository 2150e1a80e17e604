"""`python -m benchmarks [group …]` prints a table of nearkin beside its peers."""

import importlib
import os
import platform
import sys
import warnings

from numba.core.registry import cpu_target

from benchmarks.harness import HEADER

GROUPS = {
    "search": ("batches", "awkward", "real", "metrics", "few_columns", "one_query"),
    "kernels": ("peak",),
    "operations": ("first_prediction", "evaluate", "curves", "tune"),
    "service": ("http", "loads", "appends", "under_load"),
    "drift": ("drift",),
    "filters": ("filters",),
    "growth": ("levels", "text", "classes"),
    "learned": ("accuracy",),
    "embedding": ("embedding",),
    "scaling": ("shards", "rounds", "replicas"),
}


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
    print(f"{os.cpu_count()} cores, compiled for {cpu}, Python {platform.python_version()}\n")
    print(HEADER, flush=True)
    for group in chosen:
        for row in getattr(importlib.import_module(f"benchmarks.{modules[group]}"), group)():
            print(row, flush=True)


if __name__ == "__main__":
    main()
