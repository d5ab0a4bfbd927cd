"""Stacks too large for memory: streamed between files, or spread over a Dask cluster."""
