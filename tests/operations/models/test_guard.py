"""A write may not take a class, or most rows, from those that a model's `where` keeps."""

import pytest


def shops(n_rows=20, first="ely"):
    """The first four rows are in one town, and the first of them is its only one of class 0."""
    rows = (f"{i},{first if i < 4 else 'rye'},{int(i % 5 > 0)}\n" for i in range(n_rows))
    return "x,town,y\n" + "".join(rows)


def with_model(client, task, n_rows=20, where=None):
    client.upload("shops", shops(n_rows), target="y", task=task)
    fields = {"dataset": "shops", "k": 1, "where": where or {"town": "ely", "x": {"gte": 0}}}
    client.put("/models/ely", json=fields).raise_for_status()


def check_guard(client, n_rows):
    with_model(client, "classification", n_rows)
    version, rows = client.get("/datasets/shops").json()["version"], "/datasets/shops/rows"
    moved = [{"row": row, "town": "rye"} for row in (1, 2, 3)]
    renamed = shops(n_rows, "Ely")
    for reply, loss in [
        (client.delete(rows, params={"row": [1, 2, 3]}), "leave 1 of the 4 rows"),
        (client.delete(rows, params={"row": [1, 2, 3], "purge": True}), "leave 1 of the 4 rows"),
        (client.patch(rows, json=moved), "leave 1 of the 4 rows"),
        (client.delete(rows, params={"row": 0}), "remove 1 of the 2 classes (0)"),
        (client.put("/datasets/shops?target=y", content=renamed), "leave 0 of the 4 rows"),
    ]:
        assert (reply.status_code, reply.json()["models"]) == (409, ["ely"])
        assert loss in reply.json()["detail"]
    assert client.get("/datasets/shops").json()["version"] == version
    client.delete(rows, params={"row": [1, 2]}).raise_for_status()
    client.ask("/datasets/shops/restore", version=version)
    forced = client.delete(rows, params={"row": [1, 2, 3], "force": True}).json()["version"]
    client.put("/datasets/shops?target=y", content=shops(n_rows)).raise_for_status()
    assert "1 of the 4 rows" in client.refusal("/datasets/shops/restore", 409, version=forced)
    client.delete(rows, params={"where": '{"town":"rye"}'}).raise_for_status()


def test_a_filtered_model_is_guarded_by_its_own_rows(client):
    check_guard(client, 20)


@pytest.mark.parametrize(
    ("where", "deleted", "loss"),
    [
        ({"town": "ely"}, [1, 2, 3], "1 of the 4 rows"),
        ({"x": {"lt": 4}, "town": {"query": "town"}}, [1, 2, 3], "1 of the 4 rows"),
        ({"town": {"query": "town"}}, [*range(11)], "9 of the 20 rows"),
    ],
)
def test_only_conditions_on_fixed_values_choose_the_rows(client, where, deleted, loss):
    with_model(client, "regression", where=where)
    reply = client.delete("/datasets/shops/rows", params={"row": deleted})
    assert (reply.status_code, loss in reply.json()["detail"]) == (409, True)


def test_a_filtered_model_loses_a_class_that_leaves_the_dataset(client):
    with_model(client, "classification", where={"x": {"in": [1, 2]}})
    reply = client.delete("/datasets/shops/rows", params={"where": '{"y":0}'})
    assert (reply.status_code, "classes (0)" in reply.json()["detail"]) == (409, True)
