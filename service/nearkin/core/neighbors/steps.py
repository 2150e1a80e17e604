"""Moved to `simd.steps`."""

from nearkin.core.neighbors.simd.steps import BYTES as BYTES
