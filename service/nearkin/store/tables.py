"""The tables of a store."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

FORMAT = 3

metadata = sa.MetaData()
# One row. `clock` counts the writes, and `stamps` tells the latest ones from any that were lost.
meta = sa.Table(
    "nearkin_meta",
    metadata,
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("clock", sa.BigInteger, nullable=False),
    sa.Column("stamps", sa.LargeBinary),
)
# An upload of a dataset, with all edits to it. See `generation.py`.
generations = sa.Table(
    "nearkin_generations",
    metadata,
    sa.Column("created", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("name", sa.String(64), nullable=False),
    sa.Column("place", sa.String(64), nullable=False),
    sa.Column("numbering", sa.BigInteger, nullable=False),
    sa.Column("header", sa.LargeBinary, nullable=False),
    sa.Column("types", sa.LargeBinary, nullable=False),
)


def _history_columns() -> list[sa.Column[Any]]:
    """`replaced_at` is null for the newest entry of a name. `restored` is the entry it copies."""
    return [
        sa.Column("version", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("name", sa.String(64), nullable=False, index=True),
        sa.Column("written_at", sa.Double, nullable=False),
        sa.Column("replaced_at", sa.Double, index=True),
        sa.Column("kind", sa.String(16), nullable=False),
        sa.Column("key", sa.Text),
        sa.Column("restored", sa.BigInteger),
    ]


# One that `is_held` has expired, and stays unlisted until the models have been tested on it.
versions = sa.Table(
    "nearkin_versions",
    metadata,
    *_history_columns(),
    sa.Column("created", sa.BigInteger, nullable=False),
    sa.Column("n_rows", sa.BigInteger, nullable=False),
    sa.Column("next_row", sa.BigInteger, nullable=False),
    sa.Column("outline", sa.LargeBinary, nullable=False),
    sa.Column("is_held", sa.Boolean),
    sa.Index("nearkin_versions_of_generation", "created", "version"),
)
# `content` is a count and that many row numbers as little-endian int64, then any rows as a chunk.
undo = sa.Table(
    "nearkin_undo",
    metadata,
    sa.Column("created", sa.BigInteger, primary_key=True),
    sa.Column("version", sa.BigInteger, primary_key=True),
    sa.Column("chunk", sa.BigInteger, primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
)
# `dataset` is a generation's `place`, or `jobs/<id>` for the parts of a large job result.
chunks = sa.Table(
    "nearkin_chunks",
    metadata,
    sa.Column("dataset", sa.String(64), primary_key=True),
    sa.Column("chunk", sa.BigInteger, primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
)
# What a chunk or an undo record has beyond its first part. `version` is 0 for a chunk.
overflow = sa.Table(
    "nearkin_overflow",
    metadata,
    sa.Column("created", sa.BigInteger, primary_key=True),
    sa.Column("version", sa.BigInteger, primary_key=True),
    sa.Column("chunk", sa.BigInteger, primary_key=True),
    sa.Column("part", sa.Integer, primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
)
# `pinned` is the dataset version in `fields`. A fit that `has_erased_rows` may have seen such rows.
# `revision` counts the revisions of one name from 1.
revisions = sa.Table(
    "nearkin_revisions",
    metadata,
    *_history_columns(),
    sa.Column("dataset", sa.String(64), nullable=False),
    sa.Column("pinned", sa.BigInteger),
    sa.Column("has_erased_rows", sa.Boolean, nullable=False),
    sa.Column("fields", sa.LargeBinary, nullable=False),
    sa.Column("fit", sa.LargeBinary),
    sa.Column("defaults", sa.LargeBinary),
    sa.Column("saved_on", sa.BigInteger),
    sa.Column("origin", sa.BigInteger),
    sa.Column("revision", sa.BigInteger),
)
# `owner` is the process that runs a job, `seen` its last heartbeat, and `outcome` the job's reply.
# `datasets` names those that the reply may quote, as `join_names` writes them. Null stands for any.
jobs = sa.Table(
    "nearkin_jobs",
    metadata,
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("state", sa.String(16), nullable=False),
    sa.Column("progress", sa.Double, nullable=False),
    sa.Column("owner", sa.Text, nullable=False),
    sa.Column("seen", sa.Double, nullable=False),
    sa.Column("outcome", sa.LargeBinary),
    sa.Column("datasets", sa.Text),
)
# A write that came with an `Idempotency-Key`. `total_bytes` is the running sum of their sizes.
receipts = sa.Table(
    "nearkin_receipts",
    metadata,
    sa.Column("id", sa.String(64), primary_key=True),
    sa.Column("request", sa.String(64), nullable=False),
    sa.Column("written_at", sa.Double, nullable=False, index=True),
    sa.Column("total_bytes", sa.BigInteger, nullable=False, index=True),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("datasets", sa.Text, nullable=False),
    sa.Column("reply", sa.LargeBinary),
)


def join_names(names: Iterable[str]) -> str:
    return "".join(f"<{name}>" for name in names)


def names_include(column: sa.Column[str], name: str) -> sa.ColumnElement[bool]:
    # LIKE would ignore the case of letters in SQLite.
    return sa.func.replace(column, join_names([name]), "") != column


# See `fits.py`. It serves the versions whose `changes` are (`since`, up to `last_change`).
fits = sa.Table(
    "nearkin_fits",
    metadata,
    sa.Column("version", sa.BigInteger, primary_key=True),
    sa.Column("key", sa.String(32), primary_key=True),
    sa.Column("dataset", sa.String(64), nullable=False),
    sa.Column("created", sa.BigInteger, nullable=False),
    sa.Column("is_default", sa.Boolean, nullable=False),
    sa.Column("since", sa.BigInteger, nullable=False, index=True),
    sa.Column("last_change", sa.BigInteger, nullable=False),
    sa.Column("content", sa.LargeBinary, nullable=False),
)
# See `outcomes.py`. A model's outcomes have been tested up to `version` of its dataset. `stamp` is
# new with each change of `header` or of the outcomes. The other blobs are JSON.
records = sa.Table(
    "nearkin_records",
    metadata,
    sa.Column("model", sa.String(64), primary_key=True),
    sa.Column("dataset", sa.String(64), nullable=False, index=True),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("stamp", sa.BigInteger, nullable=False),
    *(sa.Column(name, sa.LargeBinary) for name in ("header", "expected", "queries", "summary")),
)


def _numbered_for_each_model(name: str) -> sa.Table:
    return sa.Table(
        name,
        metadata,
        sa.Column("model", sa.String(64), primary_key=True),
        sa.Column("number", sa.BigInteger, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )


# The parts of a record, each as a NumPy .npy file, and the refits and promotions, as JSON.
outcomes = _numbered_for_each_model("nearkin_outcomes")
decisions = _numbered_for_each_model("nearkin_decisions")
# Background work that one server has taken. `owner` and `seen` are as for jobs.
leases = sa.Table(
    "nearkin_leases",
    metadata,
    sa.Column("id", sa.String(80), primary_key=True),
    sa.Column("owner", sa.Text, nullable=False),
    sa.Column("token", sa.String(32), nullable=False),
    sa.Column("seen", sa.Double, nullable=False),
)
