"""Buffer Arrow tables in a temporary file, and cast tables with different columns to one schema."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO

import pyarrow as pa


class TableSpool:
    """A sequence of Arrow tables in the binary `file`. Append all tables before reading any."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._sizes: list[int] = []
        self._first_types: dict[str, pa.DataType] = {}
        self._populated_schemas: set[pa.Schema] = set()

    def extend(self, tables: Iterable[pa.Table]) -> None:
        for table in tables:
            self._append(table)

    def _append(self, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        self._sizes.append(self._file.write(sink.getvalue()))
        populated_fields = []
        for field, cells in zip(table.schema, table.columns, strict=True):
            self._first_types.setdefault(field.name, field.type)
            if cells.null_count < len(cells):
                populated_fields.append(field)
        self._populated_schemas.add(pa.schema(populated_fields))

    @property
    def schema(self) -> pa.Schema:
        """The columns of all tables. A table in which a column is all null does not type it."""
        return pa.schema(
            (name, unify_column_type(name, self._populated_schemas) or first_type)
            for name, first_type in self._first_types.items()
        )

    def __iter__(self) -> Iterator[pa.Table]:
        schema = self.schema
        self._file.seek(0)
        for size in self._sizes:
            yield cast_to_schema(pa.ipc.open_stream(self._file.read(size)).read_all(), schema)


@contextmanager
def open_spool() -> Iterator[TableSpool]:
    """Yield an empty spool. Its file has no name, so even a killed process leaves none behind."""
    with tempfile.TemporaryFile() as file:
        yield TableSpool(file)


def unify_column_type(name: str, schemas: Iterable[pa.Schema]) -> pa.DataType | None:
    """Return the type of the column `name` in `schemas`, or None if none of them has it.

    A column whose type differs between them, such as an id that is only sometimes numeric, is text.
    """
    types = {schema.field(name).type for schema in schemas if name in schema.names}
    if len(types) > 1:
        return pa.string()
    return next(iter(types), None)


def unify_schemas(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """Return the columns of the widest of `schemas`, with the types of `unify_column_type`."""
    names = max((schema.names for schema in schemas), key=len)
    return pa.schema((name, unify_column_type(name, schemas)) for name in names)


def cast_to_schema(table: pa.Table | pa.RecordBatch, schema: pa.Schema) -> pa.Table:
    """Return the columns of `schema` from `table`. A column that `table` lacks is null."""
    columns = dict(zip(table.schema.names, table.columns, strict=True))
    nulls = pa.nulls(len(table))
    return pa.table(
        {field.name: columns.get(field.name, nulls).cast(field.type) for field in schema}
    )
