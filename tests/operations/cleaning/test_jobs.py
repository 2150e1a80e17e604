"""Each cleaning route reports its progress, and stops when it is cancelled."""

import pytest

from nearkin.core.cache import Cache
from nearkin.core.work import CancelToken, Work
from nearkin.errors import CancelledError
from nearkin.operations.cleaning.duplicates import duplicates
from nearkin.operations.cleaning.fill import fill
from nearkin.operations.cleaning.outliers import outliers
from nearkin.operations.context import Context
from nearkin.schemas.cleaning import DuplicatesRequest, FillRequest, OutliersRequest
from tests.operations.cleaning.tables import homes, store

CALLS = {
    "duplicates": lambda c: duplicates(c, DuplicatesRequest(dataset="d")),
    "outliers": lambda c: outliers(c, OutliersRequest(dataset="d")),
    "fill": lambda c: fill(c, c.catalog.state.datasets["d"], FillRequest(dataset="d")),
}


class CancelsMidway(CancelToken):
    def __setattr__(self, name, value):
        super().__setattr__(name, value)
        super().__setattr__("cancelled", self.progress > 0.3)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_route_stops_midway(client, call):
    store(client, [*homes(100), homes(1)[0] | {"age": None}])
    runner, token = client.app.state.runner, CancelsMidway()
    context = Context(runner.settings, runner.catalog, cache=Cache(2**30), work=Work(token=token))
    with pytest.raises(CancelledError):
        call(context)
    assert 0.3 < token.progress < 0.7
