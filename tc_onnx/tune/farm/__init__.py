"""Tuning on a Dask cluster. `machines` and `station` run on its workers, and the rest on the client."""
