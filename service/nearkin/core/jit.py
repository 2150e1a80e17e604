"""Decorators that compile a function with numba, and the disk cache of the compiled code."""

import dis
import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from filelock import FileLock
from numba.core import caching, config
from numba.core.compiler_lock import global_compiler_lock

F = TypeVar("F", bound=Callable[..., Any])

# numba gives a literal constant a type of its own, and compiles the callee again for that type.
# Wrap a constant argument in one of these to avoid it.
any_int = cast(Callable[[int], int], np.int64)
any_bool = cast(Callable[[bool], bool], np.bool_)

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_HELPER_OPTIONS = {**_OPTIONS, "_nrt": False, "no_cpython_wrapper": True}
_NO_OPERATION = dis.opmap["NOP"]  # What is left of a docstring.
_SOURCE_ROOT = Path(__file__).parents[2]
# The modules beside kernels import these, but no kernel can call them or reads a constant of them.
_NEVER_COMPILED = {"core/budget.py", "core/cache.py", "core/work.py", "errors.py"}


def kernel(function: F) -> F:
    """Compile `function` on first use. It is single-threaded and releases the GIL."""
    usual, config.CACHE_LOCATOR_CLASSES = config.CACHE_LOCATOR_CLASSES, _LOCATORS
    try:
        return cast(F, _one_process_at_a_time(numba.njit(cache=True, **_OPTIONS)(function)))
    except RuntimeError:  # No cache folder is writable, as on a read-only root.
        return cast(F, numba.njit(**_OPTIONS)(function))
    finally:
        config.CACHE_LOCATOR_CLASSES = usual


def _one_process_at_a_time(dispatcher: Any) -> Any:
    """Make a process wait for another that is compiling the same kernel, and load its result.

    numba does not lock its cache, so two signatures saved at once could swap their machine code.
    """
    unlocked, function = dispatcher.compile, dispatcher.py_func
    path = Path(dispatcher.stats.cache_path, f"{function.__module__}.{function.__name__}.lock")

    def locked(signature: object) -> object:
        # numba's own lock comes first, as it does when one kernel compiles another.
        with global_compiler_lock, FileLock(path):
            return unlocked(signature)

    dispatcher.compile = locked
    return dispatcher


def inline(function: F) -> F:
    """Compile a helper into the kernels that call it. It cannot allocate arrays."""
    return cast(F, numba.njit(forceinline=True, **_HELPER_OPTIONS)(function))


def helper(function: F) -> F:
    """Like `inline`, for a helper that is too long to copy into every caller."""
    return cast(F, numba.njit(**_HELPER_OPTIONS)(function))


def reduction(function: F) -> F:
    """Like `helper`, for a sum that may be vectorized. Equal lengths are added in equal order."""
    return cast(F, numba.njit(fastmath={"reassoc"}, **_HELPER_OPTIONS)(function))


class _ByCode:
    """Tells numba that a cached kernel is valid while its `code_fingerprint` stays the same.

    numba's own rule looks at the text and line numbers of one file. That rule misses a change to a
    helper in another file, and recompiles after a change to a comment.
    """

    def __init__(self, function: Callable[..., Any], file: str) -> None:
        super().__init__(function, file)  # type: ignore[call-arg]
        self._file = Path(file)

    def get_source_stamp(self) -> str:
        return code_fingerprint(self._file)

    def get_disambiguator(self) -> str:
        # This goes in the file's name. numba would fail to open an old file of the same name if
        # a class in the kernel's signature has been renamed since.
        return self.get_source_stamp()[:12]


class _InChosenFolder(_ByCode, caching.UserProvidedCacheLocator): ...  # type: ignore[misc]


class _BesideSource(_ByCode, caching.InTreeCacheLocator): ...  # type: ignore[misc]


class _InUserFolder(_ByCode, caching.UserWideCacheLocator): ...  # type: ignore[misc]


_LOCATORS = ",".join(f"{__name__}.{locator.__name__}" for locator in _ByCode.__subclasses__())


def code_fingerprint(path: Path, root: Path = _SOURCE_ROOT) -> str:
    """Hash the code of a module and of every module under `root` that it imports, even indirectly.

    Comments, docstrings and line numbers do not count, and nor do the `_NEVER_COMPILED` modules.
    """
    skipped = {root / "nearkin" / name for name in _NEVER_COMPILED}
    hashes: dict[Path, bytes] = {}
    waiting = [path]
    while waiting:
        if (module := waiting.pop()) not in hashes and module not in skipped:
            hashes[module], imported = _read_module(module, root)
            waiting += imported
    return hashlib.sha256(b"".join(sorted(hashes.values()))).hexdigest()


@cache
def _read_module(path: Path, root: Path) -> tuple[bytes, list[Path]]:
    """Return the hash of a module's bytecode, and the files that it imports at its top level."""
    # Level 2 drops docstrings. The `ast` module is avoided since it is not thread-safe in 3.11.
    code = compile(path.read_bytes(), path, "exec", optimize=2)
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    imported: list[Path] = []
    for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            base = path.parents[level.argval - 1] if level.argval else root
            # In `from a import b`, the name b may be a module or something that a defines.
            for member in ("", *(members.argval or ())):
                place = base.joinpath(*step.argval.split("."), member)
                imported += filter(Path.is_file, (place.with_suffix(".py"), place / "__init__.py"))
    return hashlib.sha256(ascii(_without_lines(code)).encode()).digest(), imported


def _without_lines(value: object) -> object:
    """Return bytecode or a constant in a form that is the same in every process."""
    if isinstance(value, CodeType):
        constants = [_without_lines(constant) for constant in value.co_consts]
        steps = zip(value.co_code[::2], value.co_code[1::2], strict=True)
        code = bytes(byte for step in steps if step[0] != _NO_OPERATION for byte in step)
        return code, value.co_names, value.co_varnames, constants
    return sorted(map(ascii, value)) if isinstance(value, frozenset) else value
