"""Temporary files, for uploads that do not fit in memory."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from nearkin.errors import StoreFullError


@contextmanager
def spooling() -> Iterator[None]:
    """Turn a failure to create or write a temporary file into a service error."""
    try:
        yield
    except OSError as error:
        raise StoreFullError(
            f"The upload does not fit in the server's temporary folder ({error.strerror}), so "
            "nothing was changed; send it in parts, or point TMPDIR to a larger disk."
        ) from error


@contextmanager
def new_spool() -> Iterator[BinaryIO]:
    """Yield an unnamed temporary file, which is deleted on exit or when the process dies."""
    with spooling():
        file = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        yield file
    finally:
        with suppress(OSError):  # After a failed write, closing tries that write again.
            file.close()
