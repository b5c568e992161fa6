"""How a table is laid out in a Parquet file."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

ROW_GROUP_ROWS = 1 << 19


def open_writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    # Points in time rise slowly down a file, so their differences are small and repeat.
    ticks = [field.name for field in schema if field.name.endswith("_tick") and pa.types.is_integer(field.type)]
    return pq.ParquetWriter(
        path,
        schema,
        compression="zstd",
        use_dictionary=[name for name in schema.names if name not in ticks],
        column_encoding=dict.fromkeys(ticks, "DELTA_BINARY_PACKED"),
        write_statistics=["run_id"],
        # Ids are hashes, so their minimum and maximum rule out few row groups.
        bloom_filter_options={"run_id": {"ndv": 1000, "fpp": 0.001}} if "run_id" in schema.names else None,
        store_schema=False,
    )
