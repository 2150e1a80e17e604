"""`/duplicates`."""

import numpy as np
import pytest

from tests.operations.cleaning.tables import homes, people, store, with_markers


def groups(client, **fields):
    reply = client.ask("/duplicates", **{"dataset": "d"} | fields)
    return sorted([row["row"] for row in group["rows"]] for group in reply["groups"])


def with_typo(text, at=2):
    return text[:at] + "x" + text[at + 1 :]


@pytest.mark.parametrize("n_rows", [6, 400])
def test_copies_are_found_despite_typos_word_order_case_rounding_and_gaps(client, n_rows):
    rows = people(n_rows)
    changes = [
        {"name": with_typo(rows[0]["name"])},
        {"name": ", ".join(rows[1]["name"].split()[::-1])},
        {"address": rows[2]["address"].upper()},
        {"income": round(rows[3]["income"], -2)},
        {"town": None},
        {},
    ]
    copies = [row | change for row, change in zip(rows, changes, strict=False)]
    store(client, rows + copies, ignore=["name", "address"])
    found = {own["rows"][0]["row"]: own for own in client.ask("/duplicates", dataset="d")["groups"]}
    assert sorted(found) == list(range(6))
    for i, change in enumerate(changes):
        assert found[i]["rows"] == [{"row": i}, {"row": n_rows + i}]
        assert found[i]["cells"] == [
            {"column": name, "values": [rows[i][name], value]} for name, value in change.items()
        ]


def test_a_marker_counts_as_a_gap(client):
    rows = with_markers(people(100), "age")
    store(client, [*rows, rows[0] | {"age": 999}, rows[1] | {"age": None}])
    store(client, [*rows, rows[0] | {"age": None}, rows[1] | {"age": 999}], "swapped")
    found, swapped = (
        client.ask("/duplicates", dataset=name)["groups"] for name in ("d", "swapped")
    )
    assert len(found) == 2 and [own["score"] for own in found] == [own["score"] for own in swapped]


def test_tables_without_copies_have_no_groups(client):
    few_levels = np.random.default_rng(0).integers(0, 4, (500, 4)).tolist()
    store(client, people(1000), "people")
    store(client, homes(1000), "homes")
    client.ask("/datasets", name="levels", X=few_levels, task="none")
    assert groups(client, dataset="people") == groups(client, dataset="levels") == []
    assert sum(map(len, groups(client, dataset="homes"))) < 10


def test_members_of_a_family_are_not_copies(client):
    rows, others = people(600), people(100, seed=1)
    for row, other in zip(rows[:100], others, strict=True):
        name = f"{other['name'].split()[0]} {row['name'].split()[1]}"
        rows.append(row | {"name": name, "age": row["age"] + 20})
    store(client, [*rows, rows[300] | {"name": with_typo(rows[300]["name"])}])
    found = groups(client)
    assert [300, 700] in found and len(found) < 5


def test_a_rare_value_counts_for_more_than_a_common_one(client):
    rows = people(300)
    rows[0]["town"] = "Nowhere"
    rows[1] |= {"age": rows[0]["age"]}
    store(client, rows + rows[:2], ignore=["name", "address"])
    rare, common = client.ask("/duplicates", dataset="d", columns=["town", "income", "name"])[
        "groups"
    ]
    assert rare["rows"][0]["row"] == 0 and rare["score"] > common["score"] + 1


def test_a_thing_that_was_entered_very_often_is_one_group(client):
    rows = people(400)
    name, address = rows[0]["name"], rows[0]["address"]
    typos = [{"name": with_typo(name, i)} for i in range(12)]
    typos += [{"address": with_typo(address, i)} for i in range(12)]
    store(client, rows + [rows[0] | typo for typo in typos])
    (group,) = groups(client)
    assert set(group) <= {0, *range(400, 424)} and len(group) > 22


def test_serial_numbers_and_entry_times_do_not_hide_copies(client):
    rows = people(200)
    rows = [
        row
        | {
            "key": f"k{i}",
            "n": i,
            "ref": f"A-{7919 * i}",
            "at": f"2020-01-01 {i // 60:02}:{i % 60:02}",
        }
        for i, row in enumerate(rows + rows[:20])
    ]
    store(client, rows, id="key")
    reply = client.ask("/duplicates", dataset="d", limit=1)
    assert reply["columns"] == ["name", "address", "town", "income", "age"]
    assert reply["n_groups"] == 20 and len(reply["groups"]) == 1
    assert all(row["id"] == f"k{row['row']}" for row in reply["groups"][0]["rows"])


def test_dates_and_vectors_are_compared(client):
    rows = [{"v": [i, 1], "on": f"2020-01-{i % 28 + 1:02}"} for i in range(100)]
    store(client, [*rows, {"v": [3, 1], "on": "4 Jan 2020"}])
    assert groups(client) == [[3, 100]]


def test_against_lists_only_groups_that_span_both_datasets(client):
    ours, theirs = people(200), people(150, seed=1)
    store(client, [*ours, ours[0]])
    copy = ours[7] | {"name": with_typo(ours[7]["name"])}
    store(client, [row | {"extra": 1} for row in [*theirs, theirs[0], copy]], "other", text=["age"])
    (group,) = client.ask("/duplicates", dataset="d", against="other")["groups"]
    assert group["rows"] == [{"dataset": "d", "row": 7}, {"dataset": "other", "row": 151}]


def test_the_order_of_the_rows_does_not_change_the_groups(client):
    rows = people(300)
    rows += [row | {"address": with_typo(row["address"], 6), "age": 17} for row in rows[:40:4]]
    store(client, rows)
    store(client, rows[::-1], "reversed")
    back = [sorted(309 - row for row in group) for group in groups(client, dataset="reversed")]
    assert groups(client) == sorted(back) and len(back) == 10


@pytest.mark.parametrize("rows", [[{"a": "x"}], [{"a": 1, "b": None}] * 3, [{"a": "?!"}] * 40])
def test_a_table_with_nothing_to_go_by_has_no_groups(client, rows):
    store(client, [row | {"c": 0} for row in rows])
    assert groups(client) == []


def test_refusals_name_their_cause(make_client):
    client = make_client(memory_budget=2**23)
    store(client, people(20))
    store(client, [{"z": 1}], "other")
    client.ask("/datasets", name="long", X=[[i % 7] for i in range(20_000)], task="none")
    assert "no column in common" in client.refusal("/duplicates", dataset="d", against="other")
    assert "itself" in client.refusal("/duplicates", dataset="d", against="d")
    assert "'nope'" in client.refusal("/duplicates", dataset="d", columns=["nope"])
    assert "Comparing 20,000 rows" in client.refusal("/duplicates", 413, dataset="long")
