"""Finds the rows of a table that equal each other."""

import numpy as np
import pyarrow as pa


def equal_rows(table: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each group in order of appearance, and each row's group.

    Arrow's group_by gives neither, and importing its engine takes longer than reading a usual file.
    """
    group = np.zeros(table.num_rows, np.int64)
    for column in table.columns:
        encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
        if len(encoded.dictionary) > 1:
            combined = group * len(encoded.dictionary) + encoded.indices.to_numpy()
            group = pa.array(combined).dictionary_encode().indices.to_numpy().astype(np.int64)
    return np.unique(group, return_index=True)[1], group
