"""Uploading texts with a sentence model, beside that model's runtime alone."""

import csv
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.engine import THREADS, context_with
from benchmarks.harness import Row, race
from nearkin.core.arrays import Floats
from nearkin.embedding.files import find_files
from nearkin.operations.context import Context
from nearkin.operations.datasets.upload import Upload
from nearkin.operations.datasets.write import Preconditions, put_dataset
from nearkin.schemas.datasets import UploadQuery
from nearkin.settings import Settings

MODEL = "Xenova/all-MiniLM-L6-v2"


def embed(content: bytes) -> Floats:
    """Upload a CSV file with the columns `text` and `category`, and return its vectors."""
    base, options = context_with(), UploadQuery(target="category", embedding=MODEL)
    settings = Settings(store="memory", embedding_models=(MODEL,))
    context = Context(settings, base.catalog, "job", cache=base.cache, work=base.work)
    file = Upload(bytearray(content), "text/csv", None, options)
    put_dataset(context, "texts", file, options, Preconditions())
    return context.catalog.state.datasets["texts"].table.local[0].block.numbers


def embedding() -> Iterator[Row]:
    """nearkin's time includes parsing and tokenizing, and the peer's has only the model's runs."""
    if (folder := os.environ.get("NEARKIN_REFERENCE_DATA")) is None:
        print("Skipped embedding: NEARKIN_REFERENCE_DATA is not set.")
        return
    content = Path(folder, "intents", "banking_test.csv").read_bytes()
    texts = [row["text"] for row in csv.DictReader(content.decode().splitlines(keepends=True))]
    yield race(
        f"Uploading {len(texts):,} Banking77 messages with all-MiniLM-L6-v2",
        lambda: embed(content),
        {f"ONNX Runtime, sorted batches of {size}": _runtime(texts, size) for size in (16, 64)},
        lambda ours, theirs: np.testing.assert_allclose(ours, theirs, atol=1e-5),
        0.8,
    )


def _runtime(texts: list[str], batch_size: int) -> Callable[[], Floats]:
    """Return a function that embeds `texts` in padded batches, sorted by their length."""
    import onnxruntime  # After nearkin.embedding, which turns its telemetry off.
    from tokenizers import Padding, Tokenizer

    files, options = find_files(MODEL, None), onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(files.graph, options)
    tokenizer = Tokenizer.from_file(files.folder / "tokenizer.json").compile()
    order = np.argsort([len(tokens) for tokens in tokenizer.encode_batch(texts, padding=None)])
    batches = []
    for rows in np.split(order, range(batch_size, len(order), batch_size)):
        tokens = tokenizer.encode_batch([texts[i] for i in rows], padding=Padding())
        ids, mask = np.array([t.ids for t in tokens]), np.array([t.attention_mask for t in tokens])
        batches.append({"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})

    def run() -> Floats:
        sums = [
            np.einsum(
                "btw,bt->bw", session.run(None, batch)[0], batch["attention_mask"].astype("f")
            )
            for batch in batches
        ]
        vectors = np.concatenate(sums)[np.argsort(order)]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    return run
