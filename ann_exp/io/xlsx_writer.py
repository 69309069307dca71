"""Write Arrow tables to an Excel worksheet with XlsxWriter, and check Excel's size limits.

Text is always written as text, so a cell cannot become a formula or a link.
"""

import io
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from ann_exp.errors import InputError, quote_names

MAX_SHEET_ROWS = 1_048_575  # This excludes the header row.
MAX_SHEET_COLUMNS = 16_384
MAX_CELL_LENGTH = 32_767  # The unit is UTF-16 code units.
_MAX_SIGNIFICANT_DIGITS = 15
_STRING_TOO_LONG_CODE = -2


def write_xlsx(file: IO[bytes], column_names: Sequence[str], chunks: Iterable[pa.Table]) -> None:
    """Write a workbook to `file`, with the header `column_names` and the rows of `chunks`."""
    import xlsxwriter  # Only this format needs it.

    if len(column_names) > MAX_SHEET_COLUMNS:
        raise InputError(
            f"A sheet holds at most {MAX_SHEET_COLUMNS:,} columns, and the output has "
            f"{len(column_names):,}. Write .csv or .parquet."
        )
    # A ZipFile whose write failed raises again when it is garbage collected, so buffer in memory.
    buffer = io.BytesIO()
    with _unwrap_os_errors(), xlsxwriter.Workbook(buffer, {"constant_memory": True}) as workbook:
        sheet = workbook.add_worksheet("predictions")
        _write_sheet_row(sheet, 0, column_names, column_names=column_names)
        row_count = 0
        for chunk in chunks:
            if row_count + len(chunk) > MAX_SHEET_ROWS:
                raise InputError(
                    f"A sheet holds at most {MAX_SHEET_ROWS:,} rows. Write .csv or .parquet."
                )
            for row in zip(*map(_convert_to_cell_values, chunk.columns), strict=True):
                row_count += 1
                _write_sheet_row(sheet, row_count, row, column_names=column_names)
    file.write(buffer.getbuffer())


def _convert_to_cell_values(cells: pa.ChunkedArray) -> list[Any]:
    """Return `cells` as Python values. Long integers, which Excel would round, become text."""
    if _has_long_integers(cells):
        cells = cells.cast(pa.string())
    return list(cells.to_pylist())


def _has_long_integers(cells: pa.ChunkedArray) -> bool:
    if not pa.types.is_integer(cells.type):
        return False
    bounds = pc.min_max(cells).as_py().values()
    return any(abs(bound or 0) >= 10**_MAX_SIGNIFICANT_DIGITS for bound in bounds)


def _write_sheet_row(
    sheet: Any, row_index: int, values: Sequence[Any], *, column_names: Sequence[str]
) -> None:
    """Write `values` to `sheet`. XlsxWriter reports a cell that it cannot hold by a return code."""
    for column_index, value in enumerate(values):
        return_code = _write_sheet_cell(sheet, (row_index, column_index), value)
        if not return_code:
            continue
        from xlsxwriter.utility import xl_rowcol_to_cell

        problem = f"XlsxWriter refused it with code {return_code}"
        if isinstance(value, str) and return_code == _STRING_TOO_LONG_CODE:
            length = len(value.encode("utf-16-le")) // 2
            problem = f"it has {length:,} characters, and a cell holds {MAX_CELL_LENGTH:,}"
        row_name = f"row {row_index:,} of the predictions" if row_index else "the header"
        raise InputError(
            f"Cell {xl_rowcol_to_cell(row_index, column_index)} ({row_name}, column "
            f"{quote_names([column_names[column_index]])}) cannot be written to xlsx: {problem}. "
            "Write .csv or .parquet, or leave the column out."
        )


def _write_sheet_cell(sheet: Any, position: tuple[int, int], value: Any) -> int:
    """Write `value` at `position`, a row and a column index. Return XlsxWriter's return code."""
    if isinstance(value, float) and not math.isfinite(value):
        # Excel has no such numbers. NaN is a missing value, and infinity is spelled as in CSV.
        value = None if math.isnan(value) else str(value)
    if not isinstance(value, str):
        return int(sheet.write(*position, value))
    if value.startswith("<r>") and value.endswith("</r>"):
        # `write_string` would copy this to the sheet as XML. Fragments of rich text are escaped.
        return int(sheet.write_rich_string(*position, value[0], value[1], value[2:]))
    # `write` would turn some strings into formulas or links.
    return int(sheet.write_string(*position, value))


@contextmanager
def _unwrap_os_errors() -> Iterator[None]:
    """Re-raise the `OSError`, such as a full disk, that XlsxWriter wraps in its own exception."""
    try:
        yield
    except Exception as error:
        if error.args and isinstance(error.args[0], OSError):
            raise error.args[0] from None
        raise
