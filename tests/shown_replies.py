"""Comparing a reply with what a page of the docs shows of it."""

import re

import pytest

ROUNDED = {"abs": 5e-4}
# Another CPU rounds differently in training, which moves a learned model's numbers a little.
LEARNED = {"rel": 0.1, "abs": 0.02}


def assert_shows(shown, reply, tolerance=ROUNDED):
    """The pages leave fields out, round their numbers, and end a shortened list with "…"."""
    if isinstance(shown, dict):
        for name, value in shown.items():
            assert_shows(value, reply[name], tolerance)
    elif isinstance(shown, list):
        if shown[-1:] == ["…"]:
            shown, reply = shown[:-1], reply[: len(shown) - 1]
        for pair in zip(shown, reply, strict=True):
            assert_shows(*pair, tolerance)
    else:
        assert shown == (pytest.approx(reply, **tolerance) if isinstance(shown, float) else reply)


def assert_prints(shown, printed, tolerance=ROUNDED):
    """Each shown line is part of a printed one, with "…" for a gap and its numbers rounded."""
    for line in shown.splitlines():
        numbers, parts = [], []
        for word in line.split():
            if re.fullmatch(r"\d+\.\d+", word):
                numbers.append(float(word))
                parts.append(r"([\d.]+)")
            else:
                parts.append(".*?" if word == "…" else re.escape(word))
        found = re.search(" +".join(parts), printed)
        assert found, f"{line!r} is not in {printed}"
        assert_shows(numbers, [float(number) for number in found.groups()], tolerance)
