"""The provenance of a search: its data, its command, its Git revision and its libraries.

No field holds a credential. The field names are the keys of `lineage.json` and of `--json`.
"""

from dataclasses import dataclass
from typing import Literal

type SourceKind = Literal["path", "query", "memory"]
type CallerKind = Literal["command", "script", "notebook", "interpreter"]


@dataclass(frozen=True, kw_only=True)
class DataSource:
    """Where one table was read from."""

    kind: SourceKind
    name: str  # a short name, such as that of the file
    location: str  # an absolute path, a redacted database URL, or "" for an in-memory table
    query: str  # the SELECT statement, or "" unless `kind` is "query"
    digest: str  # the SHA-256 of the file's bytes, or else of the cells
    row_count: int
    column_count: int


@dataclass(frozen=True, kw_only=True)
class GitRevision:
    """The state of the Git repository that contains the user's directory."""

    commit: str
    branch: str  # "" for a detached HEAD
    is_dirty: bool | None  # None if `git status` timed out
    remote: str  # the redacted URL of `origin`, or ""


@dataclass(frozen=True, kw_only=True)
class Lineage:
    """What a search was run on, and by which code."""

    data: DataSource
    test_data: DataSource | None
    caller: CallerKind
    command: str  # the redacted command line, the path of the script or notebook, or ""
    directory: str  # the user's working directory
    git: GitRevision | None  # None outside a repository, or without Git
    libraries: dict[str, str]  # the version of each library, and of "python"
