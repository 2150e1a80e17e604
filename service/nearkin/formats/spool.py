"""Temporary files, for what is too large to hold."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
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


def new_spool() -> BinaryIO:
    """Return a file without a name, which goes when it is closed or the process dies."""
    with spooling():
        return tempfile.TemporaryFile()
