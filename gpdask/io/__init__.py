"""One reader for each format, and the Zarr stores."""
