"""The one way in which this package compiles a function."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile `function` on first use: serial, free of the GIL, and cached on disk if possible."""
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No cache folder is writable, as on a read-only root.
        return cast(F, numba.njit(**options)(function))


def inline(function: F) -> F:
    """Compile a small helper into the kernels that call it."""
    return cast(F, numba.njit(nogil=True, error_model="numpy", forceinline=True)(function))
