"""Fits the `default` parameter sets to published timings: `make parameters`."""
