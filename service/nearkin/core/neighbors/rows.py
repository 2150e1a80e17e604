"""Moved to `local.rows`."""

from nearkin.core.neighbors.local.rows import IndexedRows as IndexedRows
