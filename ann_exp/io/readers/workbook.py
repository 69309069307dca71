"""The `FormatReader` for Excel and OpenDocument workbooks, which uses calamine.

It reads one sheet, whole: the first visible sheet whose header has the most expected columns.
"""

import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from ann_exp.errors import InputError, quote_names
from ann_exp.io.readers.header import (
    MAX_SAMPLED_ROWS,
    TextRows,
    check_header,
    count_expected_columns,
    describe_title_rows,
    find_header_row,
)
from ann_exp.io.readers.read_options import ReadOptions, check_column_count
from ann_exp.io.readers.xlsx_limits import check_sheet_size
from ann_exp.runtime.parsing.table import SourceRow, Table, make_table_from_arrays

EXTENSIONS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_AMBIGUOUS_NUMBER_PATTERN = re.compile(r"-?\d{1,3}\.\d{3}")

type _NumberedRow = tuple[int, list[Any]]  # These are the row number, from 1, and the cell values.


@dataclass(frozen=True)
class _Sheet:
    """A non-empty sheet whose first rows have been sampled to detect its header."""

    name: str
    sample_rows: list[_NumberedRow]
    sample_texts: TextRows
    remaining_rows: Iterator[_NumberedRow]
    header_index: int
    expected_column_count: int


def read_chunks(path: Path, read_options: ReadOptions) -> Iterator[Table]:
    """Yield the selected sheet of `path` as a single chunk."""
    try:
        workbook = CalamineWorkbook.from_path(path)
        sheet, tied_sheet_names = _select_sheet(path, workbook, read_options)
        table = _convert_sheet(sheet, str(path), read_options)
    except (CalamineError, OSError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise InputError(
            f"{path} cannot be read as a workbook ({error}). Check its extension."
        ) from error
    if len(workbook.sheet_names) > 1:
        note = f"The sheet {sheet.name!r} of {path} is read."
        if tied_sheet_names:
            tied_names = quote_names(tied_sheet_names)
            note += f" These have the same columns, and are not read: {tied_names}."
        table = replace(table, notes=(note, *table.notes))
    yield table


def _select_sheet(
    path: Path, workbook: CalamineWorkbook, read_options: ReadOptions
) -> tuple[_Sheet, list[str]]:
    """Return the first sheet with the most expected columns, and the names of sheets that tie."""
    sheets = []
    size_errors = []
    for metadata in workbook.sheets_metadata:
        if metadata.visible != SheetVisibleEnum.Visible:
            continue
        try:
            check_sheet_size(path, metadata.name)
        except InputError as error:
            size_errors.append(error)
            continue
        if sheet := _sample_sheet(workbook, metadata.name, read_options):
            sheets.append(sheet)

    max_count = max((sheet.expected_column_count for sheet in sheets), default=0)
    if size_errors and max_count == 0:
        raise size_errors[0]
    if not sheets:
        raise InputError(f"{path} is empty. It needs a visible sheet with a header, and rows.")
    if max_count == 0:
        return sheets[0], []
    selected, *tied = (sheet for sheet in sheets if sheet.expected_column_count == max_count)
    return selected, [sheet.name for sheet in tied]


def _sample_sheet(
    workbook: CalamineWorkbook, name: str, read_options: ReadOptions
) -> _Sheet | None:
    """Detect the header of the sheet `name`. Return None if the sheet is empty."""
    worksheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    if not worksheet.start:
        return None
    all_rows: Iterator[_NumberedRow] = enumerate(worksheet.iter_rows(preserve_errors=True), 1)
    non_empty_rows = (
        (row_number, row)
        for row_number, row in all_rows
        if any(value != "" and str(value).strip() for value in row)
    )
    sample_rows = list(islice(non_empty_rows, MAX_SAMPLED_ROWS))
    if not sample_rows:
        return None
    sample_texts = [list(map(_format_cell, row)) for _, row in sample_rows]
    header_index = find_header_row(sample_texts, read_options)
    return _Sheet(
        name=name,
        sample_rows=sample_rows,
        sample_texts=sample_texts,
        remaining_rows=non_empty_rows,
        header_index=header_index,
        expected_column_count=count_expected_columns(sample_texts[header_index], read_options),
    )


def _convert_sheet(sheet: _Sheet, source_name: str, read_options: ReadOptions) -> Table:
    header = sheet.sample_texts[sheet.header_index]
    data_start = sheet.header_index + 1
    check_column_count(len(header), source_name)
    check_header(header, sheet.sample_texts[data_start:], read_options, source_name)

    data_rows = list(chain(sheet.sample_rows[data_start:], sheet.remaining_rows))
    _, header_values = sheet.sample_rows[sheet.header_index]
    for row_number, row in data_rows:
        if row == header_values:
            raise InputError(
                f"{source_name}, row {row_number}: the header is repeated. Remove that row."
            )
    arrays = (_convert_column([row[index] for _, row in data_rows]) for index in range(len(header)))
    row_numbers = [row_number for row_number, _ in data_rows]
    return replace(
        make_table_from_arrays(header, arrays, source_name),
        describe_positions=partial(_describe_positions, row_numbers),
        scan_rows=partial(map, SourceRow, row_numbers),
        notes=describe_title_rows(sheet.sample_texts[: sheet.header_index], source_name),
    )


def _describe_positions(row_numbers: list[int], positions: Sequence[int]) -> list[str]:
    return [f"row {row_numbers[position]}" for position in positions]


def _convert_column(values: list[Any]) -> pa.Array:
    """Return `values` as float64 if each is a number or empty, and otherwise as text."""
    if all(type(value) in (int, float) or value == "" for value in values):
        return pa.array([None if value == "" else value for value in values], pa.float64())
    return pa.array(map(_format_cell_unambiguously, values), pa.string())


def _format_cell(value: object) -> str:
    if isinstance(value, CellError):
        return value.value
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return str(value)


def _format_cell_unambiguously(value: object) -> str:
    """Format the number 1.225 as "1.2250", so that its point cannot be a thousands separator."""
    text = _format_cell(value)
    if isinstance(value, float) and _AMBIGUOUS_NUMBER_PATTERN.fullmatch(text):
        return f"{text}0"
    return text
