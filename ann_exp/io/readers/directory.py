"""The `SourceReader` for a directory of partition files, as Spark, Hive and Dask write them.

Hive-style `name=value` directories become columns, as in `pyarrow.dataset.HivePartitioning`.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from ann_exp.errors import InputError, quote_names
from ann_exp.io.readers import file
from ann_exp.io.readers.read_options import ReadOptions
from ann_exp.runtime.parsing.cells import make_natural_sort_key
from ann_exp.runtime.parsing.table import Table

# In these formats a transaction log lists the current files, and other files hold deleted rows.
_TABLE_FORMATS_BY_MARKER = {
    "_delta_log": "Delta Lake",
    ".hoodie": "Hudi",
    "*.metadata.json": "Iceberg",
}
# `.` and `_` mark other programs' metadata, and `~$` marks Excel's lock files.
_HIDDEN_PREFIXES = (".", "_", "~$")
_HIVE_NULL_VALUE = "__HIVE_DEFAULT_PARTITION__"


def accepts_source(source: object) -> bool:
    return isinstance(source, Path) and source.is_dir()


def iterate_partitions(directory: Path, read_options: ReadOptions) -> Iterator[Iterator[Table]]:
    paths, notes = list_partitions(directory)
    for index, path in enumerate(paths):
        yield read_partition(directory, path, read_options, notes if index == 0 else [])


def compute_digest(directory: Path) -> str:
    paths, _ = list_partitions(directory)
    return hashlib.sha256("".join(map(file.compute_digest, paths)).encode()).hexdigest()


def read_partition(
    directory: Path, path: Path, read_options: ReadOptions, notes: list[str]
) -> Iterator[Table]:
    """Yield the chunks of the file `path` in `directory`, with its partition keys and `notes`."""
    partition_keys = _parse_partition_keys(path.relative_to(directory))
    for chunk in next(file.iterate_partitions(path, read_options)):
        stored_keys = chunk.find_columns(partition_keys)
        key_columns = {
            name: pa.repeat(value, len(chunk))
            for name, value in partition_keys.items()
            if name not in stored_keys
        }
        yield replace(chunk, columns=chunk.columns | key_columns, notes=(*notes, *chunk.notes))


def _parse_partition_keys(relative_path: Path) -> dict[str, str]:
    """Return `{"region": "north"}` for the `relative_path` `region=north/part-0.parquet`."""
    partition_keys = {}
    for component in relative_path.parent.parts:
        if "=" in component[1:]:
            name, value = unquote(component).split("=", 1)
            partition_keys[name] = "" if value == _HIVE_NULL_VALUE else value
    return partition_keys


def list_partitions(directory: Path) -> tuple[list[Path], list[str]]:
    """Return the table files under `directory` in natural order, and a note on skipped files."""
    _check_no_transaction_log(directory)
    visible_paths = [
        path
        for path in directory.rglob("*")
        if path.is_file() and not _is_hidden(path.relative_to(directory))
    ]
    table_paths = sorted(
        filter(_has_table_extension, visible_paths),
        key=lambda path: make_natural_sort_key(str(path)),
    )
    underscore_paths = [
        path for path in directory.rglob("_*") if path.is_file() and _has_table_extension(path)
    ]
    skipped_paths = sorted({*visible_paths, *underscore_paths} - set(table_paths))
    skipped_names = quote_names(path.relative_to(directory) for path in skipped_paths)

    if not table_paths:
        detail = f", only {skipped_names}" if skipped_paths else ""
        raise InputError(f"{directory} holds no tables{detail}.")
    notes = []
    if skipped_paths:
        notes.append(
            f"Not read, since they are not tables or start with _: {skipped_names} in {directory}."
        )
    return table_paths, notes


def _check_no_transaction_log(directory: Path) -> None:
    for marker, format_name in _TABLE_FORMATS_BY_MARKER.items():
        marker_path = next(directory.rglob(marker), None)
        if marker_path:
            raise InputError(
                f"{directory} is a {format_name} table (it has {marker_path.name}), whose files "
                "may still hold deleted rows. Export its current rows as Parquet or CSV."
            )


def _is_hidden(relative_path: Path) -> bool:
    return any(component.startswith(_HIDDEN_PREFIXES) for component in relative_path.parts)


def _has_table_extension(path: Path) -> bool:
    return path.name.lower().endswith(file.EXTENSIONS)
