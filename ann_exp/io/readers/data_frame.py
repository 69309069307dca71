"""The `SourceReader` for an in-memory pandas, Polars or Arrow table."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ann_exp.io.readers.chunks import finalize_chunks
from ann_exp.io.readers.read_options import ReadOptions, check_column_count, compute_chunk_size
from ann_exp.runtime.parsing.arrow_types import is_polars_frame
from ann_exp.runtime.parsing.table import Table, make_table_from_frame


def accepts_source(source: object) -> bool:
    return isinstance(source, pd.DataFrame | pa.Table) or is_polars_frame(source)


def iterate_partitions(frame: Any, read_options: ReadOptions) -> Iterator[Iterator[Table]]:
    check_column_count(frame.shape[1], "the DataFrame")
    yield finalize_chunks(lambda: _read_chunks(frame), read_options)


def compute_digest(frame: Any) -> str:
    return compute_cells_digest(make_table_from_frame(frame))


def compute_cells_digest(table: Table) -> str:
    """Return the SHA-256 digest of the column names and the cells of `table`."""
    digest = hashlib.sha256()
    for name, cells in table.columns.items():
        digest.update(name.encode() + pd.util.hash_array(np.asarray(cells)).tobytes())
    return digest.hexdigest()


def _read_chunks(frame: Any) -> Iterator[Table]:
    """Yield slices of `frame`. A frame without rows gives one empty chunk."""
    chunk_size = compute_chunk_size(frame.shape[1])
    rows = frame.iloc if isinstance(frame, pd.DataFrame) else frame
    for start in range(0, max(len(frame), 1), chunk_size):
        yield make_table_from_frame(rows[start : start + chunk_size])
