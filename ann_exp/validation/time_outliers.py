"""Detect outliers in the column of a time split, such as a mistyped year, by a gap test.

One such row would bend the fitted trend, and would stay at one end of every later split.
"""

import shlex

import numpy as np

from ann_exp.runtime.parsing.table import InvalidCells, Table, raise_for_invalid_cells

MAX_OUTLIER_FRACTION = 0.01


def check_time_outliers(table: Table, header: str, times: np.ndarray) -> None:
    """Raise `InputError` if `times`, the column `header` of `table`, has `find_time_outliers`."""
    remedy = (
        "Correct these times, or remove the rows. If the times are real, add "
        f"--keep {shlex.quote(header)}."
    )
    problem = "is further from the other times than they span"
    raise_for_invalid_cells(
        table, [InvalidCells(header, find_time_outliers(times), problem, remedy)]
    )


def find_time_outliers(times: np.ndarray) -> np.ndarray:
    """Return a mask of the few `times` beyond a gap that is longer than the others' span.

    Up to `MAX_OUTLIER_FRACTION` of the rows can be outliers at each end.
    """
    max_count = int(MAX_OUTLIER_FRACTION * len(times))
    is_outlier = np.zeros(len(times), bool)
    for signed_times in (times, -times):
        # The span starts after the other end's possible outliers, which must not hide these.
        sorted_times = np.sort(signed_times)[max_count:]
        tail = sorted_times[-max_count - 1 :]
        spans = tail[:-1] - sorted_times[0]
        gap_indices = np.flatnonzero((np.diff(tail) > spans) & (spans > 0))
        if len(gap_indices):
            is_outlier |= signed_times > tail[gap_indices[0]]
    return is_outlier
