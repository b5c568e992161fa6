"""The Parquet lake: table schemas, atomic writes and DuckDB over them."""
