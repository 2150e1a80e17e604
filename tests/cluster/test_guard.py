"""The guard of a filtered model, on shards."""

import pytest

from tests.cluster.server_pair import SHARD_ROWS
from tests.operations.models.test_guard import check_guard

pytestmark = pytest.mark.slow


def test_a_filtered_model_is_guarded_by_its_own_rows_on_shards(pair):
    check_guard(pair.sharded, 3 * SHARD_ROWS)
