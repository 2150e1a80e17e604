"""Parsing JSON in pieces gives what parsing it whole gives."""

import json
import random

import orjson
import pytest

from nearkin.formats.json_pieces import load_in_pieces

ATOMS = [1, -2.5, None, True, "", 'a,"]\\', "é}:[", "long " * 5]


def document(choice, depth):
    if depth == 0 or choice.random() < 0.2:
        return choice.choice(ATOMS)
    items = [document(choice, depth - 1) for _ in range(choice.randrange(5))]
    return items if choice.random() < 0.5 else {f'k:"{i},': v for i, v in enumerate(items)}


def outcome(load, text):
    try:
        return repr(load(text))
    except ValueError:
        return "refused"


@pytest.mark.parametrize("size", [1, 7, 40])
def test_whole_and_damaged_documents_fare_as_in_one_call(size):
    choice = random.Random(size)
    for _ in range(400):
        text = json.dumps(document(choice, 4), indent=choice.choice([None, 1])).encode()
        at, sign = choice.randrange(len(text)), bytes([choice.choice(b',:[]{}" \\1')])
        for sent in text, text[:at], text[:at] + text[at + 1 :], text[:at] + sign + text[at:]:
            in_pieces = outcome(lambda t: load_in_pieces(memoryview(t), orjson.loads, size), sent)
            assert in_pieces == outcome(orjson.loads, sent), sent


def test_deep_nesting_is_refused_rather_than_scanned_for_every_level():
    with pytest.raises(ValueError, match="nested too deeply"):
        load_in_pieces(memoryview(b"[" * 500 + b"]" * 500), orjson.loads, 10)
