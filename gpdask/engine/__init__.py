"""The Dask graphs, and where they run."""
