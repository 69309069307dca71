"""Digest a table by column and by row, to recognize a copy of it and to restore its order.

The hashes are of parsed values, so the file format and the spelling of a number do not matter.
"""

from dataclasses import dataclass, replace

import numpy as np

from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.parsing.table import Table
from ann_exp.runtime.schema import parse_column
from ann_exp.schema_inference.feature_types import InferredSchema, is_unnamed_and_empty
from ann_exp.splitting.hashing import hash_numbers, hash_text_cells, salt_hashes


@dataclass(frozen=True, kw_only=True)
class TableDigest:
    """Hashes of every column and every row of a table. It holds none of their values."""

    columns: tuple[Column, ...]  # in the table's order, with the formats that they were parsed by
    column_hashes: np.ndarray  # They do not depend on the order of the rows.
    row_hashes: np.ndarray  # in the table's order


@dataclass(frozen=True, kw_only=True)
class TableDifference:
    """How a table differs from the one that a `TableDigest` describes."""

    source: str
    recorded_row_count: int
    row_count: int
    removed_row_count: int  # These two compare whole rows, and are 0 if a column is removed.
    added_row_count: int
    added_columns: list[str]
    removed_columns: list[str]
    changed_columns: list[str]  # It is empty if the row counts differ, which changes every column.


def compute_table_digest(table: Table, inferred: InferredSchema) -> TableDigest:
    """Digest all columns of `table`, each parsed with the format that `inferred` gives it."""
    target = inferred.schema.target
    target_kind = "category" if target.labels else "number"
    typed_columns = [
        *inferred.full_schema.features,
        *inferred.schema.features,
        Column(target.name, target_kind, target.missing, number_format=target.number_format),
        *filter(None, [inferred.schema.weight]),
    ]
    headers = table.find_columns(column.name for column in typed_columns)
    column_by_header = {headers.get(column.name): column for column in typed_columns}
    # An id or a constant has no type. Read as a number, `007` survives being saved as `7`.
    columns = tuple(
        replace(column_by_header.get(header, Column(header, "number")), name=header, levels=())
        for header in table.columns
    )
    return _hash_table(table, columns)


def find_table_difference(table: Table, recorded: TableDigest) -> TableDifference | None:
    """Return how `table` differs from `recorded`, or None if only its order or format does."""
    names = [column.name for column in recorded.columns]
    headers = table.find_columns(names)
    is_present = np.array([name in headers for name in names])
    common_columns = tuple(column for column in recorded.columns if column.name in headers)
    actual = _hash_table(table, common_columns)

    changed_columns = []
    if len(table) == len(recorded.row_hashes):
        is_changed = actual.column_hashes != recorded.column_hashes[is_present]
        changed_columns = [common_columns[index].name for index in np.flatnonzero(is_changed)]
    removed_row_count = 0
    added_row_count = 0
    if is_present.all():
        common_row_count = _count_common_hashes(recorded.row_hashes, actual.row_hashes)
        removed_row_count = len(recorded.row_hashes) - common_row_count
        added_row_count = len(table) - common_row_count
    added_columns = [
        header
        for header, cells in table.columns.items()
        if header not in headers.values() and not is_unnamed_and_empty(header, cells)
    ]
    if is_present.all() and not (added_columns or removed_row_count or added_row_count):
        return None
    return TableDifference(
        source=table.source,
        recorded_row_count=len(recorded.row_hashes),
        row_count=len(table),
        removed_row_count=removed_row_count,
        added_row_count=added_row_count,
        added_columns=added_columns,
        removed_columns=[name for name in names if name not in headers],
        changed_columns=changed_columns,
    )


def restore_table_order(table: Table, recorded: TableDigest) -> Table:
    """Return `table` with the row order, the column order and the column names of `recorded`.

    `find_table_difference` must have found no difference between them.
    """
    row_hashes = _hash_table(table, recorded.columns).row_hashes
    indices = np.empty(len(table), np.int64)
    indices[np.argsort(recorded.row_hashes, kind="stable")] = np.argsort(row_hashes, kind="stable")
    headers = table.find_columns(column.name for column in recorded.columns)
    raw_headers = dict(zip(table.columns, table.raw_headers, strict=False))
    renamed = replace(
        table,
        columns={name: table.columns[header] for name, header in headers.items()},
        raw_headers=tuple(raw_headers.get(name, name) for name in headers),
        storage_types={
            name: table.storage_types[header]
            for name, header in headers.items()
            if header in table.storage_types
        },
    )
    return renamed.take(indices)


def _hash_table(table: Table, columns: tuple[Column, ...]) -> TableDigest:
    """Return the digest of the `columns` of `table`, which has all of them."""
    headers = table.find_columns(column.name for column in columns)
    column_hashes = np.zeros(len(columns), np.uint64)
    row_hashes = np.zeros(len(table), np.uint64)
    for index, column in enumerate(columns):
        hashes = salt_hashes(column.name, _hash_cells(table, headers[column.name], column))
        column_hashes[index] = hashes.sum()
        row_hashes += hashes
    return TableDigest(columns=columns, column_hashes=column_hashes, row_hashes=row_hashes)


def _hash_cells(table: Table, header: str, column: Column) -> np.ndarray:
    """Hash the cells under `header`, parsed as `column`. An invalid cell is hashed as text."""
    cells = table.columns[header]
    if column.kind in ("category", "text"):
        return hash_text_cells(cells, column.missing)
    parsed = parse_column(column, table, header)
    hashes = hash_numbers(parsed.values, single_precision=False)
    if parsed.is_invalid.any():
        hashes[parsed.is_invalid] = hash_text_cells(cells.filter(parsed.is_invalid), ())
    return hashes


def _count_common_hashes(first: np.ndarray, second: np.ndarray) -> int:
    """Return the size of the intersection of the multisets `first` and `second`."""
    first_values, first_counts = np.unique(first, return_counts=True)
    second_values, second_counts = np.unique(second, return_counts=True)
    _, first_indices, second_indices = np.intersect1d(
        first_values, second_values, assume_unique=True, return_indices=True
    )
    return int(np.minimum(first_counts[first_indices], second_counts[second_indices]).sum())
