"""A Dask cluster as the host of shards."""
