"""What the lists say: which models are broken, their revisions, and what the key may do."""

CSV = "x,z,y\n0,1,a\n1,1,a\n8,2,b\n9,3,b\n"


def broken(client):
    warnings = client.get("/models").json()["warnings"]
    return [name for own in warnings if own["code"] == "broken_model" for name in own["models"]]


def test_the_list_names_the_models_that_cannot_predict_now(client):
    first = client.upload("d", CSV, target="y")["version"]
    models = {"both": {}, "one": {"features": ["x"]}, "pinned": {"dataset_version": first}}
    for name, fields in models.items():
        client.put(f"/models/{name}", json={"dataset": "d", "k": 1} | fields).raise_for_status()
    assert broken(client) == []
    client.patch("/datasets/d?force=true", json={"ignore": ["z"]}).raise_for_status()
    assert broken(client) == ["both"]
    client.ask("/datasets/d/restore?force=true", version=first)
    assert broken(client) == []
    client.delete("/datasets/d?force=true").raise_for_status()
    assert broken(client) == list(models)
    client.upload("d", CSV, target="y")
    assert broken(client) == ["pinned"]


def test_revisions_count_from_one_for_each_name_and_outlast_the_history(make_client, tmp_path):
    settings = {"store": f"sqlite:///{tmp_path}/s.db", "history_versions": 2}
    client = make_client(**settings)
    client.upload("d", CSV, target="y")
    saved = [client.put(f"/models/{n}", json={"dataset": "d", "k": 1}).json() for n in "abaa"]
    assert [own["revision"] for own in saved] == [1, 1, 2, 3]
    assert client.ask("/models/a/restore", version=saved[2]["version"])["revision"] == 4
    assert [own["revision"] for own in client.get("/models/a/versions").json()["versions"]] == [
        4,
        3,
    ]
    client.__exit__(None, None, None)
    assert make_client(**settings).get("/models/a").json()["revision"] == 4


def test_the_list_of_datasets_says_whether_the_key_may_write(make_client):
    client = make_client(api_key="for-writing", read_key="for-reading")
    for key, may_write in ("for-writing", True), ("for-reading", False):
        reply = client.get("/datasets", headers={"authorization": f"Bearer {key}"})
        assert reply.json()["may_write"] is may_write
