"""Readers of instruction-level simulator output. `readers.launch` puts them together."""
