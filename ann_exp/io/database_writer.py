"""Load predictions into a SQLite or PostgreSQL table, in one transaction."""

import io
from collections.abc import Iterable
from contextlib import closing
from typing import Any

import pyarrow as pa
import pyarrow.csv

from ann_exp.io.database_output import (
    DatabaseOutput,
    check_identifiers,
    check_output_table,
    open_transaction,
    quote_identifier,
)
from ann_exp.io.spool import cast_to_schema, open_spool

_MAX_BATCH_ROW_COUNT = 16_384  # This bounds the memory of rows that become Python objects.
_SQL_TYPES = {
    pa.bool_(): "BOOLEAN",
    pa.int64(): "BIGINT",
    pa.float64(): "DOUBLE PRECISION",
    pa.string(): "TEXT",
}


def write_database_chunks(output: DatabaseOutput, chunks: Iterable[pa.Table]) -> None:
    """Write one or more `chunks` to `output`. On any failure, the table stays as it was.

    The chunks are spooled to disk first. So each column's type is known from all rows, the table
    is not locked during scoring, and a query on the same database has released its locks.
    """
    with open_spool() as spool:
        spool.extend(chunks)
        schema = pa.schema((field.name, _get_storage_type(field.type)) for field in spool.schema)
        batches = (
            batch
            for chunk in spool
            for batch in cast_to_schema(chunk, schema).to_batches(_MAX_BATCH_ROW_COUNT)
        )
        _load_batches(output, schema, batches)


def _get_storage_type(data_type: pa.DataType) -> pa.DataType:
    """Return the key of `_SQL_TYPES` that holds all values of `data_type`."""
    if pa.types.is_boolean(data_type):
        return pa.bool_()
    if pa.types.is_integer(data_type) and not pa.types.is_uint64(data_type):
        return pa.int64()
    if pa.types.is_floating(data_type):
        return pa.float64()
    return pa.string()


def _load_batches(
    output: DatabaseOutput, schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> None:
    """Create or replace the table `output` if needed, and add `batches`, which have `schema`.

    The statements go to the driver's cursor, since SQLAlchemy has no COPY.
    """
    table = quote_identifier(output.table_name)
    destination = f"{table} ({', '.join(map(quote_identifier, schema.names))})"
    definitions = [f"{quote_identifier(field.name)} {_SQL_TYPES[field.type]}" for field in schema]
    with open_transaction(output) as connection, closing(connection.connection.cursor()) as cursor:
        check_identifiers(schema.names, connection.dialect.name)
        exists = check_output_table(connection, output, schema.names)
        if exists and output.if_exists == "replace":
            cursor.execute(f"DROP TABLE {table}")
        if not exists or output.if_exists == "replace":
            cursor.execute(f"CREATE TABLE {table} ({', '.join(definitions)})")
        _BATCH_LOADERS[connection.dialect.driver](cursor, destination, batches)


def _insert_with_sqlite(cursor: Any, destination: str, batches: Iterable[pa.RecordBatch]) -> None:
    for batch in batches:
        placeholders = ", ".join(["?"] * batch.num_columns)
        rows = zip(*(cells.to_pylist() for cells in batch.columns), strict=True)
        cursor.executemany(f"INSERT INTO {destination} VALUES ({placeholders})", rows)


def _copy_with_psycopg(cursor: Any, destination: str, batches: Iterable[pa.RecordBatch]) -> None:
    # Each batch is its own COPY, or libpq could buffer all rows that a slow server has not read.
    for batch in batches:
        with cursor.copy(_format_copy_statement(destination)) as copy:
            copy.write(_serialize_csv(batch))


def _copy_with_psycopg2(cursor: Any, destination: str, batches: Iterable[pa.RecordBatch]) -> None:
    for batch in batches:
        cursor.copy_expert(_format_copy_statement(destination), io.BytesIO(_serialize_csv(batch)))


def _format_copy_statement(destination: str) -> str:
    return f"COPY {destination} FROM STDIN (FORMAT csv, ENCODING 'UTF8')"


def _serialize_csv(batch: pa.RecordBatch) -> bytes:
    """Return `batch` as CSV. All text is quoted, which is how COPY tells "" from NULL."""
    sink = io.BytesIO()
    pyarrow.csv.write_csv(batch, sink, pyarrow.csv.WriteOptions(include_header=False))
    return sink.getvalue()


_BATCH_LOADERS = {
    "pysqlite": _insert_with_sqlite,
    "psycopg": _copy_with_psycopg,
    "psycopg2": _copy_with_psycopg2,
}
