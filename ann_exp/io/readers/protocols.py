"""The interfaces of the reader modules, as protocols that mypy checks each module against.

To add a source type, list its module in `ann_exp.io.reading.SOURCE_READERS`. To add a file format,
list its module in `ann_exp.io.readers.file.FORMAT_READERS`.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from ann_exp.io.readers.read_options import ReadOptions
from ann_exp.runtime.parsing.table import Table


class SourceReader[SourceType](Protocol):
    """A module that reads one type of source, such as a directory or a SQL query."""

    def accepts_source(self, source: object, /) -> bool:
        """Return whether this module reads `source`."""

    def iterate_partitions(
        self, source: SourceType, read_options: ReadOptions, /
    ) -> Iterator[Iterator[Table]]:
        """Yield a stream of one or more chunks for each partition of `source`."""

    def compute_digest(self, source: SourceType, /) -> str:
        """Return a SHA-256 digest, in hexadecimal, that identifies `source`."""


class FormatReader(Protocol):
    """A module that reads one file format, such as Parquet."""

    @property
    def EXTENSIONS(self) -> tuple[str, ...]:
        """The format's file extensions, in lower case and with the dot."""

    def read_chunks(self, path: Path, read_options: ReadOptions, /) -> Iterator[Table]:
        """Yield the rows of `path` in one or more chunks, each with row positions from 0."""
