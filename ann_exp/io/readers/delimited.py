"""The `FormatReader` for CSV and TSV. Every cell is read as text.

pyarrow's streaming parser reads the rows. It reports no line numbers, so on an error Python's `csv`
module parses the file again to locate the malformed row.
"""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ann_exp.errors import InputError, pluralize, quote_names
from ann_exp.io.readers.delimited_layout import DelimitedLayout, detect_layout
from ann_exp.io.readers.read_options import ReadOptions
from ann_exp.io.readers.text_file import DECOMPRESSION_ERRORS, iterate_lines, open_bytes
from ann_exp.runtime.parsing.table import (
    SourceRow,
    Table,
    make_table_from_arrays,
    normalize_headers,
)

EXTENSIONS = (".csv", ".tsv", ".txt")
MAX_CSV_CELL_LENGTH = 131_072  # This is the default of `csv.field_size_limit`.
# Short rows that are more frequent than this indicate a corrupt file, and are an error.
_MIN_ROWS_PER_SHORT_ROW = 1_000
_MAX_REPORTED_LINES = 10
_BLOCK_BYTES = 4 << 20
_PADDING_CHARACTERS = " \t\xa0\ufeff"


@dataclass
class _SkippedRows:
    """What the parser has skipped so far, apart from empty rows."""

    short_count: int = 0
    malformed_count: int = 0
    has_line_break: bool = False  # in a malformed row


def read_chunks(path: Path, read_options: ReadOptions) -> Iterator[Table]:
    """Yield the non-empty rows of `path`, in chunks of a few megabytes."""
    layout = detect_layout(path, read_options)
    column_names = normalize_headers(layout.header, str(path))
    is_validated = False
    row_count = 0
    skipped_rows = _SkippedRows()
    for columns in _read_batches(layout, column_names, skipped_rows):
        # An unclosed quote absorbs the lines after it, and pyarrow accepts that.
        if not is_validated and any(map(_may_have_unclosed_quote, columns)):
            _validate_rows(layout)
            is_validated = True
        columns = _drop_empty_rows(columns)
        _check_no_repeated_header(layout, columns, row_count)
        row_count += len(columns[0])
        chunk = replace(
            make_table_from_arrays(layout.header, columns, str(path)),
            describe_positions=partial(_describe_positions, layout),
            scan_rows=partial(_scan_rows, layout),
            has_non_comma_delimiter=layout.delimiter != ",",
            notes=layout.notes,
        )
        yield chunk
    if skipped_rows.malformed_count:
        if skipped_rows.has_line_break and not is_validated:
            _validate_rows(layout)
        yield replace(chunk.take(np.arange(0)), malformed_row_count=skipped_rows.malformed_count)
    if skipped_rows.short_count:
        is_tolerated = skipped_rows.short_count * _MIN_ROWS_PER_SHORT_ROW <= row_count
        _validate_rows(replace(layout, skips_short_rows=is_tolerated))
        empty_chunk = chunk.take(np.arange(0))
        yield replace(empty_chunk, notes=(*layout.notes, _describe_short_rows(layout)))


def _read_batches(
    layout: DelimitedLayout, column_names: list[str], skipped_rows: _SkippedRows
) -> Iterator[list[pa.Array]]:
    """Yield the columns of each block of the file, and count the skipped rows in `skipped_rows`."""

    def handle_invalid_row(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(layout.delimiter + ' \t"'):
            return "skip"
        if layout.skips_short_rows and row.actual_columns == len(column_names) - 1:
            skipped_rows.short_count += 1
            return "skip"
        if layout.skips_malformed_rows:
            if row.text.strip(f'{layout.delimiter}{_PADDING_CHARACTERS}"'):
                skipped_rows.malformed_count += 1
                skipped_rows.has_line_break |= "\n" in row.text or "\r" in row.text
            return "skip"
        return "error"

    if next(_iterate_rows(layout, strict=False), None) is None:
        if layout.skips_malformed_rows:
            skipped_rows.malformed_count = sum(1 for _ in _scan_rows(layout))
        yield [pa.array([], pa.string()) for _ in column_names]
        return
    try:
        with (
            open_bytes(layout.path) as file,
            pyarrow.csv.open_csv(
                file,
                read_options=pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=_BLOCK_BYTES,
                    skip_rows=layout.skipped_line_count,
                    column_names=column_names,
                    encoding=layout.encoding,
                ),
                parse_options=pyarrow.csv.ParseOptions(
                    delimiter=layout.delimiter,
                    newlines_in_values=True,
                    invalid_row_handler=handle_invalid_row,
                ),
                convert_options=pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(column_names, pa.string())
                ),
            ) as reader,
        ):
            for batch in reader:
                yield batch.columns
    except (pa.ArrowInvalid, UnicodeError, *DECOMPRESSION_ERRORS) as error:
        _validate_rows(layout)
        raise InputError(f"{layout.path} cannot be read as a table: {error}") from error


def _may_have_unclosed_quote(cells: pa.Array) -> bool:
    """Return whether one of `cells` contains a line break, or exceeds the length limit."""
    text_bytes = np.frombuffer(cells.buffers()[2] or b"", np.uint8)
    if (text_bytes == ord("\n")).any() or (text_bytes == ord("\r")).any():
        return True
    max_length = pc.max(pc.binary_length(cells)).as_py() or 0
    return max_length > MAX_CSV_CELL_LENGTH


def _drop_empty_rows(columns: list[pa.Array]) -> list[pa.Array]:
    empty_indices = _find_matching_rows(columns, [""] * len(columns))
    if not len(empty_indices):
        return columns
    kept_indices = np.delete(np.arange(len(columns[0])), empty_indices)
    return [cells.take(kept_indices) for cells in columns]


def _check_no_repeated_header(
    layout: DelimitedLayout, columns: list[pa.Array], row_offset: int
) -> None:
    """Raise `InputError` if a row of `columns`, which start at `row_offset`, equals the header."""
    if len(columns) <= 1:
        return
    header_indices = _find_matching_rows(columns, layout.header)
    if len(header_indices):
        (location,) = _describe_positions(layout, [row_offset + int(header_indices[0])])
        raise InputError(f"{layout.path}, {location}: the header is repeated. Remove that line.")


def _find_matching_rows(columns: Sequence[pa.Array], expected_row: Sequence[str]) -> np.ndarray:
    """Return the indices of the rows of `columns` that equal `expected_row`, ignoring padding."""
    row_indices = np.arange(len(columns[0]))
    for cells, expected_text in zip(columns, expected_row, strict=True):
        if len(row_indices) < len(cells):
            cells = cells.take(row_indices)
        trimmed_cells = pc.utf8_trim(cells, _PADDING_CHARACTERS)
        row_indices = row_indices.compress(pc.equal(trimmed_cells, expected_text.strip()))
        if not len(row_indices):  # The first column usually rules out every row.
            break
    return row_indices


def _describe_positions(layout: DelimitedLayout, positions: Sequence[int]) -> list[str]:
    """Return "line N" for each of the row `positions`. This parses the file again."""
    requested_positions = set(positions)
    rows = islice(_iterate_rows(layout, strict=False), max(positions) + 1)
    line_numbers = {
        position: line_number
        for position, (line_number, _) in enumerate(rows)
        if position in requested_positions
    }
    return [f"line {line_numbers[position]}" for position in positions]


def _scan_rows(layout: DelimitedLayout) -> Iterator[SourceRow]:
    """Yield the line number of each non-empty row, with the problem and text of a malformed one."""
    column_count = len(layout.header)
    all_rows = _iterate_rows(replace(layout, skips_malformed_rows=False), strict=False)
    for line_number, row in all_rows:
        if len(row) == column_count:
            yield SourceRow(line_number)
            continue
        text = io.StringIO()
        csv.writer(text, delimiter=layout.delimiter).writerow(row)
        problem = _describe_cell_count(row, layout)
        yield SourceRow(line_number, problem, text.getvalue().removesuffix("\r\n"))


def _describe_cell_count(row: Sequence[str], layout: DelimitedLayout) -> str:
    return f"the row has {len(row)} cells, but the header has {len(layout.header)}"


def _describe_short_rows(layout: DelimitedLayout) -> str:
    all_rows = _iterate_rows(replace(layout, skips_short_rows=False), strict=False)
    line_numbers = [str(number) for number, row in all_rows if len(row) < len(layout.header)]
    return (
        f"{pluralize(len(line_numbers), 'row')} of {layout.path} without a target: left out. "
        f"One cell short, so check it: line {', '.join(line_numbers[:_MAX_REPORTED_LINES])}."
    )


def _validate_rows(layout: DelimitedLayout) -> None:
    """Parse the whole file strictly, and raise `InputError` for its first malformed row."""
    column_count = len(layout.header)
    for index, (line_number, row) in enumerate(_iterate_rows(layout, strict=True)):
        if len(row) == column_count:
            continue
        problem = f"{layout.path}, line {line_number}: {_describe_cell_count(row, layout)}"
        if index > 0 and len(row) < column_count and not _has_full_row_after(layout, line_number):
            raise InputError(
                f"{problem}, and no complete row follows. So {quote_names(row[:1])} starts a "
                f"footer, or the file is truncated. Remove line {line_number} and all lines below "
                "it, or export the file again."
            )
        raise InputError(
            f"{problem}. Add or remove cells, and put quotes around any cell that holds "
            f"{layout.delimiter!r}."
        )


def _has_full_row_after(layout: DelimitedLayout, line_number: int) -> bool:
    return any(
        start_line > line_number and len(row) >= len(layout.header)
        for start_line, row in _iterate_rows(layout, strict=False)
    )


def _iterate_rows(layout: DelimitedLayout, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Yield the starting line number and the cells of each non-empty data row.

    If `strict` is true, malformed quoting raises `InputError`.
    """
    lines = islice(iterate_lines(layout.path, layout.encoding), layout.skipped_line_count, None)
    reader = csv.reader(lines, delimiter=layout.delimiter, strict=strict)
    start_line = layout.skipped_line_count + 1
    try:
        for row in reader:
            is_skipped = layout.skips_short_rows and len(row) == len(layout.header) - 1
            is_skipped |= layout.skips_malformed_rows and len(row) != len(layout.header)
            if "".join(row).strip(_PADDING_CHARACTERS) and not is_skipped:
                yield start_line, row
            start_line = layout.skipped_line_count + reader.line_num + 1
    except csv.Error as error:
        is_single_line = layout.skipped_line_count + reader.line_num == start_line
        if "limit" in str(error) and is_single_line:
            problem = f"a cell has over {MAX_CSV_CELL_LENGTH:,} characters. Shorten it."
        else:
            problem = 'a quote is not closed. Close it, or double it ("") inside a quoted cell.'
        raise InputError(f"{layout.path}, line {start_line}: {problem}") from error
