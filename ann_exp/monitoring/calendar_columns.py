"""Recognize calendar columns by their training values, never by their names.

This covers what `time_variation` cannot measure: a model without a split by time, and a cycle that
is shorter than the split's unit of time.
"""

import numpy as np

from ann_exp.runtime.parsing.column import Column

DAYS_PER_DECADE = 3_653
SECONDS_PER_DECADE = DAYS_PER_DECADE * 86_400
# (minimum, maximum, ten years) for years, Unix seconds and Unix milliseconds
TIME_SCALES = (
    (1900, 2100, 10),
    (1e9, 2.2e9, SECONDS_PER_DECADE),
    (1e12, 2.2e12, 1000 * SECONDS_PER_DECADE),
)
# (first, last) of hours, months, days of the month, weeks and days of the year
LONG_CYCLES = {(0, 23), (1, 12), (0, 11), (1, 31), (1, 52), (1, 53), (1, 365), (1, 366)}
# Quarters and weekdays. Ratings have these ranges too.
SHORT_CYCLES = {(1, 4), (1, 7), (0, 6)}
CYCLE_LEVELS = (
    {"jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"},
    {"mon", "tue", "wed", "thu", "fri", "sat", "sun"},
    {"spr", "sum", "aut", "fal", "win"},
    {"q1", "q2", "q3", "q4"},
    {f"{month:02}" for month in range(1, 13)},
)
# The largest distance from the uniform distribution function that a cycle may have. A year and a
# half of months are 0.17 from it.
MAX_DISTANCE_FROM_UNIFORM = 0.2


def get_decade_length(column: Column, edges: np.ndarray) -> float:
    """Return ten years in the unit of `column`, or 0 if its bin `edges` are not points in time."""
    if column.kind == "date":
        return DAYS_PER_DECADE
    if column.kind == "number" and len(edges):
        for minimum, maximum, decade_length in TIME_SCALES:
            if minimum <= edges[0] and edges[-1] <= maximum:
                return decade_length
    return 0


def is_calendar_cycle(
    column: Column, edges: np.ndarray, counts: np.ndarray, *, include_short_cycles: bool
) -> bool:
    """Return whether `column` evenly covers a cycle, such as months 1 to 12.

    `counts` is its training histogram over `edges`. Quarters and weekdays are recognized only with
    `include_short_cycles`. The test is the Kolmogorov-Smirnov distance from a uniform distribution.
    """
    if column.kind == "category":
        prefixes = {level.casefold()[:3] for level in column.levels if level}
        return len(prefixes) >= 4 and any(prefixes <= levels for levels in CYCLE_LEVELS)
    if column.kind != "number" or not len(edges):
        return False
    if not np.allclose(edges, edges.round(), rtol=0, atol=1e-3):
        return False
    first = round(edges[0])
    last = round(edges[-1])
    is_short_cycle = include_short_cycles and (first, last) in SHORT_CYCLES
    if (first, last) not in LONG_CYCLES and not is_short_cycle:
        return False
    observed_cdf = counts[:-2].cumsum() / counts[:-1].sum()
    uniform_cdf = (np.floor(edges) - first + 1) / (last - first + 1)
    return bool(abs(observed_cdf - uniform_cdf).max() <= MAX_DISTANCE_FROM_UNIFORM)
