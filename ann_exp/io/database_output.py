"""Describe the database table that receives predictions, connect to it, and validate it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from ann_exp.errors import InputError, format_install_hint, quote_names
from ann_exp.io.readers.sql_connection import describe_database_error, parse_database_url
from ann_exp.io.readers.sql_query import SqlQuery, list_postgresql_inputs, list_sqlite_inputs
from ann_exp.urls import redact_url

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection

type IfExists = Literal["fail", "append", "replace"]

MAX_POSTGRESQL_NAME_BYTES = 63  # PostgreSQL silently truncates a longer identifier.
_SQLITE_LOCK_TIMEOUT_SECONDS = 60
# These have transactional DDL, without which a killed job could leave the table dropped.
_DRIVERS_BY_BACKEND = {"sqlite": ("pysqlite",), "postgresql": ("psycopg", "psycopg2")}
_MLFLOW_TABLE_NAMES = {"alembic_version", "experiments", "runs", "registered_models"}
_REQUIRED_COLUMN_NAMES = ("prediction", "model_version")

# Dropping a partitioned table also drops its partitions.
_DROPPED_RELATIONS_SQL = """
SELECT pg_database.oid, pg_class.oid, relname FROM pg_database, pg_class
WHERE datname = current_database() AND (
    pg_class.oid = to_regclass(:name)
    OR pg_class.oid IN (SELECT relid FROM pg_partition_tree(to_regclass(:name)))
)
"""


@dataclass(frozen=True, repr=False)
class DatabaseOutput:
    """A table in the database at a SQLAlchemy URL. The `repr` omits the credentials."""

    url: str
    table_name: str
    if_exists: IfExists = "fail"

    def __post_init__(self) -> None:
        if self.if_exists not in get_args(IfExists.__value__):
            raise InputError(f"--if-exists is fail, append or replace, not {self.if_exists!r}.")
        check_identifiers([self.table_name], _parse_output_url(self.url).get_backend_name())

    def __repr__(self) -> str:
        return f"table {self.table_name!r} of {redact_url(self.url)}"


def _parse_output_url(url_text: str) -> URL:
    """Parse `url_text`, and raise `InputError` unless it names a supported database."""
    url = parse_database_url(url_text)
    drivers = _DRIVERS_BY_BACKEND.get(url.get_backend_name())
    _, _, driver = url.drivername.partition("+")
    if not drivers or (driver and driver not in drivers):
        raise InputError(
            f"--output {redact_url(url_text)} is not supported. Give a file on this machine, or a "
            "URL that starts with sqlite://, postgresql:// or postgresql+psycopg2://."
        )
    if url.get_backend_name() != "sqlite":
        return url
    if url.database in (None, "", ":memory:") or url.host or url.query:
        raise InputError("A SQLite --output is a file without options, as in sqlite:///scores.db.")
    path = Path(url.database).expanduser().absolute()
    if not path.parent.is_dir():
        raise InputError(f"There is no directory {path.parent} to write {path.name} in. Create it.")
    return url.set(database=str(path), query={"timeout": str(_SQLITE_LOCK_TIMEOUT_SECONDS)})


def quote_identifier(name: str) -> str:
    """Return `name` as a delimited SQL identifier, in which no character has a special meaning."""
    escaped_name = name.replace('"', '""')
    return f'"{escaped_name}"'


def check_identifiers(names: Sequence[str], backend: str) -> None:
    """Raise `InputError` unless the database `backend` stores each of `names` unchanged."""
    for name in names:
        if not isinstance(name, str) or not name.strip() or "\0" in name:
            raise InputError(f"{name!r} is not a valid name for a table or a column.")
        if backend == "postgresql" and len(name.encode()) > MAX_POSTGRESQL_NAME_BYTES:
            raise InputError(
                f"The name {quote_names([name])} has {len(name.encode()):,} bytes, and PostgreSQL "
                f"allows {MAX_POSTGRESQL_NAME_BYTES} for a table or a column. Shorten it."
            )


@contextmanager
def open_transaction(output: DatabaseOutput) -> Iterator[Connection]:
    """Yield a connection to `output`, and commit only if the block succeeds."""
    import sqlalchemy  # It is slow to import, and only databases need it.

    url = _parse_output_url(output.url)
    try:
        engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{redact_url(output.url)} needs a driver. {format_install_hint(error)}"
        ) from None
    try:
        with engine.begin() as connection:
            if url.get_backend_name() == "sqlite":  # Its driver would autocommit DROP and CREATE.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
    except (sqlalchemy.exc.SQLAlchemyError, engine.dialect.loaded_dbapi.Error) as error:
        # The cause may quote a cell, and a job's run stores only the first line of an error.
        cause = describe_database_error(error, url)
        raise InputError(f"Writing to {output} failed:\n{cause}") from None


def check_database_output(output: DatabaseOutput, source: object) -> None:
    """Raise `InputError` if `output` cannot take the predictions for `source`. Write nothing."""
    url = _parse_output_url(output.url)
    if url.get_backend_name() == "sqlite" and not Path(str(url.database)).exists():
        return
    with open_transaction(output) as connection:
        exists = check_output_table(connection, output, _REQUIRED_COLUMN_NAMES)
        is_replaced = exists and output.if_exists == "replace"
        if is_replaced and isinstance(source, SqlQuery) and _is_input(connection, output, source):
            raise InputError(
                f"The query reads {output}, and the input is never replaced. "
                "Choose another --table."
            )


def check_output_table(
    connection: Connection, output: DatabaseOutput, column_names: Sequence[str]
) -> bool:
    """Return whether the table `output` exists. Raise `InputError` if it may not be written.

    A table that is appended to must have all `column_names`.
    """
    import sqlalchemy

    inspector = sqlalchemy.inspect(connection)
    if _MLFLOW_TABLE_NAMES.issubset(inspector.get_table_names()):
        raise InputError(
            f"{redact_url(output.url)} holds an MLflow store, which predictions are never written "
            "to. Choose another --output."
        )
    if not inspector.has_table(output.table_name):
        return False
    if output.if_exists == "fail":
        raise InputError(
            f"The {output} exists. Add --if-exists append or --if-exists replace, or choose "
            "another --table."
        )
    if output.if_exists == "append":
        # Unlike PostgreSQL, SQLite ignores the case of quoted identifiers.
        normalize = str.lower if connection.dialect.name == "sqlite" else str
        keys = {normalize(column["name"]) for column in inspector.get_columns(output.table_name)}
        absent_names = [name for name in column_names if normalize(name) not in keys]
        if absent_names:
            raise InputError(
                f"The {output} has no column {quote_names(absent_names)}, so the predictions "
                "cannot be appended. Add the column, or choose another --table."
            )
    return True


def _is_input(connection: Connection, output: DatabaseOutput, query: SqlQuery) -> bool:
    """Return whether `query` reads the existing table `output`, directly or through a view."""
    import sqlalchemy

    query_url = parse_database_url(query.url)
    if query_url.get_backend_name() != connection.dialect.name:
        return False
    if connection.dialect.name == "sqlite":
        input_names = list_sqlite_inputs(query)
        input_path = Path(str(query_url.database)).expanduser()
        is_same_file = input_path.samefile(str(connection.engine.url.database))
        return is_same_file and output.table_name.lower() in map(str.lower, input_names)
    # Object ids identify a table whatever the URL's spelling, and also on a replica.
    parameters = {"name": quote_identifier(output.table_name)}
    dropped_relations = connection.execute(sqlalchemy.text(_DROPPED_RELATIONS_SQL), parameters)
    return not list_postgresql_inputs(query).isdisjoint(map(tuple, dropped_relations))
