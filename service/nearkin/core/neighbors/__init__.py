"""Exact search: filter rows in low precision under a proven bound, then settle them in float64."""
