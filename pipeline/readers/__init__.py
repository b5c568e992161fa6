"""Outside formats, each read into the same Arrow tables."""
