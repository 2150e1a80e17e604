"""Models whose datasets changed under them, in a store that the release of format 2 wrote.

Version 1 of `wider` has the columns a and b, under the models `plain` and `learned`. A forced
upload then added c. Version 5 of `d` is kept for a pinned model. Version 7 replaced it, got the
model `following`, and expired under the appends 9 to 11. Never write the file again.
"""

import pytest

from tests.store.test_store import copy_of


@pytest.fixture
def migrated(make_client, tmp_path, store_url):
    url = copy_of("format-2-changed.db", tmp_path, store_url)
    return make_client(store=url, history_seconds=1e12)


def test_a_learned_model_keeps_its_own_fit_and_the_features_of_that(migrated):
    spec = migrated.ask("/predict", model="learned", rows=[[1, 2]])["spec"]
    assert (spec["features"], spec["fit_version"]) == (["a", "b"], 1)


@pytest.mark.parametrize(("name", "revision"), [("plain", 2), ("learned", 3)])
def test_a_revision_is_restored_on_the_columns_that_it_was_saved_on(migrated, name, revision):
    restored = migrated.ask(f"/models/{name}/restore", version=revision)
    assert (restored["dataset_version"], restored["spec"]["features"]) == (1, ["a", "b"])


def test_the_kept_revisions_are_numbered_from_one(migrated):
    assert migrated.get("/models/following").json()["revision"] == 1
    assert migrated.ask("/models/following/restore", version=8)["revision"] == 2


def test_a_revision_is_never_pinned_to_rows_that_were_replaced_before_it(migrated):
    assert "dataset_version" not in migrated.ask("/models/following/restore", version=8)
    migrated.delete("/datasets/d/rows?row=0").raise_for_status()
    assert migrated.ask("/models/following/restore", version=8)["dataset_version"] == 9


def test_a_migrated_model_is_tested_on_outcomes_but_neither_refits_nor_recalibrates(migrated):
    rows = [{"a": i % 17, "b": i % 5, "c": 0, "y": y} for i, y in enumerate(labels(migrated) * 100)]
    migrated.ask("/datasets/wider/rows", rows=rows)
    found = migrated.get("/models/learned/performance").json()
    assert (found["n"], found["refit_due"]) == (len(rows), False)
    copy = migrated.put("/models/copy", json={"model": "learned"}).json()
    assert copy["refit"] == migrated.get("/models/learned").json()["refit"] == "never"
    fields = {"rows": [[a, 2] for a in range(17)], "coverage": 0.5}
    with_record, without = (
        migrated.ask("/predict", model=n, **fields) for n in ("learned", "copy")
    )
    assert with_record | {"spec": 0} == without | {"spec": 0}
    assert migrated.put("/models/copy", json={"model": "copy"}).json()["refit"] == "auto"


def labels(client):
    return [row["values"]["y"] for row in client.get("/datasets/wider/rows?limit=3").json()["rows"]]
