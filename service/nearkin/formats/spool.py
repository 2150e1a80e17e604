"""Temporary files, for what is too large to hold."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from nearkin.errors import StoreFullError


@contextmanager
def spooling() -> Iterator[None]:
    """Word a failure to make or write a temporary file."""
    try:
        yield
    except OSError as error:
        raise StoreFullError(
            f"The upload does not fit in the server's temporary folder ({error.strerror}), so "
            "nothing was changed; send it in parts, or point TMPDIR to a larger disk."
        ) from error


@contextmanager
def new_spool() -> Iterator[BinaryIO]:
    """Yield a file without a name, which goes at the exit or when the process dies."""
    with spooling():
        file = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        yield file
    finally:
        with suppress(OSError):  # After a failed write, closing tries that write again.
            file.close()
