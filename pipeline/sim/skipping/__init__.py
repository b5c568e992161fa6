"""Runs too long to simulate or to store whole: a sample of the kernel is simulated, and stands for the rest."""
