"""Separate the unreadable rows of a prediction job from the others, and write the rejects file.

A row is rejected if its reader cannot split it into cells (it is malformed), or if the model
cannot parse one of its cells (it is invalid).
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import batched, count, islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from ann_exp.errors import InputError, pluralize
from ann_exp.io.atomic_file import open_atomic_writer
from ann_exp.io.spool import TableSpool, open_spool
from ann_exp.io.writing import serialize_chunk, write_chunks_to_file
from ann_exp.runtime.parsing.cells import AmbiguityKind, cast_to_text, has_numeric_type
from ann_exp.runtime.parsing.table import (
    InvalidCells,
    InvalidCellsError,
    SourceRow,
    Table,
    raise_for_invalid_cells,
)
from ann_exp.runtime.predictive_model import ModelOutput, PredictiveModel, make_unique_names

MAX_REJECTED_PERCENT = 5
MAX_LISTED_REJECT_COUNT = 5
_MALFORMED_BATCH_SIZE = 16_384
# The input's columns follow these.
_REJECTS_SCHEMA = pa.schema(
    [
        ("partition", pa.string()),
        ("line", pa.int64()),
        ("cause", pa.string()),
        ("unparsed_row", pa.string()),
    ]
)
# The other ambiguities suggest that rows without an error are misread too, so they stop the job.
_ROW_LEVEL_AMBIGUITIES = (
    AmbiguityKind.CURRENCY_CONFLICT,
    AmbiguityKind.CENTURY,
    AmbiguityKind.MISSING_YEAR,
)


@dataclass(frozen=True)
class RejectCollector:
    """Where a job puts its rejected rows.

    Attributes:
        spool: The rejected rows, in input order.
        on_complete: It gets the scored and the rejected row count before the predictions are
            published, and prevents that by raising.
    """

    spool: TableSpool
    on_complete: Callable[[int, int], None] | None = None


def score_readable_rows(model: PredictiveModel, table: Table) -> tuple[ModelOutput, list[pa.Table]]:
    """Score the rows of `table` that `model` can parse, and also return the other rows.

    Those are in at most one table. Its `line` holds row positions, until `locate_rejects`.
    """
    causes = np.full(len(table), "", object)
    readable_indices = np.arange(len(table))
    readable_rows = table
    while True:  # An external model parses some columns one at a time, so it may raise repeatedly.
        try:
            model_output = model.score_table(readable_rows)
            break
        except InvalidCellsError as error:
            groups = error.groups
        raise_for_invalid_cells(
            readable_rows, [group for group in groups if not _is_row_level(group, table)]
        )
        for group in groups:
            causes[readable_indices[group.rows]] += f"; column {group.column!r} {group.problem}"
        readable_indices = np.flatnonzero(causes == "")
        readable_rows = table.take(readable_indices)

    if len(readable_rows) == len(table):
        return model_output, []
    invalid_indices = np.flatnonzero(causes != "")
    invalid_causes = [cause.removeprefix("; ") for cause in causes[invalid_indices]]
    return model_output, [_format_invalid_rows(table.take(invalid_indices), invalid_causes)]


def _is_row_level(group: InvalidCells, table: Table) -> bool:
    """Return whether the problem of `group` says nothing about the other rows of `table`."""
    if group.ambiguity is AmbiguityKind.DATE_ORDER_CONFLICT:
        return table.date_order is not None  # The user has stated the order of this input.
    return group.ambiguity is None or group.ambiguity in _ROW_LEVEL_AMBIGUITIES


def _format_invalid_rows(rows: Table, causes: Sequence[str]) -> pa.Table:
    """Return `rows` in the layout of the rejects file, with every cell as text."""
    columns = {
        "partition": pa.repeat(rows.source, len(rows)),
        "line": pa.array(rows.positions, pa.int64()),
        "cause": pa.array(causes, pa.string()),
        "unparsed_row": pa.nulls(len(rows), pa.string()),
    }
    names = make_unique_names(list(rows.columns), _REJECTS_SCHEMA.names)
    for name, cells in zip(names, rows.columns.values(), strict=True):
        columns[name] = cast_to_text(cells) if has_numeric_type(cells) else cells
    return pa.table(columns)


def _format_malformed_rows(rows: Sequence[SourceRow], source_name: str) -> pa.Table:
    columns = [
        [source_name] * len(rows),
        [row.line for row in rows],
        [row.problem for row in rows],
        [row.text for row in rows],
    ]
    return pa.table(columns, schema=_REJECTS_SCHEMA)


def locate_rejects(invalid_rows: Iterable[pa.Table], last_chunk: Table) -> Iterator[pa.Table]:
    """Yield `invalid_rows` with their line numbers, merged in order with the malformed rows.

    `last_chunk` is the final chunk of their partition. This scans a text file once more, and only
    as far as it has to. The first table is empty, and has all columns.
    """
    yield _format_invalid_rows(last_chunk.take(np.arange(0)), [])
    source_rows = last_chunk.scan_rows() if last_chunk.scan_rows else map(SourceRow, count(1))
    remaining_malformed_count = last_chunk.malformed_row_count
    next_position = 0
    for table in invalid_rows:
        lines = []
        malformed_rows: list[SourceRow] = []
        for position in table["line"].to_pylist():
            for row in source_rows:
                if row.problem:
                    malformed_rows.append(row)
                    continue
                next_position += 1
                if next_position > position:
                    lines.append(row.line)
                    break
        _check_scan(len(lines) == len(table), last_chunk)
        remaining_malformed_count -= len(malformed_rows)
        tables = [
            table.set_column(_REJECTS_SCHEMA.get_field_index("line"), "line", [lines]),
            _format_malformed_rows(malformed_rows, last_chunk.source),
        ]
        yield pa.concat_tables(tables, promote_options="default").sort_by("line")
    if remaining_malformed_count:
        remaining_rows = (row for row in source_rows if row.problem)
        for rows in batched(remaining_rows, _MALFORMED_BATCH_SIZE, strict=False):
            remaining_malformed_count -= len(rows)
            yield _format_malformed_rows(rows, last_chunk.source)
    _check_scan(remaining_malformed_count == 0, last_chunk)


def _check_scan(is_consistent: bool, chunk: Table) -> None:
    if not is_consistent:
        raise InputError(
            f"{chunk.source} had other rows when it was read again to locate the rejected ones. "
            "Check its quotes, and that no program is writing it."
        )


@contextmanager
def open_rejects_file(
    path: Path, *, is_partitioned: bool, on_count: Callable[[int], None]
) -> Iterator[RejectCollector]:
    """Yield a collector whose rows replace the file `path`, only if the block succeeds.

    `on_count` gets the rejected row count, even if it exceeds the limit. The file has the column
    `partition` only if `is_partitioned` is true.
    """
    with open_atomic_writer(path) as file, open_spool() as spool:

        def write_rejects(scored_count: int, rejected_count: int) -> None:
            on_count(rejected_count)
            tables = iter(spool)
            if not is_partitioned:
                tables = (table.drop_columns("partition") for table in tables)
            row_count = scored_count + rejected_count
            if 100 * rejected_count > MAX_REJECTED_PERCENT * row_count:
                raise _build_limit_error(tables, rejected_count, row_count)
            chunks = (
                serialize_chunk(path, table, index == 0) for index, table in enumerate(tables)
            )
            write_chunks_to_file(file, path, chunks)
            file.flush()

        spool.extend([_REJECTS_SCHEMA.empty_table()])  # Even an empty file has a header.
        yield RejectCollector(spool, write_rejects)


def _build_limit_error(
    rejects: Iterable[pa.Table], rejected_count: int, row_count: int
) -> InputError:
    """Describe the first `rejects`. A cause never quotes a cell."""
    lines = [
        f"{rejected_count:,} of {pluralize(row_count, 'row')} cannot be read, which is over the "
        f"limit of {MAX_REJECTED_PERCENT}% for --rejects. Nothing was written."
    ]
    rows = (row for table in rejects for row in table[:MAX_LISTED_REJECT_COUNT].to_pylist())
    for row in islice(rows, MAX_LISTED_REJECT_COUNT):
        partition = f"{row['partition']}, " if "partition" in row else ""
        lines.append(f"  {partition}line {row['line']}: {row['cause']}")
    if rejected_count > MAX_LISTED_REJECT_COUNT:
        lines.append(f"  and {rejected_count - MAX_LISTED_REJECT_COUNT:,} more")
    return InputError("\n".join(lines))
