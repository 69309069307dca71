"""The date column type: a timestamp and its calendar features, like skrub's `DatetimeEncoder`."""

import numpy as np

from ..cells import ParsedCells
from ..column import Column, ColumnType
from ..dates import parse_dates
from ..table import Table

# The period of each calendar feature in days. The first feature, the timestamp, is not periodic.
CYCLE_DAYS = (0, 365, 30, 7, 1)
_EPOCH_WEEKDAY = 3  # 1970-01-01 was a Thursday, and Monday is 0.


def _parse_date_column(column: Column, table: Table, header: str) -> ParsedCells:
    cells = table.columns[header]
    return parse_dates(cells, column.date_format, column.missing, order=table.date_order)


def _extract_calendar_features(values: np.ndarray) -> np.ndarray:
    """Expand `values`, in days since 1970, to the columns days, month, day, weekday and hour."""
    (days,) = values
    whole_days = np.floor(np.nan_to_num(days)).astype(np.int64)
    month_starts = whole_days.astype("datetime64[D]").astype("datetime64[M]")
    month = month_starts.astype(np.int64) % 12 + 1
    day = whole_days - month_starts.astype("datetime64[D]").astype(np.int64) + 1
    weekday = (whole_days + _EPOCH_WEEKDAY) % 7
    hour = np.round((days - whole_days) * 24, 4)
    features: np.ndarray = np.column_stack([days, month, day, weekday, hour])
    features[np.isnan(days)] = np.nan
    return features


DATE = ColumnType(
    parse=_parse_date_column,
    parse_error="is not a date",
    width=len(CYCLE_DAYS),
    expand_features=_extract_calendar_features,
    inference_reason="dates: time since 1970, month, day, weekday and hour are used",
)
