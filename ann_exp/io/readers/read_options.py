"""The options that every reader takes, and the size limits that every reader enforces."""

from collections.abc import Collection
from dataclasses import dataclass

from ann_exp.errors import InputError
from ann_exp.runtime.parsing.dates import DateOrder
from ann_exp.runtime.parsing.numbers import DecimalSeparator

MAX_COLUMN_COUNT = 5_000
SUPPORTED_FORMATS_MESSAGE = (
    "ann-exp reads CSV and TSV (also compressed), Parquet, JSON Lines, xlsx, xls, xlsb and ods"
)
_CHUNK_CELL_COUNT = 1 << 20
_MIN_CHUNK_ROWS = 1_024
_MAX_CHUNK_ROWS = 65_536
# Real tables compress 3 to 50 times. A large one with a far higher ratio would exhaust memory.
_MAX_COMPRESSION_RATIO = 100
_MAX_UNCHECKED_BYTES = 400_000_000


@dataclass(frozen=True)
class ReadOptions:
    """How to read a source.

    Attributes:
        encoding: The text encoding, from --encoding.
        decimal: The decimal separator, from --decimal. None means that it is inferred.
        date_order: The order of day and month, from --date-order. None means that it is inferred.
        expected_columns: Column names that help to detect the sheet and the header row.
        target: The target column, if rows without a target may be dropped.
        missing: The strings that the user declared as missing values, in any column.
        skips_malformed_rows: Whether a row that cannot be split into the table's cells is skipped
            and counted, for --rejects. Otherwise it is an error.
    """

    encoding: str = "utf-8"
    decimal: DecimalSeparator | None = None
    date_order: DateOrder | None = None
    expected_columns: Collection[str] = ()
    target: str | None = None
    missing: Collection[str] = ()
    skips_malformed_rows: bool = False


def compute_chunk_size(column_count: int) -> int:
    """Return the number of rows in a chunk of a table with `column_count` columns."""
    row_count = _CHUNK_CELL_COUNT // max(column_count, 1)
    return min(max(row_count, _MIN_CHUNK_ROWS), _MAX_CHUNK_ROWS)


def check_column_count(column_count: int, source: object) -> None:
    if column_count > MAX_COLUMN_COUNT:
        raise InputError(
            f"{source} has {column_count:,} columns, and the limit is {MAX_COLUMN_COUNT:,}. "
            "Remove some."
        )


def check_compression_ratio(uncompressed_size: int, file_size: int, source: object) -> None:
    """Raise `InputError` if `source` is a decompression bomb. Both sizes are in bytes."""
    if uncompressed_size > max(_MAX_UNCHECKED_BYTES, _MAX_COMPRESSION_RATIO * file_size):
        raise InputError(
            f"{source} decompresses to over {_MAX_UNCHECKED_BYTES // 10**6} MB and over "
            f"{_MAX_COMPRESSION_RATIO} times its size, which is the limit. If that is right, save "
            "it without compression."
        )
