"""Write a file atomically: write a temporary file, fsync it, and rename it over the destination."""

import glob
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from ann_exp.errors import AnnExpError, InputError

_RANDOM_SUFFIX_LENGTH = 8


@contextmanager
def open_atomic_writer(path: Path) -> Iterator[IO[bytes]]:
    """Yield a binary file whose content replaces `path` only if the block succeeds.

    A symbolic link is followed, and an existing file keeps its mode and its owner. A pipe or a
    device cannot be replaced, so it receives the complete content at the end.
    """
    if path.exists() and not path.is_file():
        with tempfile.TemporaryFile() as file:
            yield file
            file.seek(0)
            with path.open("wb") as pipe:
                shutil.copyfileobj(file, pipe)
        return
    path = path.resolve()
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"{path} is read-only. Choose another --output.")
    _remove_stale_temporary_files(path)
    random_suffix = uuid.uuid4().hex[:_RANDOM_SUFFIX_LENGTH]
    temporary_path = path.with_name(f".{path.name}.{random_suffix}.partial")
    try:
        with temporary_path.open("xb") as file:
            _copy_permissions(path, temporary_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not temporary_path.exists():  # A concurrent writer removed it as stale.
            raise AnnExpError(f"Another command is writing {path}. Give each its own --output.")
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _remove_stale_temporary_files(path: Path) -> None:
    """Remove the temporary files that killed writers of `path` left behind."""
    suffix_pattern = "[0-9a-f]" * _RANDOM_SUFFIX_LENGTH
    for stale_path in path.parent.glob(f".{glob.escape(path.name)}.{suffix_pattern}.partial"):
        stale_path.unlink(missing_ok=True)


def _copy_permissions(source: Path, destination: Path) -> None:
    # `source` may not exist or may belong to another user, and Windows has no `os.chown`.
    with suppress(OSError, AttributeError):
        shutil.copymode(source, destination)
        os.chown(destination, source.stat().st_uid, source.stat().st_gid)
