import pytest

from nearkin import create_app
from tests.checked_client import CheckedClient
from tests.postgres import PGBOUNCER, pgbouncer
from tests.servers import until


@pytest.mark.skipif(not PGBOUNCER, reason="PgBouncer is not installed")
def test_replicas_work_behind_pgbouncer_in_transaction_mode(postgres):
    with (
        pgbouncer(postgres.new_database()) as url,
        CheckedClient(create_app(store=url)) as one,
        CheckedClient(create_app(store=url)) as two,
    ):
        one.upload("d", "x,y\n0,a\n", target="y")
        # The driver would prepare a statement on its sixth use.
        for x in range(1, 15):
            writer, reader = (one, two) if x % 2 else (two, one)
            version = writer.ask("/datasets/d/rows", rows=[{"x": x, "y": f"c{x}"}])["version"]
            reply = reader.ask("/predict", dataset="d", k=1, rows=[[x]], min_version=version)
            assert reply["predictions"] == [f"c{x}"]
        job = one.post("/distances", json={"X": [[1]]}, headers={"prefer": "respond-async"})
        until(lambda: two.get(job.headers["location"]).json()["state"] == "done")
