"""Running a sentence model with ONNX Runtime."""

from collections.abc import Callable
from functools import partial

import numpy as np
import onnxruntime
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer, Truncation

from nearkin.core.arrays import Bools, Ints
from nearkin.core.work import Work
from nearkin.embedding.files import ModelFiles

Vectors = NDArray[np.float32]

_BATCH_TOKENS = 512
# Texts are tokenized in pieces that have at most this many tokens.
_PIECE_TOKENS = 2**19
# A text is cut to this many characters for each token that the model reads, before tokenizing.
_MAX_TOKEN_CHARACTERS = 32
_USUAL_LAYERS = 12
_FLOPS = 6e10
_POOLED = "sentence_embedding"
# Each takes the tokens' vectors, (n_texts, n_tokens, width).
_POOLINGS: dict[str, Callable[[Vectors], Vectors]] = {
    "mean": lambda tokens: tokens.mean(axis=1),
    "max": lambda tokens: tokens.max(axis=1),
    "cls": lambda tokens: tokens[:, 0],
    "lasttoken": lambda tokens: tokens[:, -1],
}


class SentenceModel:
    """Gives each text a vector of length 1. It is safe to share between threads."""

    def __init__(self, files: ModelFiles, max_tokens: int | None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Batches run side by side, on the request's threads.
        # The runtime would keep these buffers between requests, outside the budget.
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        self._session = onnxruntime.InferenceSession(files.graph, options, ["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        outputs = [each.name for each in self._session.get_outputs()]
        self._output = _POOLED if _POOLED in outputs else outputs[0]
        self._pool = np.asarray if _POOLED in outputs else _pooling(files)

        tokenizer = Tokenizer.from_file(files.folder / "tokenizer.json")
        self.max_tokens = max_tokens or _saved_limit(files, tokenizer)
        tokenizer.padding, tokenizer.truncation = None, Truncation(self.max_tokens)
        self._tokenizer = tokenizer.compile()
        self._lowers = bool(files.config("sentence_bert_config.json").get("do_lower_case"))

        self.revision, self.nbytes = files.revision, loaded_bytes(files)
        self.width: int = self._run([self._tokenizer.encode("text")]).shape[1]
        n_layers = files.config("config.json").get("num_hidden_layers", _USUAL_LAYERS)
        # A layer has 12 × width² weights, and each takes two operations for each token.
        self._token_seconds: float = 24 * self.width**2 * n_layers / _FLOPS

    def seconds(self, texts: pa.Array) -> float:
        """Estimate the time to embed `texts` on one core. A token has about four bytes."""
        n_tokens = np.minimum(pc.binary_length(texts).to_numpy() / 4 + 2, self.max_tokens)
        return float(n_tokens.sum()) * self._token_seconds

    def working_bytes(self, n_texts: int, threads: int) -> int:
        """Estimate the memory that `embed` takes, with its result."""
        n_tokens = min(n_texts * self.max_tokens, _PIECE_TOKENS)
        batch_tokens = min(n_tokens, max(_BATCH_TOKENS, self.max_tokens))
        # A layer's values and its attention. all-MiniLM-L6-v2 takes about 50 MB for each thread.
        batch = batch_tokens * self.width * (128 + self.max_tokens)
        return 4 * n_texts * self.width + 64 * n_tokens + min(threads, n_texts) * batch

    def embed(self, texts: pa.Array, work: Work) -> tuple[Vectors, Bools]:
        """Return the texts' vectors, and whether each text filled all the tokens that are read.

        A batch holds texts of one length. So none is padded, which would cost time and could make
        a vector depend on the other texts.
        """
        vectors, is_cut = np.empty((len(texts), self.width), np.float32), np.empty(len(texts), bool)
        size = max(1, _PIECE_TOKENS // self.max_tokens)
        for start in range(0, len(texts), size):
            own = slice(start, start + size)
            piece = pc.utf8_slice_codeunits(texts[own], 0, _MAX_TOKEN_CHARACTERS * self.max_tokens)
            piece = pc.utf8_lower(piece) if self._lowers else piece
            tokens = self._tokenizer.encode_batch(piece.to_pylist())
            lengths = np.array([len(text) for text in tokens])
            is_cut[own] = lengths >= self.max_tokens
            fill = partial(self._fill, vectors[own], tokens)
            work.part(start, len(texts), len(tokens)).map(fill, _batches(lengths))
        return vectors, is_cut

    def _fill(self, vectors: Vectors, tokens: list[Encoding], batch: Ints) -> None:
        # A tokenizer without special tokens may find no token in a text.
        vectors[batch] = self._run([tokens[i] for i in batch]) if len(tokens[batch[0]]) else 0

    def _run(self, texts: list[Encoding]) -> Vectors:
        ids = np.array([text.ids for text in texts], np.int64)
        known = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        (output,) = self._session.run([self._output], {name: known[name] for name in self._inputs})
        vectors: Vectors = self._pool(output.astype(np.float32, copy=False))
        norms = np.linalg.norm(vectors, axis=1, keepdims=True)
        return np.asarray(vectors / np.where(norms > 0, norms, 1))


def loaded_bytes(files: ModelFiles) -> int:
    """Estimate the memory of a loaded model. The runtime keeps some weights in two layouts."""
    return 3 * files.weight_bytes // 2


def _batches(lengths: Ints) -> list[Ints]:
    batches = []
    for length in np.unique(lengths).tolist():
        texts, size = np.flatnonzero(lengths == length), max(1, _BATCH_TOKENS // max(length, 1))
        batches += np.split(texts, range(size, len(texts), size))
    return batches


def _pooling(files: ModelFiles) -> Callable[[Vectors], Vectors]:
    """Return the pooling that sentence-transformers' files give, or else the mean."""
    for module in files.config("modules.json"):
        if not module["type"].endswith(("Transformer", "Pooling", "Normalize")):
            raise ValueError(f"its step {module['type']} is not in its ONNX file")
    config = files.config("1_Pooling/config.json")
    flags = [key for key, is_set in config.items() if key.startswith("pooling_mode_") and is_set]
    modes = [key.removeprefix("pooling_mode_").partition("_token")[0] for key in flags]
    mode = str(config.get("pooling_mode") or " and ".join(modes) or "mean")
    if mode not in _POOLINGS:
        raise ValueError(f"its pooling is {mode}, and not one of {', '.join(_POOLINGS)}")
    return _POOLINGS[mode]


def _saved_limit(files: ModelFiles, tokenizer: Tokenizer) -> int:
    """Return the limit for a stored column that names none. See `Embedder`."""
    if tokenizer.truncation and not files.config("sentence_bert_config.json").get("max_seq_length"):
        return tokenizer.truncation.max_length
    return files.max_tokens
