"""The tables of a store."""

import sqlalchemy as sa

FORMAT = 2

metadata = sa.MetaData()
# One row. `clock` counts the writes.
meta = sa.Table(
    "nearkin_meta",
    metadata,
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("clock", sa.BigInteger, nullable=False),
)
datasets = sa.Table(
    "nearkin_datasets",
    metadata,
    sa.Column("name", sa.String(64), primary_key=True),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("created", sa.BigInteger, nullable=False),
    sa.Column("header", sa.LargeBinary, nullable=False),
    sa.Column("types", sa.LargeBinary, nullable=False),
)
# Also holds the parts of large job results, with `jobs/<id>` as their dataset.
chunks = sa.Table(
    "nearkin_chunks",
    metadata,
    sa.Column("dataset", sa.String(64), primary_key=True),
    sa.Column("chunk", sa.BigInteger, primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
)
models = sa.Table(
    "nearkin_models",
    metadata,
    sa.Column("name", sa.String(64), primary_key=True),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("fields", sa.LargeBinary, nullable=False),
    sa.Column("fit", sa.LargeBinary),
)
# `owner` is the process that runs a job, `seen` its last heartbeat, and `outcome` the job's reply.
jobs = sa.Table(
    "nearkin_jobs",
    metadata,
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("state", sa.String(16), nullable=False),
    sa.Column("progress", sa.Double, nullable=False),
    sa.Column("owner", sa.Text, nullable=False),
    sa.Column("seen", sa.Double, nullable=False),
    sa.Column("outcome", sa.LargeBinary),
)
