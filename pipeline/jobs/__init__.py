"""What runs on Dask, and the external simulators."""
