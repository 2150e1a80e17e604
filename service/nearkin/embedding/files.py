"""Finding a sentence model's files, in a folder or on the Hugging Face Hub."""

import hashlib
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
from huggingface_hub import snapshot_download

_USUAL_LENGTH = 512
# These number their positions from 2.
_OFFSET_POSITIONS = ("roberta", "xlm-roberta", "camembert", "mpnet")
_GRAPHS = ("onnx/model.onnx", "model.onnx")
_WEIGHTS = (*_GRAPHS, *(f"{graph}_data" for graph in _GRAPHS))
_FILES = (
    *_WEIGHTS,
    "tokenizer.json",
    "tokenizer_config.json",
    "config.json",
    "modules.json",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
)


@dataclass(frozen=True)
class ModelFiles:
    """`revision` is the Hub's commit, or a hash of a folder's files."""

    folder: Path
    revision: str

    @property
    def graph(self) -> Path:
        for name in _GRAPHS:
            if (self.folder / name).is_file():
                return self.folder / name
        raise FileNotFoundError(f"it has neither {' nor '.join(_GRAPHS)}")

    @property
    def weight_bytes(self) -> int:
        return sum(path.stat().st_size for path in _present(self.folder, _WEIGHTS))

    @property
    def max_tokens(self) -> int:
        """The most tokens of a text that the model reads, as sentence-transformers finds it."""
        if length := self.config("sentence_bert_config.json").get("max_seq_length"):
            return int(length)
        config = self.config("config.json")
        positions = config.get("max_position_embeddings")
        if positions and config.get("model_type") in _OFFSET_POSITIONS:
            positions -= 2
        # A tokenizer without a limit gives a huge number.
        limit = self.config("tokenizer_config.json").get("model_max_length") or math.inf
        return int(min(limit, positions or _USUAL_LENGTH))

    def config(self, name: str) -> Any:
        """Return a JSON file's content, or an empty object if the model has no such file."""
        path = self.folder / name
        return orjson.loads(path.read_bytes()) if path.is_file() else {}


def find_files(name: str, revision: str | None) -> ModelFiles:
    """Return a folder as it is now, or a Hub model at `revision`, which defaults to the latest."""
    folder = Path(name)
    if not (folder.is_absolute() or name.startswith(".")):
        folder = Path(str(snapshot_download(name, revision=revision, allow_patterns=list(_FILES))))
        return ModelFiles(folder, folder.name)
    if not folder.is_dir():
        raise FileNotFoundError("there is no such folder")
    digest = hashlib.sha256()
    for path in _present(folder, _FILES):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return ModelFiles(folder, f"sha256:{digest.hexdigest()}")


def _present(folder: Path, names: tuple[str, ...]) -> list[Path]:
    return [folder / name for name in names if (folder / name).is_file()]
