"""Moved to `shards.merge`."""

from nearkin.core.neighbors.shards.merge import compact as compact
from nearkin.core.neighbors.shards.merge import merge as merge
