"""Turning uploaded cells into typed rows, and typed rows back into Arrow tables."""

from nearkin.core.ingest.cells import Cells, RawColumn, Roles
from nearkin.core.ingest.conforming import conform, conform_queries
from nearkin.core.ingest.export import to_arrow, widen
from nearkin.core.ingest.inference import infer, infer_types
from nearkin.core.ingest.records import cells_from_arrays, cells_from_records

__all__ = [
    "Cells",
    "RawColumn",
    "Roles",
    "cells_from_arrays",
    "cells_from_records",
    "conform",
    "conform_queries",
    "infer",
    "infer_types",
    "to_arrow",
    "widen",
]
