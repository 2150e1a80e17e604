"""Datasets and models: held in memory, and written through to a database."""
