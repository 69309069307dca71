"""The numeric column type: one float for each cell."""

from ..cells import ParsedCells
from ..column import Column, ColumnType
from ..numbers import parse_numbers
from ..table import Table


def parse_number_column(
    column: Column, table: Table, header: str, *, flag_ambiguous: bool = False
) -> ParsedCells:
    """Parse the cells of `table` under `header` with the number format of `column`.

    Values such as `1,225` are reported as ambiguous if `flag_ambiguous` is true, or if the file
    is not comma-delimited and neither training nor the user has set the decimal separator.
    """
    has_known_separator = bool(column.number_format.decimal or table.decimal)
    may_have_decimal_commas = table.has_non_comma_delimiter and not has_known_separator
    return parse_numbers(
        table.columns[header],
        column.number_format,
        column.missing,
        decimal=table.decimal,
        flag_ambiguous=flag_ambiguous or may_have_decimal_commas,
    )


NUMBER = ColumnType(parse_number_column, parse_error="is not a number")
