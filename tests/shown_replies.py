"""Comparing a reply with what a page of the docs shows of it."""

import pytest


def assert_shows(shown, reply):
    """The pages leave fields out, and round to three decimals."""
    if isinstance(shown, dict):
        for name, value in shown.items():
            assert_shows(value, reply[name])
    elif isinstance(shown, list):
        for pair in zip(shown, reply, strict=True):
            assert_shows(*pair)
    else:
        assert shown == (pytest.approx(reply, abs=5e-4) if isinstance(shown, float) else reply)
