"""Manage MLflow's local SQLite backend: atomic creation, write-ahead logging and relocation."""

import os
import shutil
import sqlite3
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import unquote

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.store.db.utils import _initialize_tables, create_sqlalchemy_engine
from sqlalchemy import URL, event

_ARTIFACT_DIRECTORY = "mlruns/ann-exp"  # relative to the database's directory
# The tables and columns in which MLflow stores absolute artifact URIs.
_ARTIFACT_URI_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
)


def parse_database_path(uri: str) -> Path | None:
    """Return the absolute path in the SQLite `uri`, or None if it has another scheme."""
    if not uri.startswith("sqlite:///"):
        return None
    path = unquote(uri.removeprefix("sqlite:///").partition("?")[0])
    return Path(path).expanduser().absolute()


def make_database_uri(database: Path) -> str:
    """Return the URI of `database`, with `%`, `?` and `#` escaped."""
    return URL.create("sqlite", database=database.as_posix()).render_as_string()


def get_artifact_directory(database: Path) -> Path:
    return database.parent / _ARTIFACT_DIRECTORY


def get_lock_directory(database: Path) -> Path:
    return get_artifact_directory(database) / ".locks"


def is_database_present(database: Path) -> bool:
    return database.exists() and database.stat().st_size > 0


def is_database_writable(database: Path) -> bool:
    return all(os.access(path, os.W_OK) for path in (database, database.parent) if path.exists())


def create_database(database: Path) -> None:
    """Create `database` with MLflow's schema, unless another process has just done so.

    MLflow's schema migrations are not atomic, so a temporary file is written and then renamed.
    """
    lock_directory = get_lock_directory(database)
    lock_directory.mkdir(parents=True, exist_ok=True)
    with FileLock(lock_directory / "create.lock"):
        if is_database_present(database):
            return
        # A killed process or a deleted database may have left these files.
        for suffix_pattern in (".new-*", "-wal", "-shm"):
            for stale_file in database.parent.glob(database.name + suffix_pattern):
                stale_file.unlink()
        temporary_path = database.with_name(f"{database.name}.new-{uuid.uuid4().hex[:8]}")
        # In an in-memory database, the hundreds of migration steps do not each wait for fsync.
        engine = create_sqlalchemy_engine("sqlite://")
        _initialize_tables(engine)
        with closing(sqlite3.connect(temporary_path)) as connection:
            engine.raw_connection().driver_connection.backup(connection)
            # With a write-ahead log, readers and the writer do not block each other.
            connection.execute("PRAGMA journal_mode = WAL")
        engine.dispose()
        temporary_path.replace(database)


@contextmanager
def open_temporary_copy(database: Path) -> Iterator[Path]:
    """Yield a writable copy of `database`. SQLite creates files beside it even to read it."""
    with tempfile.TemporaryDirectory(prefix="ann-exp-") as directory:
        for file in (database, database.with_name(f"{database.name}-wal")):
            if file.exists():
                shutil.copyfile(file, Path(directory, file.name))
        yield Path(directory, database.name)


def relocate_artifact_paths(database: Path, artifact_directory: Path) -> None:
    """Point the artifact URIs in `database` at `artifact_directory`.

    MLflow stores absolute URIs, which break when a project directory is moved or copied.
    """
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        query = "SELECT artifact_location FROM experiments WHERE instr(artifact_location, ?)"
        for (old_uri,) in connection.execute(query, (f"/{_ARTIFACT_DIRECTORY}/",)).fetchall():
            experiment_directory = artifact_directory / old_uri.rpartition("/")[2]
            new_uri = experiment_directory.as_uri()
            if old_uri == new_uri or not experiment_directory.is_dir():
                continue
            for table, column in _ARTIFACT_URI_COLUMNS:
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column}, 1, length(:old)) = :old",
                    {"old": old_uri, "new": new_uri},
                )


@contextmanager
def configure_connections(client: MlflowClient) -> Iterator[None]:
    """Make the SQLite connections of `client` commit without fsync, and close them on exit."""
    engines = {client._tracking_client.store.engine, client._get_registry_client().store.engine}
    for engine in engines:
        engine.dispose()
        event.listen(engine, "connect", _set_synchronous_normal)
    try:
        yield
    finally:
        for engine in engines:
            engine.dispose()  # The last connection to close checkpoints the write-ahead log.


def _set_synchronous_normal(connection: sqlite3.Connection, _connection_record: object) -> None:
    """Sync `connection` only at checkpoints. In WAL mode, a crash still cannot corrupt it."""
    if connection.execute("PRAGMA journal_mode").fetchone()[0] == "wal":
        connection.execute("PRAGMA synchronous = NORMAL")


def hard_delete_run(client: MlflowClient, run_id: str) -> None:
    """Remove the rows of the deleted run `run_id`. `mlflow gc` would also purge experiments."""
    client._tracking_client.store._hard_delete_run(run_id)
