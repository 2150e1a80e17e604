"""Datasets as immutable, typed segments of rows."""
