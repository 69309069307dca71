"""Write predictions atomically as CSV, TSV, Parquet or xlsx.

CSV and TSV cells are escaped against formula injection (CSV injection) in spreadsheet programs.
"""

import gzip
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from ann_exp.errors import InputError
from ann_exp.io.atomic_file import open_atomic_writer
from ann_exp.io.readers.parquet import EXTENSIONS as PARQUET_EXTENSIONS
from ann_exp.io.xlsx_writer import write_xlsx

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_FORMULA_PATTERN = r"^\s*[=+\-@]|^[\t\r]"
_SIGNED_NUMBER_PATTERN = r"^[+-](\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$"
_CSV_BATCH_SIZE = 8192
_GZIP_LEVEL = 3
_DICTIONARY_ENCODED_COLUMNS = ["prediction", "model_version"]


def check_output_path(path: Path, input_path: Path | None, option: str = "--output") -> None:
    """Raise `InputError` unless `path`, the value of `option`, is valid and spares `input_path`."""
    if input_path and input_path.is_dir():
        _check_output_for_directory(path, input_path, option)
    else:
        _check_table_extension(path)
    if path.is_dir() and is_table_path(path):
        raise InputError(f"{path} is a directory. Give {option} a file name.")
    if not path.parent.is_dir():
        raise InputError(f"There is no directory {path.parent} to write {path.name} in. Create it.")
    if input_path and path.exists() and path.samefile(input_path):
        raise InputError(
            f"{path} is the input, which is never overwritten. Choose another {option}."
        )


def check_rejects_path(path: Path, input_path: Path | None, output_path: Path | None) -> None:
    """Raise `InputError` unless `path` is a table file apart from the input and the output."""
    _check_table_extension(path)
    check_output_path(path, input_path, "--rejects")
    if output_path and path.resolve().is_relative_to(output_path.resolve()):
        raise InputError(f"{path} is the --output, or is inside it. Choose another --rejects.")


def _check_table_extension(path: Path) -> None:
    if not is_table_path(path):
        raise InputError(f"{path} must end in .csv, .tsv, .parquet or .xlsx, to pick its format.")


def _check_output_for_directory(path: Path, input_directory: Path, option: str) -> None:
    is_output_directory = not is_table_path(path)
    is_inside_input = path.resolve().is_relative_to(input_directory.resolve())
    contains_input = input_directory.resolve().is_relative_to(path.resolve())
    if is_inside_input or (is_output_directory and contains_input):
        raise InputError(f"{path} overlaps the input directory. Give {option} a path outside it.")
    if is_output_directory and path.is_file():
        raise InputError(f"{path} is a file. For partitioned output, --output names a directory.")


def is_table_path(path: Path) -> bool:
    """Return whether `path` has the extension of a supported output format."""
    return _get_format_extension(path) in (*_DELIMITERS, *PARQUET_EXTENSIONS, ".xlsx")


def is_delimited_path(path: Path) -> bool:
    """Return whether `path` names a CSV or TSV file, which may be gzipped."""
    return _get_format_extension(path) in _DELIMITERS


def _get_format_extension(path: Path) -> str:
    name = path.name.lower()
    if name.endswith("sv.gz"):
        name = name.removesuffix(".gz")
    return Path(name).suffix


def serialize_chunk(path: Path, chunk: pa.Table, first: bool) -> Any:
    """Convert `chunk` to bytes if `path` is CSV or TSV, and otherwise return it unchanged.

    The `first` chunk also gets the header line. This is the costly step, and is thread-safe.
    """
    if not is_delimited_path(path):
        return chunk
    delimiter = _DELIMITERS[_get_format_extension(path)]
    sink = pa.BufferOutputStream()
    if first:
        header_row = pa.table([[name] for name in chunk.column_names], names=chunk.column_names)
        _write_delimited_rows(sink, header_row, delimiter)
    _write_delimited_rows(sink, chunk, delimiter)
    content = sink.getvalue()
    if path.suffix.lower() == ".gz":
        return gzip.compress(content, _GZIP_LEVEL, mtime=0)
    return content


def _write_delimited_rows(sink: pa.BufferOutputStream, table: pa.Table, delimiter: str) -> None:
    table = pa.table(list(map(_escape_csv_formulas, table.columns)), names=table.column_names)
    # pyarrow quotes all text or none, so text is left unquoted unless a cell needs quotes.
    needs_quotes = any(
        pc.any(pc.match_substring_regex(cells, f'["\r\n{delimiter}]')).as_py()
        for cells in table.columns
        if pa.types.is_string(cells.type)
    )
    options = pyarrow.csv.WriteOptions(
        include_header=False,
        batch_size=_CSV_BATCH_SIZE,
        delimiter=delimiter,
        quoting_style="needed" if needs_quotes else "none",
    )
    pyarrow.csv.write_csv(table, sink, options)


def _escape_csv_formulas(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Prefix an apostrophe to the text `cells` that a spreadsheet would evaluate as formulas."""
    if not pa.types.is_string(cells.type):
        return cells
    is_formula = pc.match_substring_regex(cells, _FORMULA_PATTERN)
    if not pc.any(is_formula).as_py():
        return cells
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(cells, _SIGNED_NUMBER_PATTERN))
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)


def write_chunks(path: Path, serialized_chunks: Iterable[Any]) -> None:
    """Write `serialized_chunks`, one or more results of `serialize_chunk`, to `path`."""
    remaining_chunks = iter(serialized_chunks)
    first_chunk = next(remaining_chunks)
    with open_atomic_writer(path) as file:
        write_chunks_to_file(file, path, chain([first_chunk], remaining_chunks))


def write_chunks_to_file(file: IO[bytes], path: Path, chunks: Iterator[Any]) -> None:
    """Write one or more serialized `chunks` to the open `file`, in the format that `path` names."""
    first_chunk = next(chunks)
    chunks = chain([first_chunk], chunks)
    if is_delimited_path(path):
        file.writelines(chunks)
    elif _get_format_extension(path) in PARQUET_EXTENSIONS:
        _write_parquet(file, first_chunk.schema, chunks)
    else:
        write_xlsx(file, first_chunk.column_names, chunks)


def _write_parquet(file: IO[bytes], schema: pa.Schema, chunks: Iterable[pa.Table]) -> None:
    with pq.ParquetWriter(file, schema, use_dictionary=_DICTIONARY_ENCODED_COLUMNS) as writer:
        for chunk in chunks:
            writer.write_table(_cast_chunk(chunk, schema))


def _cast_chunk(chunk: pa.Table, schema: pa.Schema) -> pa.Table:
    """Cast `chunk` to `schema`. A query's column may be null in one chunk and numeric later."""
    try:
        return chunk.cast(schema)
    except pa.ArrowInvalid as error:
        raise InputError(
            "An id or carried column changes its type between chunks, which Parquet cannot store. "
            "Cast it to text in the query, or write CSV."
        ) from error
