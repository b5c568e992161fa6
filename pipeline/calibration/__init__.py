"""Fits parameters to events and timed kernels, and validates them."""
