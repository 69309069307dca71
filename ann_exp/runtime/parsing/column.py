"""Define a column's stored parsing configuration, and the interface of a column type."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .cells import PARSER_VERSION, ParsedCells, make_lookup_key, make_text_lookup
from .dates import DateFormat
from .numbers import NumberFormat
from .table import Table

# `pandas.read_csv` converts these to null.
PANDAS_NULL_MARKERS = ("na", "n/a", "#n/a", "nan", "null", "none")


@dataclass(frozen=True)
class Column:
    """The type and cell format of one input column, as inferred in training."""

    name: str
    # A key of `COLUMN_TYPES`.
    kind: str
    # The user's missing-value markers, in addition to `MISSING_MARKERS`.
    missing: tuple[str, ...] = ()
    # The levels of a categorical column. They are case-folded unless the column is case-sensitive.
    levels: tuple[str, ...] = ()
    number_format: NumberFormat = NumberFormat()
    date_format: DateFormat = DateFormat()
    parser_version: int = PARSER_VERSION

    @cached_property
    def lookup_code(self) -> Callable[[str], float]:
        """The function that maps a text to its ordinal code, which is `len(levels)` if unseen."""
        unseen_code = len(self.levels)
        level_codes = {level: code for code, level in enumerate(self.levels)}
        missing_code = level_codes.get("", unseen_code)
        level_keys = set(map(make_lookup_key, self.levels))
        default_markers = {
            marker: missing_code for marker in PANDAS_NULL_MARKERS if marker not in level_keys
        }
        declared_markers = dict.fromkeys(map(make_lookup_key, self.missing), missing_code)
        return make_text_lookup(default_markers | level_codes | declared_markers, unseen_code)


@dataclass(frozen=True)
class ColumnType:
    """The functions that turn a column of one type into columns of the feature matrix."""

    # Parses the cells under a header of a table, to one value for each cell.
    parse: Callable[[Column, Table, str], ParsedCells]
    # Describes an invalid cell in an error message.
    parse_error: str = ""
    # The number of matrix columns.
    width: int = 1
    # Maps parsed values of shape [1, rows] to features of shape [rows, width].
    expand_features: Callable[[np.ndarray], np.ndarray] = np.transpose
    # If set, inference gives this type and reason to a string column whose cells nearly all parse.
    inference_reason: str = ""
