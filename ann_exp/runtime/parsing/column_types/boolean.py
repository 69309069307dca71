"""The boolean column type: literals such as yes/no and true/false, parsed as 1 and 0."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ..cells import (
    BOOLEAN_VALUES,
    MISSING_MARKERS,
    PLAIN_NUMBER_PATTERN,
    ParsedCells,
    make_lookup_key,
    map_texts,
)
from ..column import Column, ColumnType
from ..table import Table


def parse_booleans(cells: pa.Array, missing: Sequence[str] = ()) -> ParsedCells:
    """Parse `cells` as 1 or 0, and the markers in `missing` as NaN.

    Other numbers are accepted, since a column that had only 0 and 1 in training may be a count.
    """
    missing_keys = [*MISSING_MARKERS, *map(make_lookup_key, missing)]
    value_by_key = BOOLEAN_VALUES | dict.fromkeys(missing_keys, np.nan)

    def parse_text(text: str) -> float:
        """Return the value of `text`, or infinity if it is invalid."""
        key = make_lookup_key(text)
        if key in value_by_key:
            return value_by_key[key]
        return float(key) if re.fullmatch(PLAIN_NUMBER_PATTERN, key) else np.inf

    values = map_texts(cells, parse_text)
    is_invalid = np.isinf(values)
    return ParsedCells(np.where(is_invalid, np.nan, values), is_invalid)


def _parse_boolean_column(column: Column, table: Table, header: str) -> ParsedCells:
    return parse_booleans(table.columns[header], column.missing)


BOOLEAN = ColumnType(_parse_boolean_column, parse_error="is not yes or no, true or false, 1 or 0")
