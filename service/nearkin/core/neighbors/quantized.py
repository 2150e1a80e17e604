"""Moved to `prefilter.quantized`."""

from nearkin.core.neighbors.prefilter.quantized import quantize_queries as quantize_queries
from nearkin.core.neighbors.prefilter.quantized import quantize_rows as quantize_rows
