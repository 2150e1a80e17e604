from contextlib import ExitStack

import pytest

from tests.keys import KeyedClient


@pytest.fixture
def keys_file(tmp_path):
    (file := tmp_path / "keys.json").write_text('{"keys": []}')
    return file


@pytest.fixture
def make_keyed(keys_file):
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(KeyedClient(keys_file, **settings))


@pytest.fixture
def keyed(make_keyed):
    return make_keyed()
