"""The categorical column type: ordinal encoding, like scikit-learn's `OrdinalEncoder`."""

import numpy as np
import pyarrow.compute as pc

from ....errors import quote_names
from ..cells import Ambiguity, AmbiguityKind, ParsedCells, cast_to_text, make_lookup_key, map_texts
from ..column import PANDAS_NULL_MARKERS, Column, ColumnType
from ..table import Table


def _encode_levels(column: Column, table: Table, header: str) -> ParsedCells:
    """Return each cell's index in `column.levels`, or `len(column.levels)` for an unseen level."""
    cells = table.columns[header]
    ambiguities = []
    if "" not in column.levels and cells.null_count:
        # Training had no empty cell, so a null is probably a level such as `NA` that pandas read.
        null_like_levels = [
            level for level in column.levels if make_lookup_key(level) in PANDAS_NULL_MARKERS
        ]
        if len(null_like_levels) > 1:
            ambiguity = Ambiguity(
                kind=AmbiguityKind.NULL_LEVEL,
                mask=np.asarray(cells.is_null()),
                problem=f"could be any of {quote_names(null_like_levels)}",
                remedy="Read the file with keep_default_na=False, so that pandas keeps them.",
            )
            ambiguities.append(ambiguity)
        replacement = null_like_levels[0] if null_like_levels else ""
        cells = pc.if_else(cells.is_null(), replacement, cast_to_text(cells))
    codes = map_texts(cells, column.lookup_code)
    return ParsedCells(codes, np.zeros(len(cells), bool), ambiguities)


CATEGORY = ColumnType(_encode_levels)
