"""Detect and drop a trailing "Total" row, which spreadsheet exports often have."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ann_exp.errors import InputError
from ann_exp.runtime.parsing.cells import cast_to_text, has_numeric_type, make_lookup_key
from ann_exp.runtime.parsing.numbers import NumberFormat, parse_numbers
from ann_exp.runtime.parsing.table import Table

_TOTAL_LABEL_PATTERN = re.compile(r"((grand )?totals?|totaal|totale|sum|summe|gesamt):?")
_SUM_RELATIVE_TOLERANCE = 1e-3  # A spreadsheet sums more digits than it exports.


def drop_total_row(last_chunk: Table, read_chunks: Callable[[], Iterator[Table]]) -> Table:
    """Return `last_chunk`, the final chunk of a source, without its last row if that is a total.

    A total row has a label such as "Total". It must also have the only empty cell of some column,
    or the sum of some column over `read_chunks()`. Raise `InputError` if it has only the label.
    """
    if not len(last_chunk) or last_chunk.positions[-1] == 0:
        return last_chunk
    label = _find_total_label(last_chunk)
    if label is None:
        return last_chunk
    if not (_has_unique_empty_cell(last_chunk) or _has_column_sum(last_chunk, read_chunks())):
        (location,) = last_chunk.describe_positions([int(last_chunk.positions[-1])])
        raise InputError(
            f"{last_chunk.source}, {location} is called {label!r}, but holds no column's sum. "
            "Remove it if it is a summary. If it is a data row, move it above another row."
        )
    notes = (*last_chunk.notes, f"The last row of {last_chunk.source} is a total: left out.")
    return replace(last_chunk.take(np.arange(len(last_chunk) - 1)), notes=notes)


def _find_total_label(chunk: Table) -> str | None:
    """Return a label such as "Total" that the last row of `chunk` has, and no other row."""
    for cells in chunk.columns.values():
        if has_numeric_type(cells):
            continue
        text = _get_last_text(cells)
        if _TOTAL_LABEL_PATTERN.fullmatch(make_lookup_key(text)) and _is_unique(text, cells):
            return text
    return None


def _has_unique_empty_cell(chunk: Table) -> bool:
    """Return whether the last row of `chunk` has the only empty cell of some column."""
    return any(
        _get_last_text(cells) == "" and _is_unique("", cells) for cells in chunk.columns.values()
    )


def _has_column_sum(last_chunk: Table, all_chunks: Iterator[Table]) -> bool:
    """Return whether a nonzero cell of the last row is the sum of the other cells in its column."""
    last_values = _parse_numeric_columns(last_chunk)[:, -1]
    column_sums = sum(np.nansum(_parse_numeric_columns(chunk), axis=1) for chunk in all_chunks)
    other_row_sums = column_sums - last_values
    is_close = abs(other_row_sums - last_values) <= _SUM_RELATIVE_TOLERANCE * abs(last_values)
    return bool(np.any(is_close & (last_values != 0)))


def _parse_numeric_columns(chunk: Table) -> np.ndarray:
    """Return `chunk` as an array of shape (columns, rows), with NaN for non-numeric cells."""
    number_format = NumberFormat(has_small_values=True)
    return np.array(
        [
            parse_numbers(cells, number_format, (), chunk.decimal).values
            for cells in chunk.columns.values()
        ]
    )


def _get_last_text(cells: pa.Array) -> str:
    return str(cast_to_text(cells[-1:])[0].as_py())


def _is_unique(text: str, cells: pa.Array) -> bool:
    return bool(pc.sum(pc.equal(cast_to_text(cells), text)).as_py() == 1)
