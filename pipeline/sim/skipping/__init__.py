"""Runs too long to simulate or to store whole: rounds that repeat are skipped, and a sample is stored."""
