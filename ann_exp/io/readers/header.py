"""Detect the header row of a CSV file or a worksheet, and validate it against the rows below.

The validation is a heuristic like `csv.Sniffer.has_header`. It also detects a row of units.
"""

import re
from collections.abc import Sequence

import numpy as np

from ann_exp.errors import InputError, pluralize, quote_names
from ann_exp.io.readers.read_options import MAX_COLUMN_COUNT, ReadOptions
from ann_exp.runtime.parsing.cells import MISSING_MARKERS, make_lookup_key

MAX_SAMPLED_ROWS = 200
_MAX_TITLE_ROWS = 50
_MIN_ROWS_TO_VALIDATE = 3
_MIN_ROWS_PER_CATEGORY = 4
_NUMBER_PATTERN = re.compile(r"[(+\-−]?[$€£]?\d[\d.,' ]*(e[+-]?\d+)?[%)]?")

type TextRows = Sequence[Sequence[str]]


def count_expected_columns(row: Sequence[str], read_options: ReadOptions) -> int:
    """Count the `read_options.expected_columns` that `row` names."""
    expected_keys = set(map(make_lookup_key, read_options.expected_columns))
    return len(expected_keys.intersection(map(make_lookup_key, row[:MAX_COLUMN_COUNT])))


def find_header_row(rows: TextRows, read_options: ReadOptions) -> int:
    """Return the index of the header in `rows`. Titles, notes and empty rows may precede it.

    Prefer the row that names the most expected columns, and then the first row of full width.
    """
    widths = [sum(bool(cell.strip()) for cell in row) for row in rows]
    median_width = np.median([width for width in widths if width] or [0])

    def rank_row(index: int) -> tuple[int, bool]:
        return count_expected_columns(rows[index], read_options), widths[index] >= median_width - 1

    wide_row_indices = [
        index for index, width in enumerate(widths[:_MAX_TITLE_ROWS]) if width > median_width / 2
    ]
    return max(wide_row_indices, key=rank_row, default=0)


def check_header(
    header: Sequence[str], sample_rows: TextRows, read_options: ReadOptions, source: object
) -> None:
    """Raise `InputError` if `header` looks like data, or if a row of units follows it.

    `sample_rows` are the first non-empty rows below `header`.
    """
    sample_rows = [row for row in sample_rows if len(row) == len(header) and row != header]
    if len(sample_rows) < _MIN_ROWS_TO_VALIDATE:
        return
    first_row, *later_rows = sample_rows
    missing_keys = {*MISSING_MARKERS, *map(make_lookup_key, read_options.missing)}
    columns = [
        [key for key in map(make_lookup_key, cells) if key not in missing_keys]
        for cells in zip(*later_rows, strict=True)
    ]
    numeric_indices = {
        index
        for index, cells in enumerate(columns)
        if cells and all(map(_NUMBER_PATTERN.fullmatch, cells))
    }

    if _is_data_row(list(map(make_lookup_key, header)), columns, numeric_indices):
        raise InputError(
            f"{source} seems to have no header: its first row, {quote_names(header, 5)}, looks "
            "like the rows below it. Add a first line that names the columns."
        )
    numeric_headers = [header[index] for index in numeric_indices]
    if read_options.skips_malformed_rows and count_expected_columns(numeric_headers, read_options):
        return  # A first row with text in place of a number is rejected like any other row.
    if _is_units_row(list(map(make_lookup_key, first_row)), numeric_indices, missing_keys):
        raise InputError(
            f"{source}: the row under the header, {quote_names(first_row, 8)}, has no number where "
            "other rows have one, so it seems to hold units or descriptions. Remove that row."
        )


def describe_title_rows(rows_above: TextRows, source: object) -> tuple[str, ...]:
    """Return a note that counts the non-empty `rows_above` the header, if there are any."""
    title_count = sum(any(cell.strip() for cell in row) for row in rows_above)
    if not title_count:
        return ()
    return (f"{pluralize(title_count, 'row')} above the header of {source}: taken as titles.",)


def _is_data_row(row: list[str], columns: list[list[str]], numeric_indices: set[int]) -> bool:
    """Return whether each cell of `row` could be a value of its column in `columns`.

    Increasing numbers, such as years or 0, 1, 2, are valid column names.
    """
    if not all(_NUMBER_PATTERN.fullmatch(row[index]) for index in numeric_indices):
        return False
    categorical_indices = [
        index
        for index, cells in enumerate(columns)
        if index not in numeric_indices
        and cells
        and _MIN_ROWS_PER_CATEGORY * len(set(cells)) <= len(cells)
    ]
    if categorical_indices:
        return all(row[index] in columns[index] for index in categorical_indices)
    numbers = [float(re.sub(r"\D", "", row[index])) for index in sorted(numeric_indices)]
    return bool(np.any(np.diff(numbers) <= 0)) and len(numeric_indices) == len(row)


def _is_units_row(row: list[str], numeric_indices: set[int], missing_keys: set[str]) -> bool:
    """Return whether `row` has text but no number in the numeric columns, or has only dashes."""
    numeric_column_cells = {row[index] for index in numeric_indices}
    if not numeric_column_cells or any(map(_NUMBER_PATTERN.fullmatch, numeric_column_cells)):
        return False
    return bool(numeric_column_cells - missing_keys) or set(row) <= {"", "-"}
