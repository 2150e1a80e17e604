"""The receipts of writes that came with an `Idempotency-Key`. Each commits with its write."""

import time
import zlib
from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa

from nearkin.store.tables import join_names, names_include, receipts

KEEP_SECONDS = 24 * 3600
MAX_BYTES = 2**28
# What a receipt takes besides its reply, with its index entries.
_RECORD_BYTES = 300


class Receipt(NamedTuple):
    """`request` is a hash, `version` the store's after the write, and `reply` None once erased."""

    request: str
    version: int
    reply: bytes | None


def find(connection: sa.Connection, receipt_id: str) -> Receipt | None:
    row = connection.execute(receipts.select().filter_by(id=receipt_id)).one_or_none()
    if row is None:
        return None
    return Receipt(row.request, row.version, row.reply and zlib.decompress(row.reply))


def add(
    connection: sa.Connection, receipt_id: str, receipt: Receipt, datasets: Iterable[str]
) -> None:
    """Add a receipt whose reply may quote `datasets`, and drop the oldest beyond `MAX_BYTES`."""
    reply = zlib.compress(receipt.reply or b"", 1)
    earlier = connection.scalar(sa.select(sa.func.max(receipts.c.total_bytes))) or 0
    total = earlier + _RECORD_BYTES + len(reply)
    connection.execute(receipts.delete().where(receipts.c.total_bytes <= total - MAX_BYTES))
    fields = {"id": receipt_id, "written_at": time.time(), "total_bytes": total, "reply": reply}
    fields["datasets"] = join_names(datasets)
    connection.execute(receipts.insert(), receipt._asdict() | fields)


def erase_replies(connection: sa.Connection, dataset: str) -> None:
    """The receipts stay, so that a late retry cannot bring erased rows back."""
    update = receipts.update().where(names_include(receipts.c.datasets, dataset))
    connection.execute(update.values(reply=None, datasets=""))


def has_expired(connection: sa.Connection) -> bool:
    return connection.scalar(sa.select(receipts.c.id).where(_is_old()).limit(1)) is not None


def drop_expired(connection: sa.Connection) -> None:
    connection.execute(receipts.delete().where(_is_old()))


def _is_old() -> sa.ColumnElement[bool]:
    return receipts.c.written_at < time.time() - KEEP_SECONDS
