"""Capture the lineage of a search: where its tables are, and which code started it."""

import os
import shlex
import sys
import traceback
from pathlib import Path

from ann_exp.datatypes.lineage import CallerKind, DataSource, Lineage, SourceKind
from ann_exp.errors import redact_credentials
from ann_exp.io.readers.sql_query import SqlQuery
from ann_exp.io.reading import Source, compute_table_hash, get_source_name
from ann_exp.launcher_context import COMMAND_ARGUMENTS, LAUNCH_DIRECTORY_VARIABLE
from ann_exp.library_versions import get_library_versions
from ann_exp.runtime.parsing.table import Table
from ann_exp.tracking.git_revision import read_git_revision
from ann_exp.tracking.sqlite_store import make_database_uri, parse_database_path
from ann_exp.tracking.store import resolve_store_uri
from ann_exp.urls import is_url, redact_url

# JupyterLab and Visual Studio Code put the notebook's path in these variables of its namespace.
_NOTEBOOK_PATH_VARIABLES = ("__vsc_ipynb_file__", "__session__")


def describe_source(source: Source, table: Table) -> DataSource:
    """Return the location and the digest of `source`, whose rows are `table`."""
    kind: SourceKind = "memory"
    location = ""
    query = ""
    if isinstance(source, Path):
        kind = "path"
        location = str(source.resolve())
    elif isinstance(source, SqlQuery):
        kind = "query"
        database = parse_database_path(source.url)
        location = make_database_uri(database) if database else redact_url(source.url)
        query = redact_credentials(source.sql)
    return DataSource(
        kind=kind,
        name=get_source_name(source) or Path(location).name,
        location=location,
        query=query,
        digest=compute_table_hash(source, table),
        row_count=len(table),
        column_count=len(table.columns),
    )


def capture_lineage(data: DataSource, test_data: DataSource | None) -> Lineage:
    """Return the lineage of a search on `data` and `test_data` that this process is starting."""
    directory = Path(os.environ.get(LAUNCH_DIRECTORY_VARIABLE) or Path.cwd())
    caller, command = describe_caller()
    return Lineage(
        data=data,
        test_data=test_data,
        caller=caller,
        command=command,
        directory=str(directory),
        git=read_git_revision(directory, parse_database_path(resolve_store_uri())),
        libraries=get_library_versions(),
    )


def describe_caller() -> tuple[CallerKind, str]:
    """Return the redacted command line, or else the path of the calling notebook or script."""
    arguments = COMMAND_ARGUMENTS.get()
    if arguments is not None:
        return "command", shlex.join(["ann-exp", *map(_redact_argument, arguments)])
    for frame, _ in traceback.walk_stack(sys._getframe()):
        namespace = frame.f_globals
        if str(namespace.get("__name__")).partition(".")[0] == "ann_exp":
            continue
        if namespace.get("__file__") and Path(namespace["__file__"]).is_file():
            return "script", str(Path(namespace["__file__"]).resolve())
        if "ipykernel" in sys.modules:
            paths = filter(None, map(namespace.get, _NOTEBOOK_PATH_VARIABLES))
            return "notebook", str(next(paths, os.environ.get("JPY_SESSION_NAME", "")))
        break
    return "interpreter", ""


def _redact_argument(argument: str) -> str:
    """Remove the credentials from `argument`, which may have the form `--option=VALUE`."""
    if argument.startswith("--") and "=" in argument:
        option, _, value = argument.partition("=")
        return f"{option}={_redact_argument(value)}"
    return redact_url(argument) if is_url(argument) else redact_credentials(argument)
