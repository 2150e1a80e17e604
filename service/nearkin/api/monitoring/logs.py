"""Logs as JSON lines. They hold no secret, no query string and no cell of data."""

import logging
import sys
import time
import traceback
from contextvars import ContextVar

import orjson

from nearkin.operations.caller import Access

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


def write_line(level: str, message: str, fields: dict[str, object]) -> None:
    """Write to standard error directly, since `logging` would cost as much as a small search."""
    line = {"time": round(time.time(), 3), "level": level, "message": message} | fields
    sys.stderr.write(orjson.dumps(line, default=ascii, option=orjson.OPT_APPEND_NEWLINE).decode())


def access_fields(access: Access) -> dict[str, str]:
    """Return the names of a request's `key`, `dataset` and `model`. Commas join several."""
    fields = {"key": access.caller.name} if access.caller.name else {}
    for kind, name in access.reached:
        fields[kind] = f"{fields[kind]},{name}" if kind in fields else name
    return fields


class _JsonHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        fields: dict[str, object] = {"request_id": own} if (own := request_id.get()) else {}
        if record.exc_info and record.exc_info[0]:
            # Without the exception's own message, which may quote a row.
            fields["error"] = record.exc_info[0].__name__
            fields["traceback"] = "".join(traceback.format_tb(record.exc_info[2]))
        write_line(record.levelname.lower(), record.getMessage(), fields)


def log_as_json() -> None:
    logging.basicConfig(handlers=[_JsonHandler()], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    for name in ("nearkin", "uvicorn.error"):
        logging.getLogger(name).setLevel(logging.INFO)
    # This library logs the bytes of a body that it cannot parse.
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
