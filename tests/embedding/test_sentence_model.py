"""The vectors, against one text at a time through the runtime."""

import json

import numpy as np
import pyarrow as pa
import pytest

from nearkin.core.work import Work
from tests.messages import QUERIES, model_folder

TEXTS = [*QUERIES, "naïve café 日本語", "word " * 300, "one two", "three four"]


@pytest.fixture
def load(sentence_model, tmp_path):
    from nearkin.embedding.files import find_files
    from nearkin.embedding.sentence_model import SentenceModel

    def load(configs):
        folder = model_folder(sentence_model, tmp_path / "model")
        for name, content in configs.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(json.dumps(content))
        return SentenceModel(files := find_files(str(folder), None), files.max_tokens), files

    return load


@pytest.mark.parametrize(
    ("config", "limit", "expected"),
    [
        ({"max_position_embeddings": 512}, 256, 256),
        ({"max_position_embeddings": 514, "model_type": "mpnet"}, 1e30, 512),
    ],
)
def test_the_limit_is_the_models_own(tmp_path, config, limit, expected):
    from nearkin.embedding.files import find_files

    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"model_max_length": limit}))
    assert find_files(str(tmp_path), None).max_tokens == expected


def token_vectors(files, length):
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    session = InferenceSession(files.graph)
    tokenizer = Tokenizer.from_file(files.folder / "tokenizer.json").compile()
    for text in TEXTS:
        *ids, end = tokenizer.encode(text, padding=None, truncation=None).ids
        ids = np.array([[*ids[: length - 1], end]])
        inputs = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
        yield session.run(None, inputs)[0][0]


CLS = {
    "1_Pooling/config.json": {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False},
    "sentence_bert_config.json": {"max_seq_length": 7},
}


@pytest.mark.parametrize(
    ("configs", "length", "pool"),
    [({}, 512, lambda tokens: tokens.mean(axis=0)), (CLS, 7, lambda tokens: tokens[0])],
)
def test_pooling_and_length_come_from_the_models_files(load, configs, length, pool):
    model, files = load(configs)
    vectors, is_cut = model.embed(pa.array(TEXTS), Work())
    tokens = list(token_vectors(files, length))
    expected = np.array([pool(each) / np.linalg.norm(pool(each)) for each in tokens])
    np.testing.assert_allclose(vectors, expected, atol=1e-5)
    assert is_cut.tolist() == [len(each) == length for each in tokens]
    assert (model.embed(pa.array(TEXTS[-1:]), Work())[0] == vectors[-1]).all()


@pytest.mark.parametrize(
    ("configs", "cause"),
    [
        ({"1_Pooling/config.json": {"pooling_mode_mean_sqrt_len_tokens": True}}, "mean_sqrt_len"),
        ({"modules.json": [{"type": "sentence_transformers.models.Dense"}]}, "Dense"),
    ],
)
def test_a_model_that_would_give_other_vectors_than_its_makers_is_refused(load, configs, cause):
    with pytest.raises(ValueError, match=cause):
        load(configs)
