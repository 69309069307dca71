"""Recognize identifier columns from their headers and cardinality.

A row id is unique, as a row counter is. An entity id, such as a customer's, repeats across rows.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ann_exp.runtime.parsing.numbers import NumberFormat, parse_numbers

MIN_ENTITY_COUNT = 30  # With fewer entities, a holdout of one fifth of them is too small.
MIN_REPEATED_FRACTION = 0.1  # Fewer repeated rows are data errors in a column of row ids.
MIN_ROW_COUNTER_LENGTH = 20

_ENTITY_NOUNS = "customer|user|client|patient|passenger|order|account|member|employee|policy|row"
_ID_HEADER_PATTERN = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key)$|^id[\W_]|^(index|row[\W_]?(number|num|no)?|unnamed: 0)$)"
    rf"|[a-z](Id|ID)$|(?i:^({_ENTITY_NOUNS})[\W_]?(id|no|nr|num|number|ref|code)$)"
)
_ENTITY_HEADER_PATTERN = re.compile(
    rf"(?i)^(({_ENTITY_NOUNS})([\W_]?name)?|e[\W_]?mail|\w+nummer)$"
)
_SERIAL_NUMBER_HEADER_PATTERN = re.compile(
    r"(?i:(^|[\W_])(no|nr|num|number|ref|code)\.?$|#$)|[a-z](No|Nr|Number)$"
)


def is_id_header(name: str) -> bool:
    """Return whether the header `name` is like `customer_id` or `uuid`."""
    return bool(_ID_HEADER_PATTERN.search(name))


def is_serial_number_header(name: str) -> bool:
    """Return whether the header `name` is like `Invoice No.` or `ticket #`."""
    return bool(_SERIAL_NUMBER_HEADER_PATTERN.search(name))


def is_row_counter(values: np.ndarray) -> bool:
    """Return whether `values` number the rows from 0 or 1, allowing for a few deleted rows."""
    return bool(
        len(values) >= MIN_ROW_COUNTER_LENGTH
        and values.min() >= 0
        and values.max() <= 1.05 * len(values)
        and np.all(values % 1 == 0)
        and len(np.unique(values)) >= 0.9 * len(values)
    )


def count_entities(cells: pa.Array) -> int:
    """Return the number of distinct `cells` if they are many and they repeat, and otherwise 0."""
    row_counts = np.sort(np.asarray(pc.value_counts(cells).field("counts")))
    # The commonest value may be a placeholder, so its repeats do not count.
    other_counts = row_counts[:-1]
    repeat_count = other_counts.sum() - len(other_counts)
    has_repeats = repeat_count >= MIN_REPEATED_FRACTION * other_counts.sum()
    return len(row_counts) if len(row_counts) >= MIN_ENTITY_COUNT and has_repeats else 0


def is_entity_column(name: str, cells: pa.Array) -> bool:
    """Return whether the header `name` denotes an id or an entity, and its `cells` repeat."""
    # A numeric column that is named `customer` may be a count of customers.
    has_entity_header = is_id_header(name) or (
        _ENTITY_HEADER_PATTERN.search(name) and not _are_plain_numbers(cells)
    )
    return bool(has_entity_header and count_entities(cells))


def _are_plain_numbers(cells: pa.Array) -> bool:
    return not parse_numbers(cells[:100], NumberFormat()).is_invalid.any()
