"""Detect the delimiter and the header row of a CSV file from its first lines, like `csv.Sniffer`.

Each candidate delimiter parses the sample, and the one with the best score is selected.
"""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ann_exp.errors import InputError
from ann_exp.io.readers.header import (
    MAX_SAMPLED_ROWS,
    TextRows,
    check_header,
    count_expected_columns,
    describe_title_rows,
    find_header_row,
)
from ann_exp.io.readers.read_options import (
    SUPPORTED_FORMATS_MESSAGE,
    ReadOptions,
    check_column_count,
)
from ann_exp.io.readers.text_file import iterate_lines
from ann_exp.runtime.parsing.cells import make_lookup_key

_DELIMITERS = ",;\t|"
_MAX_SAMPLED_CHARACTERS = 1_000_000
_EXCEL_DELIMITER_LINE_PATTERN = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)


@dataclass(frozen=True)
class DelimitedLayout:
    """How to parse a delimited file.

    Attributes:
        header: A name for every field of a row, which is "" where the header line has none.
        skipped_line_count: The number of lines before the first data row.
        skips_short_rows: Whether to drop a row that lacks only its last field. This is true if the
            last column is the target, since every row without a target is dropped.
        skips_malformed_rows: Whether to skip every row with the wrong number of fields.
        notes: Messages for the user about skipped title rows.
    """

    path: Path
    encoding: str
    delimiter: str
    header: list[str]
    skipped_line_count: int
    skips_short_rows: bool
    skips_malformed_rows: bool
    notes: tuple[str, ...]


class _DelimiterScore(NamedTuple):
    """How well a delimiter parses the sample. Fields are compared in order; higher is better."""

    has_expected_column: bool
    has_multiple_columns: bool
    consistent_row_fraction: float
    column_count: int


class _ParsedSample(NamedTuple):
    delimiter: str
    score: _DelimiterScore
    title_rows: TextRows
    header: list[str]
    data_rows: TextRows
    header_end_line: int


def detect_layout(path: Path, read_options: ReadOptions) -> DelimitedLayout:
    """Return the layout of `path`. Raise `InputError` if it is empty or has no valid header."""
    lines = _read_sample_lines(path, read_options.encoding)
    if not any(line.strip(_DELIMITERS + ' "\r\n') for line in lines):
        raise InputError(f"{path} is empty. It needs a header line, and rows below it.")
    delimiters = _DELIMITERS
    if declaration := _EXCEL_DELIMITER_LINE_PATTERN.fullmatch(lines[0]):
        delimiters = declaration[1]
        lines[0] = "\n"
    sample = max(
        (_parse_sample(lines, delimiter, read_options) for delimiter in delimiters),
        key=lambda parsed: parsed.score,
    )

    check_column_count(len(sample.header), path)
    if _is_space_delimited(sample.header, read_options):
        raise InputError(
            f"{path} has spaces between its columns, which is not read. "
            f"{SUPPORTED_FORMATS_MESSAGE}."
        )
    check_header(sample.header, sample.data_rows, read_options, path)
    target = read_options.target
    is_target_last = bool(target and make_lookup_key(sample.header[-1]) == make_lookup_key(target))
    return DelimitedLayout(
        path=path,
        encoding=read_options.encoding,
        delimiter=sample.delimiter,
        header=sample.header,
        skipped_line_count=sample.header_end_line,
        skips_short_rows=is_target_last,
        skips_malformed_rows=read_options.skips_malformed_rows,
        notes=describe_title_rows(sample.title_rows, path),
    )


def _read_sample_lines(path: Path, encoding: str) -> list[str]:
    lines = []
    character_count = 0
    for line in islice(iterate_lines(path, encoding), MAX_SAMPLED_ROWS):
        lines.append(line)
        character_count += len(line)
        if character_count > _MAX_SAMPLED_CHARACTERS:
            break
    return lines


def _parse_sample(lines: list[str], delimiter: str, read_options: ReadOptions) -> _ParsedSample:
    """Split `lines` at `delimiter` into title rows, a header and data rows, and score them."""
    rows, end_lines = _split_rows(lines, delimiter)
    header_index = find_header_row(rows, read_options)
    header = rows[header_index]
    data_rows = [row for row in rows[header_index + 1 :] if "".join(row).strip()]
    modal_width, modal_row_count = Counter(map(len, data_rows or [header])).most_common(1)[0]

    # Some programs write a trailing delimiter in the header but not in the rows, or the reverse.
    common_width = min(modal_width, len(header))
    if not any("".join(row[common_width:]).strip() for row in [header, *data_rows]):
        header = (header + [""] * modal_width)[:modal_width]

    consistent_row_fraction = 0.0
    if modal_width == len(header):
        consistent_row_fraction = modal_row_count / max(len(data_rows), 1)
    return _ParsedSample(
        delimiter=delimiter,
        score=_DelimiterScore(
            has_expected_column=count_expected_columns(header, read_options) > 0,
            has_multiple_columns=len(header) > 1,
            consistent_row_fraction=round(consistent_row_fraction, 1),
            column_count=len(header),
        ),
        title_rows=rows[:header_index],
        header=header,
        data_rows=data_rows,
        header_end_line=end_lines[header_index],
    )


def _split_rows(lines: list[str], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """Return the rows of `lines`, and the line number at which each row ends."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = []
    end_lines = []
    try:
        for row in reader:
            rows.append(row)
            end_lines.append(reader.line_num)
    except csv.Error:  # A cell exceeds the length limit, which the full read will report.
        return [lines[0].strip().split(delimiter)], [1]
    return rows, end_lines


def _is_space_delimited(header: list[str], read_options: ReadOptions) -> bool:
    """Return whether `header` is one field, which has more expected columns if split at spaces."""
    if len(header) != 1:
        return False
    split_match_count = count_expected_columns(header[0].split(), read_options)
    return split_match_count > count_expected_columns(header, read_options)
