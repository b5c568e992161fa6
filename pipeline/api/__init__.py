"""One function for each command. Slow imports stay inside the functions, because `--help` loads these modules."""
