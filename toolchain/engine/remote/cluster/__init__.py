"""Runs steps on the workers of a Dask scheduler."""
