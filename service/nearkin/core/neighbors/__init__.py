"""Exact nearest-neighbor search, in two stages.

A prefilter scans the rows in low precision and keeps a few candidates. The candidates are then
reranked in float64. An error bound proves that the prefilter dropped no true neighbor.
Start with `index`, `local.search` and `prefilter.bounds`.
"""
