def test_the_page_needs_no_key_and_may_load_only_its_own_files(make_client):
    client = make_client(api_key="a-long-enough-secret")
    page = client.get("/")
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert "unsafe" not in page.headers["content-security-policy"]
    script = client.get("/explorer/main.js")
    assert script.headers["content-type"].startswith("text/javascript")
    again = client.get("/explorer/main.js", headers={"If-None-Match": script.headers["etag"]})
    assert again.status_code == 304


def test_only_the_explorers_own_files_are_served(client):
    for name in (
        "absent.js",
        "..%2Fapp.py",
        "%00",
        "state/..%2F..%2Fapp.py",
        "state",
        "vendor/README.md",
    ):
        assert client.get(f"/explorer/{name}").status_code == 404
