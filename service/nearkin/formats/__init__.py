"""Files to untyped cells, and tables to files."""

from nearkin.formats.options import MEDIA_TYPES, FileOptions, Format, ReadLimits, choose_format
from nearkin.formats.reading import read_file
from nearkin.formats.writing import write_file

__all__ = [
    "MEDIA_TYPES",
    "FileOptions",
    "Format",
    "ReadLimits",
    "choose_format",
    "read_file",
    "write_file",
]
