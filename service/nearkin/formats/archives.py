"""Expanding a gzip file, or a zip archive of one file, within the limits."""

import gzip
import io
import zlib
from dataclasses import replace
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from nearkin.errors import InvalidInputError, TooLargeError, listing
from nearkin.formats.options import FileOptions, ReadLimits, format_named

_STEP = 1 << 20
_WORKBOOK_PARTS = {"xl/workbook.xml", "META-INF/manifest.xml"}


def expand(
    data: memoryview, options: FileOptions, limits: ReadLimits
) -> tuple[memoryview, FileOptions, ReadLimits]:
    """Return the file inside `data` with its options and the memory that is left, if it has one."""
    try:
        if bytes(data[:2]) == b"\x1f\x8b":
            data = _read(gzip.GzipFile(fileobj=io.BytesIO(data)), limits)
        elif bytes(data[:4]) == b"PK\x03\x04":
            archive = ZipFile(io.BytesIO(data))
            if _WORKBOOK_PARTS.intersection(archive.namelist()):
                return data, options, limits
            name = _only_file(archive)
            data = _read(archive.open(name), limits)
            options = replace(options, format=options.format or format_named(name))
        else:
            return data, options, limits
    except (OSError, EOFError, ValueError, RuntimeError, BadZipFile, zlib.error) as error:
        raise InvalidInputError(
            f"The file cannot be read as gzip, zip or xlsx ({str(error)[:160]}); "
            "check that it is whole and has no password."
        ) from None
    size = len(data)
    left = replace(
        limits, max_bytes=limits.max_bytes - size, reserve=lambda n: limits.reserve(size + n)
    )
    return data, options, left


def _only_file(archive: ZipFile) -> str:
    """Return the one file's name. Folders and what macOS adds do not count."""
    files = [
        entry
        for entry in archive.infolist()
        if not entry.is_dir() and not entry.filename.rpartition("/")[2].startswith(("._", ".DS_"))
    ]
    if len(files) != 1:
        found = listing(entry.filename for entry in files) or "no file"
        raise InvalidInputError(f"The zip archive holds {found}; send an archive of one file.")
    if files[0].compress_type not in (ZIP_STORED, ZIP_DEFLATED):  # Others expand without a bound.
        raise InvalidInputError("The zip archive is not compressed with deflate; unpack it first.")
    return files[0].filename


def _read(source: object, limits: ReadLimits) -> memoryview:
    assert isinstance(source, io.BufferedIOBase)
    content = bytearray()
    with source:
        while piece := source.read(_STEP):
            content += piece
            limits.check(n_bytes=2 * len(content))
            if len(content) > limits.max_file_bytes:
                raise TooLargeError(
                    f"The file expands to over {limits.max_file_bytes:,} bytes, the limit of an "
                    "upload; append it in parts, or raise NEARKIN_MAX_UPLOAD_BYTES."
                )
    return memoryview(content)
