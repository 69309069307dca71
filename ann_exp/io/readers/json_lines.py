"""The `FormatReader` for JSON Lines. Every value is read as text, so numbers keep their digits."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

import pyarrow as pa

from ann_exp.errors import InputError
from ann_exp.io.readers.read_options import ReadOptions, check_column_count, compute_chunk_size
from ann_exp.io.readers.text_file import iterate_lines
from ann_exp.runtime.parsing.table import (
    SourceRow,
    Table,
    build_surrogate_error,
    make_table_from_arrays,
)

EXTENSIONS = (".jsonl", ".ndjson")
_SURROGATE_ESCAPE_PATTERN = re.compile(r"\\u[dD][89a-fA-F]")


def read_chunks(path: Path, read_options: ReadOptions) -> Iterator[Table]:
    # A key may be absent from any line, so a first pass collects the column names.
    values_by_name: dict[str, Any] = {}
    malformed_row_count = 0
    for _, _, row in _parse_lines(path, read_options):
        if row is None:
            malformed_row_count += 1
        else:
            values_by_name |= row
    names = list(values_by_name)
    check_column_count(len(names), path)
    if not names:
        yield make_table_from_arrays([], [], str(path))
        return
    objects = (row for _, _, row in _parse_lines(path, read_options) if row)
    for rows in batched(objects, compute_chunk_size(len(names)), strict=False):
        arrays = (_extract_column(rows, name) for name in names)
        yield replace(
            make_table_from_arrays(names, arrays, str(path)),
            scan_rows=partial(_scan_rows, path, read_options),
            malformed_row_count=malformed_row_count,
        )


def _extract_column(rows: Sequence[dict[str, Any]], name: str) -> pa.Array:
    texts = [None if row.get(name) is None else str(row[name]) for row in rows]
    return pa.array(texts, pa.string())


def _scan_rows(path: Path, read_options: ReadOptions) -> Iterator[SourceRow]:
    for line_number, line, row in _parse_lines(path, read_options):
        if row is None:
            yield SourceRow(line_number, "the line is not a valid JSON object", line.strip())
        else:
            yield SourceRow(line_number)


def _parse_lines(
    path: Path, read_options: ReadOptions
) -> Iterator[tuple[int, str, dict[str, Any] | None]]:
    """Yield the number, text and JSON object of each non-empty line of `path`.

    The object is None for a malformed line, if `read_options` skips those.
    """
    for line_number, line in enumerate(iterate_lines(path, read_options.encoding), 1):
        try:
            row = json.loads(line.strip() or "{}", parse_int=str, parse_float=str)
        except ValueError:
            row = None
        if line_number == 1 and _is_document_start(line, row):
            raise InputError(
                f"{path} is one JSON document, and only JSON Lines (an object for each row, on its "
                "own line) is read. Convert it, for example with "
                'pandas.read_json(PATH).to_json("rows.jsonl", orient="records", lines=True).'
            )
        try:
            if not isinstance(row, dict):
                raise InputError(
                    f"{path}, line {line_number} is not a JSON object. Correct that line."
                )
            if _SURROGATE_ESCAPE_PATTERN.search(line):
                _check_surrogates(row, f"{path}, line {line_number}")
        except InputError:
            if not read_options.skips_malformed_rows:
                raise
            row = None
        if row is None or row:
            yield line_number, line, row


def _is_document_start(line: str, parsed: object) -> bool:
    """Return whether `line` opens an array, a multi-line object or an object of columns."""
    if isinstance(parsed, dict):
        return bool(parsed) and all(isinstance(value, dict | list) for value in parsed.values())
    return line.lstrip().startswith("[") or line.rstrip().endswith(("{", "["))


def _check_surrogates(row: dict[str, Any], location: str) -> None:
    """Raise InputError if a key or a value of `row` has a lone surrogate, which UTF-8 lacks."""
    for name, value in row.items():
        try:
            f"{name} {value}".encode()
        except UnicodeEncodeError as error:
            raise build_surrogate_error(f"{location}, column {name!r}", error) from error
