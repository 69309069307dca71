"""Select the rows of a table that have a usable target and a positive sample weight."""

import shlex
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ann_exp.errors import InputError, pluralize, quote_names
from ann_exp.runtime.parsing.cells import cast_to_text
from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.parsing.table import InvalidCells, Table, raise_for_invalid_cells
from ann_exp.runtime.schema import UNKNOWN_LABEL, Schema, Target, read_target, read_weight_column

# If more of the rows have labels that the model does not know, the table is for another task.
MAX_UNKNOWN_LABEL_FRACTION = 0.05


class LabelledTable(NamedTuple):
    """Raw rows, their parsed target, and notes on the rows that were excluded."""

    table: Table
    target: np.ndarray  # Regression values, or class indices.
    notes: list[str]


def select_labelled_rows(table: Table, target: Target) -> LabelledTable:
    """Return the rows of `table` whose `target` is neither missing nor an unknown class label.

    Raise `InputError` if there are none, or if too many labels are unknown.
    """
    values = read_target(target, table)
    (header,) = table.find_columns([target.name]).values()
    is_missing = np.isnan(values)
    is_unknown = (values == UNKNOWN_LABEL) & bool(target.labels)
    is_usable = ~is_missing & ~is_unknown
    if is_unknown.sum() > max(MAX_UNKNOWN_LABEL_FRACTION * len(values), 1) or not is_usable.any():
        problem = f"is none of {quote_names(target.labels)}"
        remedy = (
            f"Correct them, or if one means missing, add --missing {shlex.quote(header)}=VALUE."
        )
        raise_for_invalid_cells(table, [InvalidCells(header, is_unknown, problem, remedy)])
    if is_missing.all():
        raise InputError(f"{table.source} has no row with a value in the target column.")

    notes = list(table.notes)
    cells = table.columns[header]
    if is_missing.any():
        row_count = pluralize(int(is_missing.sum()), "row")
        note = f"{row_count} of {table.source} without a target: left out."
        if markers := _quote_distinct_cells(cells.filter(is_missing)):
            note += f" It was {markers}."
        notes.append(note)
    if is_unknown.any():
        row_count = pluralize(int(is_unknown.sum()), "row")
        labels = _quote_distinct_cells(cells.filter(is_unknown))
        notes.append(
            f"{row_count} of {table.source} with a label that the model never saw, and so cannot "
            f"predict ({labels}): left out of the scores."
        )
    if not is_usable.all():
        table = table.take(np.flatnonzero(is_usable))
        values = values[is_usable]
    if target.labels:
        values = values.astype(np.int64)
    return LabelledTable(table, values, notes)


def drop_zero_weight_rows(rows: LabelledTable, schema: Schema) -> LabelledTable:
    """Return `rows` without those whose sample weight, the column `schema.weight`, is 0."""
    return drop_rows_by_weight_column(rows, schema.weight)


def drop_rows_by_weight_column(rows: LabelledTable, weight_column: Column | None) -> LabelledTable:
    """Return `rows` without those that have 0 in `weight_column`, if there is one."""
    source = rows.table.source
    indices = np.flatnonzero(read_weight_column(weight_column, rows.table))
    if not len(indices):
        raise InputError(f"In {source}, every labelled row has a weight of 0.")
    dropped_count = len(rows.table) - len(indices)
    if not dropped_count:
        return rows
    note = f"{pluralize(dropped_count, 'row')} of {source} with a weight of 0: left out."
    return LabelledTable(rows.table.take(indices), rows.target[indices], [*rows.notes, note])


def _quote_distinct_cells(cells: pa.Array) -> str:
    return quote_names(sorted(set(cast_to_text(cells).to_pylist()) - {""}))
