"""The `SourceReader` for one file. It dispatches to a `FormatReader` by the file extension."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from ann_exp.errors import InputError, suggest_name
from ann_exp.io.readers import delimited, json_lines, parquet, workbook
from ann_exp.io.readers.chunks import finalize_chunks
from ann_exp.io.readers.protocols import FormatReader
from ann_exp.io.readers.read_options import (
    SUPPORTED_FORMATS_MESSAGE,
    ReadOptions,
    check_compression_ratio,
)
from ann_exp.io.readers.text_file import COMPRESSION_EXTENSIONS
from ann_exp.runtime.parsing.table import Table

FORMAT_READERS: tuple[FormatReader, ...] = (delimited, parquet, workbook, json_lines)

# The extensions that mark a file in a directory as a partition.
EXTENSIONS = tuple(
    extension + compression_extension
    for reader in FORMAT_READERS
    for extension in reader.EXTENSIONS
    for compression_extension in ("", *COMPRESSION_EXTENSIONS)
)

_DATABASE_EXTENSIONS = (".sqlite", ".sqlite3", ".db", ".duckdb", ".mdb", ".accdb")
_UNSUPPORTED_FORMATS = {
    "ARFF": (".arff",),
    "Arrow": (".feather", ".arrow"),
    "a pickle": (".pkl", ".pickle"),
    "a statistics package's own format": (".sav", ".dta", ".sas7bdat", ".rds", ".rdata"),
    "an archive": (".tar", ".tgz", ".7z", ".rar"),
    "a document": (".pdf", ".docx", ".html", ".xml", ".numbers"),
}
_STRING_OFFSET_BYTES = 4


def accepts_source(source: object) -> bool:
    return isinstance(source, Path)


def iterate_partitions(path: Path, read_options: ReadOptions) -> Iterator[Iterator[Table]]:
    yield finalize_chunks(lambda: _read_chunks(path, read_options), read_options)


def compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_readable(path: Path) -> None:
    """Raise `InputError` unless `path` is a regular file or a directory."""
    if not path.exists():
        sibling_names = [sibling.name for sibling in path.parent.glob("*")]
        raise InputError(f"There is no file {path}{suggest_name(path.name, sibling_names)}.")
    if not (path.is_file() or path.is_dir()):
        raise InputError(
            f"{path} is a pipe or a device, and a table is read more than once. Save it to a file."
        )


def _read_chunks(path: Path, read_options: ReadOptions) -> Iterator[Table]:
    """Yield the chunks of `path`, and stop on a decompression bomb."""
    check_readable(path)
    reader = _find_format_reader(path)
    file_size = path.stat().st_size
    uncompressed_size = 0
    for chunk in reader.read_chunks(path, read_options):
        uncompressed_size += _count_text_bytes(chunk)
        check_compression_ratio(uncompressed_size, file_size, path)
        yield chunk


def _find_format_reader(path: Path) -> FormatReader:
    """Return the reader for the extension of `path`. An unknown extension is read as CSV."""
    is_compressed = path.suffix.lower() in COMPRESSION_EXTENSIONS
    extension = Path(path.stem if is_compressed else path.name).suffix.lower()
    if extension in _DATABASE_EXTENSIONS:
        raise InputError(
            f"{path} is a SQLite or other database, which is not read as a table. To read it, give "
            f'sqlite:///{path} and --query "SELECT ...".'
        )
    for format_name, extensions in _UNSUPPORTED_FORMATS.items():
        if extension in extensions:
            raise InputError(
                f"{path} is {format_name}, which is not read as a table. "
                f"{SUPPORTED_FORMATS_MESSAGE}."
            )
    if extension == ".json":  # It is not in EXTENSIONS: among partitions it is usually metadata.
        return json_lines
    for reader in FORMAT_READERS:
        if extension in reader.EXTENSIONS:
            return reader
    return delimited


def _count_text_bytes(chunk: Table) -> int:
    return sum(
        cells.nbytes - _STRING_OFFSET_BYTES * len(cells)
        for cells in chunk.columns.values()
        if pa.types.is_string(cells.type)
    )
