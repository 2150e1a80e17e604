"""Excel workbooks."""

from nearkin.core.ingest import Cells
from nearkin.errors import InvalidInputError
from nearkin.formats.options import FileOptions, ReadLimits


def read_xlsx(data: memoryview, options: FileOptions, limits: ReadLimits) -> Cells:
    raise InvalidInputError("Workbooks cannot be read yet; save the sheet as CSV.")
