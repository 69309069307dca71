"""Read any data source, as streams of `Table` chunks or as one `Table`, and hash it.

This module dispatches to the `SourceReader` modules in `ann_exp.io.readers`.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ann_exp.errors import InputError, quote_names
from ann_exp.io.readers import data_frame, directory, file, sql_query
from ann_exp.io.readers.data_frame import compute_cells_digest
from ann_exp.io.readers.protocols import SourceReader
from ann_exp.io.readers.read_options import ReadOptions
from ann_exp.io.readers.sql_query import SqlQuery
from ann_exp.runtime.parsing.cells import cast_to_text
from ann_exp.runtime.parsing.table import Table
from ann_exp.urls import is_url, redact_url

type Source = Path | pd.DataFrame | pa.Table | SqlQuery

# The first reader that accepts a source reads it, so `directory` precedes `file`.
SOURCE_READERS: tuple[SourceReader[Any], ...] = (directory, file, data_frame, sql_query)
MAX_TRAINING_CELL_COUNT = 250_000_000
_MAX_COLUMN_BYTES = 2_000_000_000  # An Arrow string array has 32-bit offsets.


def make_source(data: Any, sql: str | None = None) -> Source:
    """Validate `data`: a path, an in-memory table, or a database URL with the query `sql`."""
    if is_url(data):
        return _make_sql_query(data, sql)
    if sql:
        raise InputError("--query needs a database URL, such as sqlite:///shop.db.")
    if isinstance(data, str | PathLike):
        return Path(data).expanduser()
    if hasattr(data, "__arrow_c_stream__") and not data_frame.accepts_source(data):
        data = pa.table(data)
    find_source_reader(data)  # It raises for an unsupported type.
    return data


def _make_sql_query(url: str, sql: str | None) -> SqlQuery:
    if not re.match(r"\s*[\w+]+://", url):
        raise InputError(
            "Oracle, JDBC, libpq and ODBC connection strings are not read. Give a SQLAlchemy URL, "
            'such as postgresql://user@host/database, with --query "SELECT ...".'
        )
    if not sql:
        raise InputError(
            f'{redact_url(url)} is a URL. To read a database, add --query "SELECT ...". '
            "A file has to be on this machine."
        )
    return SqlQuery(url.strip(), sql)


def find_source_reader(source: object) -> SourceReader[Any]:
    """Return the reader that accepts `source`, or raise `InputError`."""
    for reader in SOURCE_READERS:
        if reader.accepts_source(source):
            return reader
    raise InputError(
        f"A table must be a path, or a pandas, Polars or Arrow table, not {type(source).__name__}."
    )


def read_partitions(source: Source, read_options: ReadOptions) -> Iterator[Iterator[Table]]:
    """Yield a stream of chunks for each partition of `source`. Only a directory has several."""
    yield from find_source_reader(source).iterate_partitions(source, read_options)


def compute_source_hash(source: Source) -> str:
    """Return the SHA-256 digest of `source`, in hexadecimal."""
    return find_source_reader(source).compute_digest(source)


def compute_table_hash(source: Source, table: Table) -> str:
    """Hash `source`, whose rows are `table`. A query is hashed by its rows, not by its text."""
    if sql_query.accepts_source(source):
        return compute_cells_digest(table)
    return compute_source_hash(source)


def get_source_name(source: Source) -> str:
    """Return a name for `source` that is safe to log, with no directory and no password."""
    if isinstance(source, Path):
        return source.name
    if sql_query.accepts_source(source):
        return str(source)
    return "DataFrame"


def read_table(source: Source, read_options: ReadOptions) -> Table:
    """Read all partitions of `source` into one in-memory table."""
    arrays_by_column: dict[str, list[pa.Array]] = {}
    # These have metadata but no columns, so that at most one column is in memory twice.
    partitions: list[Table] = []
    row_count = 0
    for chunks in read_partitions(source, read_options):
        positions = []
        for chunk in chunks:
            if not arrays_by_column:
                arrays_by_column = {name: [] for name in chunk.columns}
            headers = _match_headers(chunk, list(arrays_by_column))
            for arrays, header in zip(arrays_by_column.values(), headers, strict=True):
                arrays.append(chunk.columns[header])
            positions.append(chunk.positions)
            row_count += len(chunk)
            _check_cell_count(row_count * len(arrays_by_column), chunk.source)
            expected_columns = read_options.expected_columns
            if expected_columns and not chunk.find_columns(expected_columns):
                break  # The caller is about to report these columns as missing.
        partitions.append(replace(chunk, columns={}, positions=np.concatenate(positions)))

    table = _merge_partition_metadata(source, partitions)
    if not row_count:
        raise InputError(f"{table.source} has a header but no rows.")
    columns = {
        name: concatenate_cells(arrays_by_column.pop(name), name, table)
        for name in list(arrays_by_column)
    }
    return replace(table, columns=columns)


def _check_cell_count(cell_count: int, source_name: str) -> None:
    if cell_count > MAX_TRAINING_CELL_COUNT:
        raise InputError(
            f"{source_name} has over {MAX_TRAINING_CELL_COUNT:,} cells, the limit for a table "
            "that is held in memory. Use a sample of its rows."
        )


def _match_headers(chunk: Table, names: list[str]) -> list[str]:
    """Return the header in `chunk` for each of `names`, the columns of the first partition."""
    if list(chunk.columns) == names:
        return names
    headers = chunk.require_columns(names, "which the first partition has")
    extra_headers = chunk.columns.keys() - set(headers)
    if extra_headers:
        raise InputError(
            f"{chunk.source} has {quote_names(extra_headers)}, which the first partition lacks."
        )
    return headers


def _merge_partition_metadata(source: Source, partitions: list[Table]) -> Table:
    """Return a table without columns, whose row positions run through all `partitions`."""
    if len(partitions) == 1:
        return partitions[0]
    row_offsets = list(accumulate(map(len, partitions), initial=0))

    def describe_positions(positions: Sequence[int]) -> list[str]:
        descriptions = []
        for position in positions:
            index = bisect_right(row_offsets, position) - 1
            (location,) = partitions[index].describe_positions([position - row_offsets[index]])
            descriptions.append(f"{partitions[index].source}, {location}")
        return descriptions

    return replace(
        partitions[0],
        positions=np.arange(row_offsets[-1]),
        source=str(source),
        describe_positions=describe_positions,
        notes=tuple(note for partition in partitions for note in partition.notes),
    )


def concatenate_cells(arrays: list[pa.Array], name: str, table: Table) -> pa.Array:
    """Concatenate the `arrays` of the column `name` of `table`, as text if their types differ."""
    if len({array.type for array in arrays}) > 1:
        arrays = list(map(cast_to_text, arrays))
    if sum(array.nbytes for array in arrays) > _MAX_COLUMN_BYTES:
        raise InputError(f"{table.source}: column {name!r} holds over 2 GB, the limit.")
    return pa.concat_arrays(arrays)
