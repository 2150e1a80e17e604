"""Holding and searching shards on a Dask cluster."""
