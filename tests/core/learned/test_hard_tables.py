"""The learned metric on dates, ids, texts, typos and rare classes."""

import numpy as np
import pytest

from nearkin.core.ingest import Roles, cells_from_records, infer
from nearkin.core.model import fit, load, resolve
from nearkin.core.predict.scores import ClassScores
from nearkin.core.table.edits import new_table

pytestmark = pytest.mark.slow


def records(**columns):
    cells = [np.asarray(own).tolist() for own in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]


def learn(rows, text=(), **fields):
    task = "classification" if isinstance(rows[0]["y"], str) else "regression"
    table = new_table(*infer(cells_from_records(rows), Roles("y", task=task, text=text))[:2])
    return fit(table, resolve({"metric": "learned", **fields}, table))


def predicted(model, rows):
    output = model.predict(rows).votes.output
    return output.table() if isinstance(output, ClassScores) else output


def errors(model, rows):
    return predicted(model, rows) - [row["y"] for row in rows]


def rmse(model, rows):
    return np.sqrt(np.mean(errors(model, rows) ** 2))


def coverage(model, rows):
    (low, high), actual = model.predict(rows).intervals.T, np.array([row["y"] for row in rows])
    return np.mean((low <= actual) & (actual <= high))


def moments(days):
    return (np.datetime64("2021-01-04T00:00") + np.int64(days * 1440)).astype(str)


def test_it_uses_the_trend_the_season_the_weekday_and_the_hour_also_beyond_the_last_date():
    random = np.random.default_rng(0)
    days = np.sort(random.uniform(0, 1600, 2000))
    y = (
        days / 100
        + 3 * np.sin(days / 365.25 * 2 * np.pi)
        + 4 * (days % 7 >= 5)
        + 3 * (days % 1 > 0.5)
    )
    rows = records(
        when=moments(days), x=random.normal(size=2000), y=y + 0.3 * random.normal(size=2000)
    )
    model = learn([row for i, row in enumerate(rows[:1700]) if i % 8], coverage=0.9)
    assert rmse(model, rows[:1700:8]) < 0.7
    assert rmse(model, rows[1700:]) < 1.3
    assert coverage(model, rows[1700:]) > 0.85
    mixed = [rows[5], rows[-1], rows[6] | {"when": None}, rows[7] | {"when": "9999-12-31"}]
    alone = [predicted(model, [row])[0] for row in mixed]
    assert predicted(load(model.to_bytes(), model.table), mixed).tolist() == alone


@pytest.mark.parametrize("lasts", [1, 12])
def test_a_days_own_level_helps_inside_the_range_and_does_no_harm_beyond_it(lasts):
    random = np.random.default_rng(lasts)
    days, x = np.sort(random.integers(200, size=1800)), random.normal(size=1800)
    y = x + random.normal(size=200)[days // lasts] + 0.3 * random.normal(size=1800)
    rows = records(when=moments(days), x=x, y=y)
    earlier, later = [row for i, row in enumerate(rows[:1200]) if i % 8], rows[1220:]
    dated, undated = learn(earlier), learn(earlier, features=["x"])
    assert rmse(dated, rows[:1200:8]) < 0.5 * rmse(undated, rows[:1200:8])
    assert rmse(dated, later) < 1.03 * rmse(undated, later)


def test_under_a_year_a_falling_season_is_not_taken_for_a_trend_but_a_clear_line_is():
    random = np.random.default_rng(0)
    days, x = np.sort(random.integers(330, size=1100)), random.normal(size=1100)
    season = records(when=moments(days), x=x, y=x + 3 * np.cos(days / 365 * 2 * np.pi))
    dated, undated = (learn(season[:600], features=names) for names in (["when", "x"], ["x"]))
    assert rmse(dated, season[610:]) < 1.03 * rmse(undated, season[610:])
    line = records(when=moments(days), x=x, y=x + days / 10)
    assert rmse(learn(line[:600]), line[610:]) < 0.5


def test_the_latest_level_holds_for_the_next_days_and_not_for_distant_ones():
    random = np.random.default_rng(0)
    days, x = np.sort(random.integers(330, size=1100)), random.normal(size=1100)
    rows = records(when=moments(days), x=x, y=x + 3 * np.cos(days / 365 * 2 * np.pi))
    model, undated = learn(rows[:600]), learn(rows[:600], features=["x"])
    assert rmse(model, rows[605:660]) < 0.3 * rmse(undated, rows[605:660])
    assert rmse(model, rows[-100:]) < 1.1 * rmse(undated, rows[-100:])
    assert rmse(load(model.to_bytes(), model.table), rows[590:]) == rmse(model, rows[590:])


def test_it_uses_the_gap_between_two_dates():
    random = np.random.default_rng(0)
    ordered, wait = random.integers(2000, size=800), random.integers(20, size=800)
    rows = records(ordered=moments(ordered), sent=moments(ordered + wait), y=1.0 * (wait > 9))
    assert rmse(learn(rows[:600]), rows[600:]) < 0.1


@pytest.mark.parametrize("spell", ["shop {}".format, int])
def test_500_shops_of_five_rows_each_are_told_apart(spell):
    random = np.random.default_rng(0)
    shops, x = np.tile(np.arange(500), 6), random.normal(size=3000)
    y = 3 * random.normal(size=500)[shops] + x + 0.2 * random.normal(size=3000)
    rows = records(shop=[spell(shop) for shop in shops], x=x, y=y)
    model = learn(rows[:2500], coverage=0.9)
    assert 1 - rmse(model, rows[2500:]) ** 2 / y.var() > 0.98
    assert coverage(model, rows[2500:]) > 0.87


def test_levels_and_texts_that_say_nothing_do_not_flatter_the_intervals():
    random = np.random.default_rng(0)
    notes = [" ".join(map(str, own)) for own in random.integers(10**4, size=(2000, 4))]
    ids = [f"c{i}" for i in random.integers(400, size=2000)]
    rows = records(customer=ids, note=notes, y=random.normal(size=2000))
    model = learn(rows[:1000], text=["note"], coverage=0.9)
    assert 0.87 < coverage(model, rows[1000:]) < 0.94
    assert rmse(model, rows[1000:]) < 1.05


def test_a_text_counts_beside_numbers():
    random = np.random.default_rng(0)
    words = ["".join(own) for own in random.choice(list("abcdefghijklmnop"), (300, 6))]
    is_broken, numbers = random.random(900) < 0.4, random.normal(size=(6, 900))
    notes = [" ".join([*random.choice(words, 8), "broken" * int(own)]) for own in is_broken]
    y = 10 * is_broken + numbers[0]
    rows = records(note=notes, **{f"x{j}": own for j, own in enumerate(numbers)}, y=y)
    model = learn(rows[:700], text=["note"])
    assert rmse(model, rows[700:]) < 0.6
    assert model.spec.importance()["note"] > 0.7


def test_a_target_typed_1000_times_too_large_spoils_no_prediction():
    random = np.random.default_rng(0)
    a, b = random.random((2, 800))
    rows = records(a=a, b=b, y=100 + 50 * a + 20 * b + random.normal(size=800))
    rows[3]["y"] *= 1000
    model = learn(rows[:500], coverage=0.9)
    assert abs(errors(model, rows[500:])).max() < 6
    assert predicted(model, rows[3:4])[0] == pytest.approx(rows[3]["y"] / 1000, abs=4)
    assert np.diff(model.predict(rows[3:4]).intervals) < 10


def test_a_typo_among_many_equal_rows_does_not_vote_wherever_it_stands():
    random = np.random.default_rng(0)
    rows = records(size=np.arange(600) % 3, y=10.0 + np.arange(600) % 3 + random.random(600))
    rows[0]["y"] *= 1000
    first, last = (predicted(learn(own), [[0]])[0] for own in (rows, rows[::-1]))
    assert first == pytest.approx(last) and first == pytest.approx(10.5, abs=0.1)


@pytest.mark.parametrize("share_of_zeros", [0, 0.9])
def test_a_real_heavy_tail_is_kept_and_predicted_without_bias(share_of_zeros):
    random = np.random.default_rng(0)
    x = random.normal(size=1900)
    y = np.exp(x + 1.2 * random.normal(size=1900)) * (random.random(1900) >= share_of_zeros)
    model = learn(rows := records(x=x, y=y), coverage=0.9)
    assert model.weights is None, "a row was taken for a typo"
    assert predicted(model, rows).mean() == pytest.approx(y.mean(), rel=0.05)
    assert model.predict(rows).intervals.min() == 0


def test_a_class_of_six_far_rows_is_found_and_no_class_is_impossible():
    random = np.random.default_rng(0)
    x = random.normal(size=(4, 1056))
    y = np.where(x[0] + random.normal(size=1056) > 0, "a", "b")
    x[3, 1000:], y[1000:] = x[3, 1000:] + 12, "r"
    rows = records(**{f"x{j}": own for j, own in enumerate(x)}, y=y)
    model = learn(rows[:1006])
    assert model.predict(rows[1006:]).predictions.count("r") >= 48
    assert "r" not in model.predict(rows[:1000]).predictions
    assert predicted(model, rows).min() > 0


def test_probabilities_are_calibrated():
    random = np.random.default_rng(0)
    x = random.normal(size=(3, 3000))
    chance = 1 / (1 + np.exp(1 - 2 * x[0] - x[1]))
    rows = records(a=x[0], b=x[1], c=x[2], y=np.where(random.random(3000) < chance, "y", "n"))
    found = predicted(learn(rows[:1500]), rows[1500:])[:, 1]
    assert abs(found - chance[1500:]).mean() < 0.04


def test_a_clear_trend_is_followed_and_any_other_shape_widens_the_interval():
    t = np.linspace(0, 100, 300)
    line = learn(records(t=t, y=2 * t), coverage=0.9).predict([[50], [145], [1e9]])
    assert line.predictions[1] == pytest.approx(290, rel=0.03)
    assert line.intervals[1, 0] < 290 < line.intervals[1, 1]
    assert np.diff(line.intervals[0]) < 3 and line.predictions[2] < 1000
    wave = learn(records(t=t, y=np.sin(t / 5)), coverage=0.9).predict([[50], [145]])
    assert abs(wave.predictions[1]) < 1.1
    assert np.diff(wave.intervals[0]) < 0.4 and np.diff(wave.intervals[1]) > 2
