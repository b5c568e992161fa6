"""Pipe times measured on a chip, restated as the summaries that the diagnosis reads."""
