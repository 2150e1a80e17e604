"""The test for a rise in losses keeps its promise however often it is read."""

import numpy as np
import pytest

from nearkin.core.evaluation.sequential import RISK, Bar


def test_losses_right_at_the_limit_seldom_raise_an_alarm_at_any_time():
    random, bar, n_alarms = np.random.default_rng(0), Bar([1], [0.2]), 0
    for _ in range(200):
        errors = 1.0 * (random.random(3000) < bar.limits[0])
        n_alarms += any(bar.rise(errors[:stop]) is not None for stop in range(25, 3001, 25))
    assert n_alarms <= 200 * RISK


@pytest.mark.parametrize("draw", ["standard_normal", "laplace", "lognormal"])
def test_a_doubled_error_shows_within_300_rows_and_its_end_shows_too(draw):
    for seed in range(20):
        errors = np.abs(getattr(np.random.default_rng(seed), draw)(size=10_000))
        bar, errors = Bar.of(errors[:2000], 1.5, None), errors[2000:]
        errors[5000:5300] *= 2
        assert bar.rise(errors[:5000]) is None and bar.rise(errors) is None
        assert 4700 < bar.rise(errors[:5300]) < 5150


def test_errors_with_a_heavy_tail_show_a_doubling_and_also_a_few_rows_going_far_wrong():
    for seed in range(20):
        random = np.random.default_rng(seed)
        errors = np.abs(random.standard_t(2, size=5000))
        bar, errors = Bar.of(errors[:1000], 1.5, None), errors[1000:]
        is_late = np.arange(4000) >= 3000
        assert bar.rise(errors) is None
        assert bar.rise((errors * (1 + is_late))[:3300]) is not None
        assert bar.rise(errors + 100 * (is_late & (random.random(4000) < 0.08))) is not None
