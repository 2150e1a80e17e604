"""The indexes of rows in this process, and their searches."""

from nearkin.core.neighbors.local.dense import LocalIndex as LocalIndex
