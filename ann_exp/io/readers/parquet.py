"""The `FormatReader` for Parquet, which streams record batches with pyarrow."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ann_exp.errors import InputError
from ann_exp.io.readers.read_options import ReadOptions, check_column_count, compute_chunk_size
from ann_exp.runtime.parsing.arrow_types import restore_extension_types
from ann_exp.runtime.parsing.cells import make_lookup_key
from ann_exp.runtime.parsing.table import Table, make_table_from_arrays

EXTENSIONS = (".parquet", ".pq")
_MAX_CHUNK_BYTES = 64 << 20
_READ_BUFFER_BYTES = 1 << 20
_SAMPLE_ROW_COUNT = 64


def read_chunks(path: Path, _read_options: ReadOptions) -> Iterator[Table]:
    try:
        # Read Spark's INT96 timestamps as microseconds, since nanoseconds overflow after 2262.
        with pq.ParquetFile(
            path, pre_buffer=False, buffer_size=_READ_BUFFER_BYTES, coerce_int96_timestamp_unit="us"
        ) as file:
            names = [
                name for name in file.schema_arrow.names if not name.startswith("__index_level_")
            ]
            check_column_count(len(names), path)
            range_indexes = _find_range_indexes(file)
            row_offset = 0
            for batch in _read_batches(file, names):
                arrays = restore_extension_types(batch)
                for index in range_indexes.values():
                    arrays.append(pa.array(index[row_offset : row_offset + len(batch)], pa.int64()))
                row_offset += len(batch)
                yield make_table_from_arrays([*names, *range_indexes], arrays, str(path))
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{path} cannot be read as Parquet. Check its extension. {error}"
        ) from error


def _find_range_indexes(file: pq.ParquetFile) -> dict[str, range]:
    """Return each named RangeIndex, which pandas stores in the metadata and not as a column."""
    used_keys = set(map(make_lookup_key, file.schema_arrow.names))
    indexes = {}
    for index in (file.schema_arrow.pandas_metadata or {}).get("index_columns", ()):
        if not isinstance(index, dict) or index["name"] is None:
            continue
        name = str(index["name"])
        values = range(index["start"], index["stop"], index["step"])
        # The metadata is stale if another program has filtered or appended rows.
        if make_lookup_key(name) not in used_keys and len(values) == file.metadata.num_rows:
            indexes[name] = values
    return indexes


def _read_batches(file: pq.ParquetFile, names: list[str]) -> Iterator[pa.RecordBatch | pa.Table]:
    """Yield the columns `names` of `file` in one or more batches of a bounded size in bytes."""
    if not file.metadata.num_rows:
        yield file.read(names)
        return
    sample = next(file.iter_batches(_SAMPLE_ROW_COUNT, columns=names, use_threads=False))
    max_row_count = 1 + _MAX_CHUNK_BYTES * len(sample) // max(sample.nbytes, 1)
    batch_size = min(compute_chunk_size(len(names)), max_row_count)
    yield from file.iter_batches(batch_size, columns=names, use_threads=False)
