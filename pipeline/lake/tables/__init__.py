"""The schema of every table in the lake."""
