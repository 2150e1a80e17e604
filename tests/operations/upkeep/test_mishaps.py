"""What a model's record, status and refits do after writes that go wrong or are undone."""

import json
from pathlib import Path

import pandas as pd
import pytest

from nearkin.errors import InvalidInputError
from tests.operations.upkeep.streams import (
    Stream,
    begin,
    call,
    history,
    only,
    performance,
    predict,
    refit,
    save,
    send,
    settled,
)
from tests.servers import until

pytestmark = pytest.mark.slow

PLAIN = {"metric": {"type": "euclidean"}, "k": 5}


def upload(client, rows):
    query = {"target": "y", "id": "key", "force": True}
    content = pd.DataFrame(rows).to_csv(index=False)
    return call(client, "PUT", "/datasets/d", params=query, content=content)


def restore(client, version):
    call(client, "POST", "/datasets/d/restore?force=true", json={"version": version})


def purge(client, **query):
    call(client, "DELETE", "/datasets/d/rows", params=query | {"purge": True, "force": True})


def as_digits(rows):
    return [row | {"y": int(row["y"] == "yes")} for row in rows]


@pytest.mark.parametrize("n_renamed", [200, 100])
def test_rows_with_new_ids_are_no_outcomes(client, n_renamed):
    rows = (stream := Stream()).rows(200)
    begin(client, rows, **PLAIN)
    renamed = [row | {"key": row["key"] + 1000} for row in rows[:n_renamed]]
    upload(client, renamed + rows[n_renamed:] + stream.rows(7))
    assert performance(client)["n"] == 7


def test_rows_that_come_back_are_tested_once(make_client, sqlite_url):
    client, rows = make_client(store=sqlite_url), (stream := Stream()).rows(250)
    begin(client, rows[:200], **PLAIN)
    send(client, rows[200:])
    upload(client, rows[:200])
    first = performance(client)
    upload(client := make_client(store=sqlite_url), rows + stream.rows(3))
    assert (first["n"], performance(client)["n"]) == (50, 53)


def test_new_rows_that_are_like_deleted_ones_are_tested(client):
    rows = Stream().rows(200)
    begin(client, rows, **PLAIN)
    call(client, "DELETE", "/datasets/d/rows", params={"id": list(range(20))})
    send(client, [row | {"key": row["key"] + 1000} for row in rows[:20]])
    assert performance(client)["n"] == 20


def test_a_fit_is_not_tested_on_rows_that_it_has_learned_from(client):
    rows = (stream := Stream()).rows(500)
    begin(client, rows[:150])
    call(client, "PATCH", "/datasets/d/rows", json={"rows": [{"key": 0, "y": None}]})
    version = send(client, only(rows[:1], "key", "y"))["version"]
    assert performance(client)["n"] == 0
    send(client, rows[150:])
    assert refit(client)["decision"]["outcome"] == "replaced"
    restore(client, version)
    send(client, rows[150:] + stream.rows(4))
    assert performance(client)["n"] == 4


def test_labels_of_another_type_start_the_record_anew(client):
    rows = (stream := Stream("classification")).rows(200)
    begin(client, as_digits(rows), coverage=0.9, **PLAIN)
    upload(client, rows + stream.rows(50))
    assert performance(client)["n"] == 0 and predict(client, rows[:1])["sets"]
    send(client, stream.rows(5))
    assert performance(client)["n"] == 5


@pytest.mark.parametrize("n_wrong", [1, 2000])
def test_wrong_labels_that_are_undone_leave_no_trace(client, n_wrong):
    begin(client, as_digits((stream := Stream("classification")).rows(200)), **PLAIN)
    version = send(client, as_digits(stream.rows(1500)))["version"]
    before = performance(client)
    send(client, [row | {"y": row["key"]} for row in stream.rows(n_wrong)])
    restore(client, version)
    after = performance(client)
    assert all(after[name] == before[name] for name in ("n", "classes", "metrics"))


def test_a_target_in_other_units_starts_the_record_anew(client):
    rows = Stream().rows(350)
    begin(client, rows[:200], **PLAIN)
    send(client, rows[200:])
    upload(client, [row | {"y": 100 * row["y"]} for row in rows])
    assert performance(client)["n"] == 0


def test_a_purge_takes_a_label_that_only_a_training_row_had(make_client, sqlite_url):
    client, rows = make_client(store=sqlite_url), (stream := Stream("classification")).rows(200)
    begin(client, [*rows[:-1], rows[-1] | {"y": "confidential"}], **PLAIN)
    send(client, stream.rows(50))
    assert "confidential" in performance(client)["classes"]
    purge(client, id=199)
    assert (found := performance(client))["n"] == 50 and sorted(found["classes"]) == ["no", "yes"]
    assert b"confidential" not in Path(sqlite_url.removeprefix("sqlite:///")).read_bytes()


@pytest.mark.parametrize("erase", ["purge", "delete"])
def test_erasing_rows_takes_what_a_failed_refit_quoted(make_client, sqlite_url, monkeypatch, erase):
    def fail(*_):
        raise InvalidInputError("Row 170 has 'confidential'.")

    client, stream = make_client(store=sqlite_url), Stream()
    begin(client, stream.rows(100), refit="never")
    send(client, stream.rows(70))
    tested = refit(client)["decision"]
    send(client, stream.rows(10))
    monkeypatch.setattr("nearkin.operations.upkeep.refit.challenge", fail)
    assert "confidential" in refit(client)["decision"]["reason"]
    if erase == "purge":
        purge(client, id=170)
    else:
        call(client, "DELETE", "/datasets/d?force=true")
    assert b"confidential" not in Path(sqlite_url.removeprefix("sqlite:///")).read_bytes()
    failed, earlier = history(client)["decisions"]
    assert "erased" in failed["reason"] and failed["outcome"] == "kept" and earlier == tested


@pytest.mark.parametrize("is_uploaded", [False, True])
def test_a_purge_keeps_the_untested_outcomes_of_other_rows(client, is_uploaded):
    rows = Stream().rows(210)
    begin(client, rows[:150])
    upload(client, rows) if is_uploaded else send(client, rows[150:])
    purge(client, id=[3, 200])
    assert performance(client)["n"] == 59


def test_a_purge_derives_the_threshold_again(client):
    fields = {"positive_label": "yes", "goal": {"type": "f1"}}
    old = begin(client, Stream("classification").rows(300), **fields)["threshold"]
    purge(client, where=json.dumps({"kind": "k0"}))
    fresh = save(client, "fresh", dataset="d", **fields)["threshold"]
    assert call(client, "GET", "/models/m")["threshold"] == fresh != old


def test_refits_go_on_after_a_refused_promotion(client):
    begin(client, (stream := Stream()).rows(200))
    save(client, "poor", dataset="d", features=["kind"], **PLAIN)
    send(client, stream.rows(80))
    refit(client)
    call(client, "POST", "/models/m/promote", 409, json={"model": "poor"})
    refit(client)
    decisions = history(client)["decisions"]
    assert [own["kind"] for own in decisions] == ["refit", "promote", "refit"]
    assert "poor" not in str(decisions), "other keys may read them"


def test_a_candidate_that_hardly_answers_is_not_promoted(client):
    begin(client, (stream := Stream()).rows(300), **PLAIN)
    save(client, "shy", dataset="d", abstain={"max_distance": 0.1}, **PLAIN)
    for _ in "validated", "tested":
        refused = call(client, "POST", "/models/m/promote", 409, json={"model": "shy"})
        assert "and the live model 100%" in str(refused)
        send(client, stream.rows(300))


def test_a_copy_of_an_old_fit_is_due_for_a_refit(client):
    begin(client, (stream := Stream()).rows(150))
    save(client, "next", model="m")
    send(client, stream.rows(300))
    call(client, "POST", "/models/m/promote", json={"model": "next"})
    assert performance(client)["refit_due"]


def test_correcting_the_targets_ends_the_verdict(client):
    begin(client, (stream := Stream()).rows(400))
    good = stream.rows(110)
    send(client, [row | {"y": other["y"]} for row, other in zip(good, good[::-1], strict=True)])
    assert refit(client)["decision"]["outcome"] == "degraded"
    send(client, only(good, "key", "y"))
    assert performance(client)["status"] == "ok"


def test_a_constant_target_is_not_degraded(client):
    rows = [row | {"y": 1.1} for row in Stream().rows(270)]
    begin(client, rows[:150], task="regression")
    send(client, rows[150:])
    assert refit(client)["decision"]["outcome"] == "kept" and performance(client)["status"] == "ok"


def test_a_model_that_began_too_small_is_validated_later(make_client):
    begin(client := make_client(upkeep_seconds=0.05), (stream := Stream()).rows(5), **PLAIN)
    send(client, stream.rows(300))
    until(lambda: settled(client)["expected"])
    assert performance(client)["status"] == "ok"


def test_drift_is_measured_against_the_rows_that_replaced_the_old(make_client):
    begin(client := make_client(upkeep_seconds=0.05), (stream := Stream()).rows(500), **PLAIN)
    moved = [row | {"a": row["a"] + 10} for row in stream.rows(560)]
    predict(client, moved[:60])
    assert performance(client)["drift"]
    upload(client, moved[60:])
    assert not performance(client)["drift"]


def test_a_write_too_large_to_test_does_not_block_the_record(make_client):
    client, rows = make_client(memory_budget="40MB"), (stream := Stream()).rows(110_000)
    begin(client, rows[:1000], **PLAIN)
    upload(client, rows)
    upload(client, rows + stream.rows(40))
    n_before = performance(client)["n"]
    send(client, stream.rows(40))
    assert performance(client)["n"] == n_before + 40
