"""Adding a sentence model's vectors to the texts of rows and queries.

Cells are typed under `Schema.plain`, where an embedded column is a text column. `embed_rows` then
turns that block into one that follows the schema itself.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Bools
from nearkin.core.table.block import Block
from nearkin.core.table.precision import Numbers
from nearkin.core.table.schema import Column, Embedder, Schema
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning, about_rows
from nearkin.errors import (
    ConflictError,
    InvalidInputError,
    ServiceError,
    listing,
    quote,
)
from nearkin.operations.context import Context

if TYPE_CHECKING:
    from nearkin.embedding.sentence_model import SentenceModel

NO_EMBEDDING = "none"

# Rows that have their vectors already, so that their texts need not be embedded again.
Known = tuple[Schema, Block]


def with_embedding(
    context: Context, schema: Schema, name: str | None, former: Schema | None = None
) -> Schema:
    """Return a plain schema with its text columns embedded by the latest revision of a model.

    If a `former` schema has that revision too, its limit on tokens stays.
    """
    if name is None or name == NO_EMBEDDING:
        return schema
    if not schema.text_names:
        raise InvalidInputError(
            "`embedding` needs a text column, and none was found; list one of "
            f"{listing(c.name for c in schema.columns if c.type != 'target')} under `text`."
        )
    with _loading(context, name, InvalidInputError):
        from nearkin.embedding.files import find_files

        files = find_files(name, None)
        embedder = Embedder(name, files.revision, files.max_tokens)
    earlier = former.embedders.values() if former else ()
    embedder = next((own for own in earlier if own[:2] == embedder[:2]), embedder)
    return schema.embedding_texts(embedder, _model(context, embedder, InvalidInputError).width)


def embed_queries(
    context: Context, table: Table, features: Sequence[str], queries: Block
) -> tuple[Block, list[ApiWarning]]:
    """Like `embed_rows`, for the columns that a model uses. It also warns of empty texts."""
    if not table.schema.embedded:
        return queries, []
    context.at(table)  # Move to the lane for shards now, and not after the work is done.
    queries, warnings = embed_rows(context, table.schema, queries, features)
    for name in (column.name for column in table.schema.embedded if column.name in features):
        if len(empty := np.flatnonzero(queries.others[name].is_null())):
            message = (
                f"{len(empty):,} of {len(queries):,} rows have no text in {quote(name)}, which is "
                "equally far from every other text."
            )
            warnings.append(about_rows("empty_text", message, empty, [name]))
    return queries, warnings


def embed_rows(
    context: Context,
    schema: Schema,
    block: Block,
    names: Sequence[str] | None = None,
    known: Known | None = None,
) -> tuple[Block, list[ApiWarning]]:
    """Return a block of `schema.plain` as one of `schema`. A missing text gets the zero vector.

    If `names` are given, only those columns are embedded.
    """
    if not schema.embedded:
        return block, []
    context.leave_event_loop()
    dtype = block.numbers.dtype  # A model's vectors are float32, and so fit either type.
    n_bytes = dtype.itemsize * len(block) * schema.width
    context.cache.require(n_bytes, "Holding the texts' embeddings")
    numbers, warnings = np.zeros((len(block), schema.width), dtype), []
    for name, span in schema.plain.spans.items():
        numbers[:, schema.spans[name]] = block.numbers[:, span]
    columns = [column for column in schema.embedded if names is None or column.name in names]
    for i, column in enumerate(columns):
        texts, out = block.others[column.name], numbers[:, schema.spans[column.name]]
        is_new = texts.is_valid().to_numpy(zero_copy_only=False)
        if known is not None:
            is_new = is_new & ~_copy_known(known, column, texts, out)
        if is_new.any():
            warnings += _embed(context.part(i, len(columns)), column, texts, is_new, out)
    return replace(block, numbers=numbers), warnings


def _copy_known(known: Known, column: Column, texts: pa.Array, out: Numbers) -> Bools:
    """Fill in the vectors of the texts that `known` has, and return which texts those are."""
    schema, block = known
    if schema.by_name.get(column.name) != column:
        return np.zeros(len(texts), bool)
    sources = pc.index_in(texts, block.others[column.name]).fill_null(-1).to_numpy()
    _copy_rows(block.numbers[:, schema.spans[column.name]], sources, out)
    return np.asarray(sources >= 0)


def _embed(
    context: Context, column: Column, texts: pa.Array, is_new: Bools, out: Numbers
) -> list[ApiWarning]:
    assert column.embedder is not None
    model, distinct = _model(context, column.embedder, ConflictError), texts.filter(is_new).unique()
    context.expect(model.seconds(distinct))
    n_bytes = model.working_bytes(len(distinct), context.work.threads) + 2 * distinct.nbytes
    with context.cache.reserve(n_bytes, f"Embedding {quote(column.name)}"):
        vectors, is_cut = model.embed(distinct, context.work)
        sources = pc.index_in(texts, distinct).fill_null(-1).to_numpy()
        _copy_rows(vectors, sources, out)
    if not len(cut := np.flatnonzero(is_cut[sources] & is_new)):
        return []
    message = (
        f"{len(cut):,} of {len(texts):,} texts in {quote(column.name)} reach the model's limit of "
        f"{model.max_tokens} tokens, and any words beyond it do not count."
    )
    return [ApiWarning("long_text", message, columns=(column.name,))]


def _copy_rows(vectors: np.ndarray, sources: np.ndarray, out: Numbers) -> None:
    """Set `out[i]` to `vectors[sources[i]]` unless that source is −1, without a whole copy."""
    rows = np.flatnonzero(sources >= 0)
    for own in np.array_split(rows, len(rows) // 1024 + 1):
        out[own] = vectors[sources[own]]


def _model(context: Context, embedder: Embedder, refusal: type[ServiceError]) -> "SentenceModel":
    def load() -> "SentenceModel":
        with _loading(context, embedder.name, refusal):
            from nearkin.embedding.files import find_files
            from nearkin.embedding.sentence_model import SentenceModel, loaded_bytes

            files = find_files(embedder.name, embedder.revision)
            if files.revision != embedder.revision:
                raise ConflictError(
                    f"The model {embedder.name!r} has changed: the rows were embedded with "
                    f"{embedder.revision}, and it is now {files.revision}; restore its files, or "
                    "embed the rows again by retyping the dataset with `embedding`."
                )
            # The file is in memory too, while the model loads.
            n_bytes = loaded_bytes(files) + files.weight_bytes
            with context.cache.reserve(n_bytes, f"Loading the model {embedder.name!r}"):
                return SentenceModel(files, embedder.max_tokens)

    return context.cached(context.catalog, embedder, load)


@contextmanager
def _loading(context: Context, name: str, refusal: type[ServiceError]) -> Iterator[None]:
    """Guard every access to a model's files. Raise `refusal` if this server cannot run it."""
    if name not in (allowed := context.settings.embedding_models):
        choices = f"use {listing(allowed)}, or " if allowed else ""
        raise refusal(
            f"The embedding model {quote(name)} is not allowed on this server; {choices}add it to "
            "NEARKIN_EMBEDDING_MODELS."
        )
    try:
        yield
    except ImportError as error:
        raise refusal(
            f"Embedding needs the package {error.name}; install nearkin's extra `embed` on the "
            "server, with `pip install '.[embed]'` in a checkout."
        ) from None
    except (ServiceError, MemoryError):
        raise
    except Exception as error:  # The libraries' errors have no common base.
        cause = str(error).strip().partition("\n")[0][:300]
        raise refusal(
            f"The embedding model {name!r} cannot be loaded ({cause}); check that the server can "
            "read it, and that it has an ONNX file and tokenizer.json."
        ) from error
