"""Open a read-only SQLAlchemy connection, and report its errors without the password."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from ann_exp.errors import InputError, format_install_hint, redact_credentials
from ann_exp.urls import PASSWORD_VARIABLE, redact_url

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection

_READ_ONLY_TRANSACTION_BACKENDS = ("postgresql", "mysql", "mariadb", "oracle")


@contextmanager
def open_read_only_connection(url_text: str) -> Iterator[Connection]:
    """Yield a connection to the database at `url_text`. Database errors become `InputError`.

    Nothing is ever committed, and the backends that support it are also set to reject writes.
    """
    import sqlalchemy  # It is slow to import, and only queries need it.

    url = _resolve_url(url_text)
    try:
        with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect() as connection:
            _configure_connection(connection, url.get_backend_name())
            yield connection
    except ModuleNotFoundError as error:
        raise InputError(
            f"{redact_url(url_text)} needs a driver. {format_install_hint(error)}"
        ) from None
    except sqlalchemy.exc.SQLAlchemyError as error:
        cause = describe_database_error(error, url)
        message = f"The query on {redact_url(url_text)} failed: {cause}"
        if isinstance(error, sqlalchemy.exc.StatementError) and error.statement:
            message += "\nIt runs as one SELECT statement in a read-only transaction."
        raise InputError(message) from None


def describe_database_error(error: Exception, url: URL) -> str:
    """Return the first line of the driver's message for `error`, without the password of `url`."""
    cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
    return redact_credentials(cause, [url.password, *url.normalized_query.get("password", ())])


def _resolve_url(url_text: str) -> URL:
    """Parse `url_text`, and open a SQLite database in read-only mode."""
    url = parse_database_url(url_text)
    if url.get_backend_name() != "sqlite":
        return url
    path = Path(url.database or "").expanduser()
    if not path.is_file():
        raise InputError(f"There is no database file {path}.")
    return url.set(database=f"file:{quote(str(path))}", query={"mode": "ro", "uri": "true"})


def parse_database_url(url_text: str) -> URL:
    """Parse `url_text`, and add the password from the environment if it needs one."""
    import sqlalchemy

    try:
        url = sqlalchemy.make_url(url_text)
    except sqlalchemy.exc.ArgumentError, ValueError:
        url = None
    if url is None or "@" in (url.host or ""):
        raise InputError(
            "A database URL looks like postgresql://user@host/database, and this one does not. "
            f"In a password, write @ as %40, or put the password in {PASSWORD_VARIABLE}."
        )
    if url.get_backend_name() == "postgres":  # libpq accepts this scheme, but SQLAlchemy does not.
        url = url.set(drivername=url.drivername.replace("postgres", "postgresql", 1))
    if url.get_backend_name() != "sqlite" and not url.password and "password" not in url.query:
        return url.set(password=os.environ.get(PASSWORD_VARIABLE) or None)
    return url


def _configure_connection(connection: Connection, backend: str) -> None:
    if backend in _READ_ONLY_TRANSACTION_BACKENDS:
        connection.exec_driver_sql("SET TRANSACTION READ ONLY")
    driver_connection: Any = connection.connection.driver_connection
    if backend == "sqlite":  # `mode=ro` still lets ATTACH and VACUUM INTO create files.
        driver_connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    elif connection.dialect.driver == "psycopg":
        _load_unbounded_dates_as_text(driver_connection)


def _load_unbounded_dates_as_text(connection: Any) -> None:
    """Make psycopg's `connection` return `infinity`, and years outside 1 to 9999, as text."""
    from psycopg import DataError, pq
    from psycopg.adapt import Loader

    type_ids = [
        connection.adapters.types[name].oid for name in ("date", "timestamp", "timestamptz")
    ]
    default_loaders = {oid: connection.adapters.get_loader(oid, pq.Format.TEXT) for oid in type_ids}

    class DateOrTextLoader(Loader):
        def __init__(self, oid: int, context: Any = None) -> None:
            super().__init__(oid, context)
            self._default_loader = default_loaders[oid](oid, context)

        def load(self, data: Any) -> Any:
            try:
                return self._default_loader.load(data)
            except DataError:
                return bytes(data).decode()

    for oid in type_ids:
        connection.adapters.register_loader(oid, DateOrTextLoader)
