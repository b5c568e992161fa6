"""How a table is laid out in a Parquet file, and read from one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

ROW_GROUP_ROWS = 1 << 19
_PAGE_ROWS = 1 << 17  # Against the default of 20,000, events take a tenth less time and space.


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
        max_rows_per_page=_PAGE_ROWS,
        write_batch_size=_PAGE_ROWS // 8,
        data_page_version="1.0",  # It compresses the marks of nulls too, which takes a third off the events.
        store_schema=False,
        write_page_checksum=True,
    )


def read_file(path: Path) -> pa.Table:
    """Raises ValueError if the file is damaged."""
    with _opened(path) as file:
        return file.read()


def is_readable(path: Path) -> bool:
    try:
        with _opened(path) as file:
            return sum(batch.num_rows for batch in file.iter_batches()) == int(file.metadata.num_rows)
    except ValueError:
        return False


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            yield file
    except (OSError, pa.ArrowException) as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):  # Not the file's fault.
            raise
        raise ValueError(error) from None
