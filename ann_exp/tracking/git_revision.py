"""Read the commit of the user's Git repository, and whether its working tree is dirty.

MLflow's own Git tags describe the directory of the running script, which here is ann-exp's.
"""

import glob
import subprocess
from contextlib import suppress
from pathlib import Path

from ann_exp.datatypes.lineage import GitRevision
from ann_exp.tracking.sqlite_store import get_artifact_directory
from ann_exp.urls import redact_url

GIT_TIMEOUT_SECONDS = 2
_DEFAULT_DATABASE = "mlflow.db"
_DEFAULT_ARTIFACT_DIRECTORIES = ("mlruns", "mlartifacts")  # of a server in the user's directory


def read_git_revision(directory: Path, database: Path | None) -> GitRevision | None:
    """Return the revision of the repository that contains `directory`, or None if there is none.

    `database` is the SQLite file of the store, whose files do not make the tree dirty.
    """
    output = _run_git(directory, "rev-parse", "--show-toplevel", "HEAD", "--abbrev-ref", "HEAD")
    if not output:
        return None
    root, commit, branch = output.rstrip("\n").rsplit("\n", 2)
    exclusions = _list_store_exclusions(Path(root), directory, database)
    status = _run_git(
        Path(root), "status", "--porcelain", "--untracked-files=normal", "--", ".", *exclusions
    )
    remote = _run_git(directory, "config", "--get", "remote.origin.url") or ""
    return GitRevision(
        commit=commit,
        branch="" if branch == "HEAD" else branch,
        is_dirty=None if status is None else bool(status),
        remote=redact_url(remote),
    )


def _list_store_exclusions(root: Path, directory: Path, database: Path | None) -> list[str]:
    """Return the pathspecs that exclude the store's files from the repository at `root`."""
    database = database or directory / _DEFAULT_DATABASE
    suffix_patterns = {
        database: ("", "-wal", "-shm", "-journal", ".new-*"),
        get_artifact_directory(database): ("", "/*"),
        **{directory / name: ("", "/*") for name in _DEFAULT_ARTIFACT_DIRECTORIES},
    }
    exclusions = []
    for path, suffixes in suffix_patterns.items():
        with suppress(ValueError):  # The path is outside the repository.
            relative_path = (path.parent.resolve() / path.name).relative_to(root.resolve())
            pattern = glob.escape(relative_path.as_posix())
            exclusions += [f":(exclude){pattern}{suffix}" for suffix in suffixes]
    return exclusions


def _run_git(directory: Path, *arguments: str) -> str | None:
    """Return the output of Git in `directory`, or None if it is absent, fails or times out."""
    # With these options, Git neither writes the index nor starts a file system monitor.
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments]
    try:
        return subprocess.run(
            command,
            cwd=directory,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=GIT_TIMEOUT_SECONDS,
            check=True,
        ).stdout
    except OSError, subprocess.SubprocessError:
        return None
