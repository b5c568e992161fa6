"""Runs a program on numbers."""
