"""Detect sentinel values, such as -1 or 9999 for "unknown", in a regression target.

A sentinel is an extreme value that a gap separates from the others, and that has a conventional
form or repeats exactly. Magnitude alone never makes one, so outliers are not reported.
"""

import re
import shlex

import numpy as np
import pandas as pd
import pyarrow as pa

from ann_exp.errors import InputError, pluralize
from ann_exp.runtime.parsing.cells import factorize_cells, match_pattern
from ann_exp.runtime.parsing.table import Table

INTEGER_LIMITS = {2**bits - offset for bits in (15, 16, 31, 32, 63) for offset in (0, 1)}
MAX_SENTINEL_COUNT = 3  # Sentinels may come in a series, such as 997, 998 and 999.
MIN_OTHER_VALUE_COUNT = 5  # The range of fewer distinct values says little.
MIN_REPEAT_COUNT = 3
MIN_WIDE_GAP = 3  # In multiples of the range of the other values.
MAX_PRICE_RATIO = 10  # Between a real price and the nearest other one.


def check_sentinel_values(
    table: Table, name: str, values: np.ndarray, training_values: np.ndarray | None
) -> None:
    """Raise `InputError` if the `values` of the target `name` in `table` include a sentinel.

    For test rows, `training_values` spans the training targets. A value in that span is accepted.
    """
    if training_values is None:
        sentinel = find_sentinel_value(values)
    else:
        sentinel = find_sentinel_value(np.append(values, np.unique(training_values)))
        if sentinel is not None and _is_within_range(sentinel, training_values):
            return
    if sentinel is None or _is_list_price(table, name, values, sentinel):
        return
    sentinel_rows = np.flatnonzero(values == sentinel)
    (location,) = table.describe_positions([int(table.positions[sentinel_rows[0]])])
    message = (
        f"{table.source}: the target {name!r} is {sentinel:.15g} in "
        f"{pluralize(len(sentinel_rows), 'row')} ({location}), which looks like a sentinel for a "
        "missing value."
    )
    other_values = values[values != sentinel]
    if len(other_values):
        message += f" The others lie from {other_values.min():.6g} to {other_values.max():.6g}."
    raise InputError(
        f"{message} If it is one, add --missing {shlex.quote(f'{name}={sentinel:.15g}')} to leave "
        f"those rows out. If it is real, add --keep {shlex.quote(name)}."
    )


def find_sentinel_value(values: np.ndarray) -> float | None:
    """Return the minimum or the maximum of `values` if it looks like a sentinel, or else None."""
    distinct_values, counts = np.unique(values, return_counts=True)
    if _is_first_value_sentinel(distinct_values, counts):
        return float(distinct_values[0])
    if _is_first_value_sentinel(distinct_values[::-1], counts[::-1]):
        return float(distinct_values[-1])
    return None


def _is_first_value_sentinel(sorted_values: np.ndarray, counts: np.ndarray) -> bool:
    """Test the first of the distinct `sorted_values`, each of which occurs `counts` times."""
    max_series_length = min(MAX_SENTINEL_COUNT, len(sorted_values) - MIN_OTHER_VALUE_COUNT)
    for series_length in range(1, max_series_length + 1):
        if series_length > 1 and counts[series_length - 1] < MIN_REPEAT_COUNT:
            break
        value = float(sorted_values[0])
        other_values = sorted_values[series_length:]
        gap = abs(sorted_values[series_length - 1] - other_values[0]) / np.ptp(other_values)
        is_repeated = counts[0] >= MIN_REPEAT_COUNT
        if _has_conventional_form(value) and gap > (1 if is_repeated else MIN_WIDE_GAP):
            return True
        is_only_negative = value < 0 <= other_values.min() and value % 1 == 0
        is_isolated = gap > 1 or (is_repeated and series_length == 1)
        if is_only_negative and is_isolated and not _is_scale_end(value, other_values, counts):
            return True
        has_many_others = len(other_values) >= 2 * MIN_OTHER_VALUE_COUNT
        if is_repeated and value and gap > MIN_WIDE_GAP and has_many_others:
            return True
    return False


def _has_conventional_form(value: float) -> bool:
    """Return whether `value` is all nines, or the limit of an integer type."""
    return bool(re.fullmatch(r"-?9{2,}(\.9+)?", f"{value:.15g}")) or abs(value) in INTEGER_LIMITS


def _is_scale_end(value: float, other_values: np.ndarray, counts: np.ndarray) -> bool:
    """Return whether the negative `value` continues an integer scale, as -1 degrees does.

    It must not be far more frequent than its neighbours, whose `counts` follow its own.
    """
    is_adjacent = value >= -2 and other_values[0] <= 1 and not np.any(other_values % 1)
    return bool(is_adjacent and counts[0] <= 3 * counts[1:4].max() + 10)


def _is_list_price(table: Table, name: str, values: np.ndarray, sentinel: float) -> bool:
    """Return whether `sentinel`, such as 999, is a real price among the `values` of target `name`.

    It must be of the other values' order of magnitude. Then either those end in 9 too, or another
    column of `table`, such as the product, determines the target in every row.
    """
    other_values = np.unique(values[values != sentinel])
    if not len(other_values) or sentinel <= 0 or other_values.min() < 0:
        return False
    if not other_values.min() / MAX_PRICE_RATIO <= sentinel <= other_values.max() * MAX_PRICE_RATIO:
        return False
    prices = pa.array([f"{value:.15g}" for value in (sentinel, *other_values)])
    ends_in_nine = match_pattern(prices, r"9$|\.95$")
    if ends_in_nine[0] and ends_in_nine[1:].mean() > 0.5:
        return True
    for header, cells in table.columns.items():
        levels, codes = factorize_cells(cells)
        if header == name or MIN_REPEAT_COUNT * len(levels) > len(values):
            continue
        pairs = pd.DataFrame({"code": codes, "value": values}).drop_duplicates()
        if pairs.code.is_unique:
            return True
    return False


def _is_within_range(value: float, training_values: np.ndarray) -> bool:
    tolerance = 1e-5 * np.ptp(training_values)  # A model stores its target range as float32.
    return bool(training_values.min() - tolerance <= value <= training_values.max() + tolerance)
