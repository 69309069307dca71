"""The free-text column type, whose feature is its length. `text_features` encodes its content."""

import numpy as np
import pyarrow.compute as pc

from ..cells import ParsedCells, cast_to_text, is_missing, normalize_unicode
from ..column import Column, ColumnType
from ..table import Table


def _compute_text_lengths(column: Column, table: Table, header: str) -> ParsedCells:
    """Return the length in code points of each cell of `table` under `header`."""
    texts = cast_to_text(table.columns[header])
    if column.parser_version > 1:
        texts = normalize_unicode(texts)
    lengths = np.where(is_missing(texts, column.missing), np.nan, pc.utf8_length(texts))
    return ParsedCells(lengths, np.zeros(len(texts), bool))


TEXT = ColumnType(_compute_text_lengths)
