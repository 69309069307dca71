"""The `SourceReader` for a SQL query. It streams the result of one read-only statement."""

import hashlib
import sqlite3
import string
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ann_exp.errors import InputError
from ann_exp.io.readers.chunks import finalize_chunks
from ann_exp.io.readers.read_options import ReadOptions, check_column_count, compute_chunk_size
from ann_exp.io.readers.sql_connection import open_read_only_connection
from ann_exp.runtime.parsing.table import Table, convert_to_arrow, make_table_from_arrays
from ann_exp.urls import redact_url

_MAX_FETCH_ROWS = 16_384  # As Python objects, rows take ten times the memory of Arrow arrays.
_SINGLE_SELECT_MESSAGE = "--query must be one SELECT statement, since ann-exp only reads."

# PostgreSQL's own parser refuses to open several statements as a cursor. No row is fetched.
_OPEN_CURSOR_SQL = """
DO $$ DECLARE probe refcursor;
BEGIN OPEN probe FOR EXECUTE current_setting('ann_exp.query'); CLOSE probe; END $$
"""
_LOCKED_RELATIONS_SQL = """
SELECT database, relation, relname FROM pg_locks JOIN pg_class ON pg_class.oid = relation
WHERE pid = pg_backend_pid()
"""


@dataclass(frozen=True, repr=False)
class SqlQuery:
    """A SQLAlchemy URL and a SELECT statement. The `repr` omits the credentials."""

    url: str
    sql: str

    @property
    def statement(self) -> str:
        return self.sql.strip(";\ufeff" + string.whitespace)

    def __repr__(self) -> str:
        return f"the query on {redact_url(self.url)}"


def accepts_source(source: object) -> bool:
    return isinstance(source, SqlQuery)


def iterate_partitions(query: SqlQuery, read_options: ReadOptions) -> Iterator[Iterator[Table]]:
    yield finalize_chunks(lambda: _read_chunks(query), read_options)


def compute_digest(query: SqlQuery) -> str:
    """Hash the redacted URL and the SQL of `query`. Hashing its rows would run it twice."""
    return hashlib.sha256(f"{query} {query.sql}".encode()).hexdigest()


def list_sqlite_inputs(query: SqlQuery) -> set[str]:
    """Return the names of the tables that `query` reads in SQLite, without running it."""
    table_names = set()

    def record_access(action: int, name: str, *_details: str | None) -> int:
        if action == sqlite3.SQLITE_READ:
            table_names.add(name)
        return sqlite3.SQLITE_OK

    with open_read_only_connection(query.url) as connection:
        driver_connection: Any = connection.connection.driver_connection
        driver_connection.set_authorizer(record_access)
        connection.exec_driver_sql(f"EXPLAIN {query.statement}").close()
    return table_names


def list_postgresql_inputs(query: SqlQuery) -> set[tuple[Any, ...]]:
    """Return the database id, id and name of each relation that planning `query` locks."""
    with open_read_only_connection(query.url) as connection:
        _open_probe_cursor(connection, query.statement)
        return set(map(tuple, connection.exec_driver_sql(_LOCKED_RELATIONS_SQL)))


def _read_chunks(query: SqlQuery) -> Iterator[Table]:
    with open_read_only_connection(query.url) as connection:
        sql = query.statement
        _check_single_statement(connection, sql)
        result = connection.execution_options(yield_per=_MAX_FETCH_ROWS).exec_driver_sql(
            sql, execution_options={"no_parameters": True}
        )
        if not result.returns_rows:
            raise InputError(_SINGLE_SELECT_MESSAGE)
        names = list(result.keys())
        check_column_count(len(names), query)
        fetch_size = min(compute_chunk_size(len(names)), _MAX_FETCH_ROWS)
        while True:
            rows = result.fetchmany(fetch_size)
            columns = zip(*map(tuple, rows), strict=True) if rows else [()] * len(names)
            yield make_table_from_arrays(names, map(convert_to_arrow, columns), str(query))
            if not rows:
                return


def _check_single_statement(connection: Any, sql: str) -> None:
    """Refuse `sql` if it has a second statement, which could end the read-only transaction."""
    dialect = connection.dialect
    if dialect.name == "sqlite" or dialect.driver == "psycopg":
        return  # These drivers prepare the statement, which fails if there are several.
    if dialect.name != "postgresql":
        _check_select_tokens(sql)
    elif ";" in sql:
        _open_probe_cursor(connection, sql)


def _open_probe_cursor(connection: Any, sql: str) -> None:
    """Make PostgreSQL parse and plan `sql` as one query, without fetching a row."""
    from sqlalchemy import func, select

    connection.execute(select(func.set_config("ann_exp.query", sql, True)))
    connection.exec_driver_sql(_OPEN_CURSOR_SQL)


def _check_select_tokens(sql: str) -> None:
    """Require that `sql` starts as a query, and that only comments follow a semicolon.

    This is for the databases that have no read-only transaction, or that commit DDL implicitly.
    """
    from sqlparse import lexer, tokens

    sql_tokens = [
        text.upper()
        for token_type, text in lexer.tokenize(sql)
        if token_type not in tokens.Whitespace and token_type not in tokens.Comment and text != "("
    ]
    while sql_tokens[-1:] == [";"]:
        sql_tokens.pop()
    if not sql_tokens or sql_tokens[0] not in ("SELECT", "WITH") or ";" in sql_tokens:
        raise InputError(_SINGLE_SELECT_MESSAGE)
