"""`/columns`: the names in a file."""

from nearkin.operations.context import Context
from nearkin.operations.datasets.upload import Upload, reading
from nearkin.schemas.base import Reply


def name_columns(context: Context, upload: Upload) -> Reply:
    with reading(context, upload) as read:
        return {"columns": list(read().names), "warnings": []}
