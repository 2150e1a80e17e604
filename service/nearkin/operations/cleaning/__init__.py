"""Cleaning a dataset: its duplicates, its outliers and its gaps."""
