"""Execution backends: run tasks in a local worker process, or on a Dask cluster."""
