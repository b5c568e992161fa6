"""Measurement tables and profiles."""
