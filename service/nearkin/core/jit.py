"""The one way in which this package compiles a function."""

import hashlib
import inspect
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

# In a kernel a bare constant has a type of its own, for which a callee is compiled once more.
any_int = cast(Callable[[int], int], np.int64)
any_bool = cast(Callable[[bool], bool], np.bool_)

_OPTIONS = {"nogil": True, "error_model": "numpy"}
_HELPER_OPTIONS = {**_OPTIONS, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Compile `function` on first use: serial, free of the GIL, and cached on disk if possible."""
    # numba notices changes to the kernel's own file, but not to the kernels that it calls.
    sources = sorted(_kernel_sources(Path(inspect.getfile(function))))
    function.__qualname__ += "_" + hashlib.sha256(b"".join(sources)).hexdigest()[:8]
    try:
        return cast(F, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # No cache folder is writable, as on a read-only root.
        return cast(F, numba.njit(**_OPTIONS)(function))


def inline(function: F) -> F:
    """Compile a helper into its callers. It counts no references, and so can make no array."""
    return cast(F, numba.njit(forceinline=True, **_HELPER_OPTIONS)(function))


def helper(function: F) -> F:
    """Like `inline`, for a helper that is too long to copy into every caller."""
    return cast(F, numba.njit(**_HELPER_OPTIONS)(function))


def reduction(function: F) -> F:
    """Like `helper`, for a sum that may be split over lanes, in an order fixed by its length."""
    return cast(F, numba.njit(fastmath={"reassoc"}, **_HELPER_OPTIONS)(function))


@cache
def _kernel_sources(path: Path) -> frozenset[bytes]:
    """Return the text of a module, and of the modules of the core that it imports in turn."""
    source = path.read_bytes()
    names = re.findall(r"^from nearkin\.core\.([\w.]+) import", source.decode(), re.MULTILINE)
    paths = [Path(__file__).parent / f"{name.replace('.', '/')}.py" for name in names]
    return frozenset([source]).union(*(_kernel_sources(other) for other in paths if other.exists()))
