"""Parse dates in an ONNX graph, and expand them to the calendar features of the date column type.

The graph reads a subset of the notations of `parse_dates`, and fails on any other.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ann_exp.exporting.onnx_arrays import OnnxArrayModule
from ann_exp.exporting.onnx_graph import GraphTensor
from ann_exp.exporting.onnx_strings import (
    concatenate_texts,
    decompose_text,
    look_up_texts,
    match_texts,
    normalize_texts,
    partition_texts,
    replace_first,
    select_texts,
)
from ann_exp.runtime.parsing.cells import MISSING_MARKERS
from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.parsing.dates import DateFormat, parse_dates

# Periods are read from a lookup table, which covers these years.
MIN_PERIOD_YEAR = 1900
MAX_PERIOD_YEAR = 2099

_SECONDS_PER_DAY = 86_400
_DAYS_PER_ERA = 146_097  # The Gregorian calendar repeats after 400 years.
_EPOCH_DAY_NUMBER = 719_468  # The days from 0000-03-01 to 1970-01-01.
_EPOCH_WEEKDAY = 3

# These patterns match normalized texts, which are in lower case.
_YEAR_FIRST_PATTERN = r"\d{4}(-\d\d?-|/\d\d?/|\.\d\d?\.)\d\d?"
_YEAR_LAST_PATTERN = r"\d\d?(-\d\d?-|/\d\d?/|\.\d\d?\.)(\d\d|\d{4})"
_MINUTES_PATTERN = r":[0-5]\d(:[0-5]\d(\.\d{1,9})?)?"
_ZONE_PATTERN = r"z| utc| ?[+-]([01]\d|2[0-3])(:?[0-5]\d)?"
_TIME_PATTERN = (
    rf"([01]?\d|2[0-3]){_MINUTES_PATTERN}({_ZONE_PATTERN})?"
    rf"|(0?[1-9]|1[0-2]){_MINUTES_PATTERN} ?[ap]m"
)
_TIMESTAMP_PATTERN = (
    rf"({_YEAR_FIRST_PATTERN}|{_YEAR_LAST_PATTERN})([ t]({_TIME_PATTERN}))?|\d{{8}}"
)
_TIMESTAMP_CHARACTERS = "0123456789+-/.:acmptuz"


class _CalendarDate(NamedTuple):
    year: GraphTensor
    month: GraphTensor
    day: GraphTensor


def parse_timestamps(xp: OnnxArrayModule, column: Column, texts: GraphTensor) -> GraphTensor:
    """Parse `texts` as days since 1970-01-01 UTC, and the missing-value markers as NaN."""
    table = _make_period_table(column.date_format)
    for marker in (*MISSING_MARKERS, *column.missing):
        table[decompose_text(marker, fold_case=True).strip()] = np.nan
    keys = normalize_texts(xp, texts, [*table, _TIMESTAMP_CHARACTERS], fold_case=True)

    is_timestamp = match_texts(xp, keys, _TIMESTAMP_PATTERN)
    timestamps = partition_texts(xp, select_texts(xp, is_timestamp, keys, "1970-1-1"), "utc").head
    date_texts, time_texts, _ = partition_texts(xp, replace_first(xp, timestamps, "t", " "), " ")
    day_numbers, is_valid = _parse_day_numbers(xp, date_texts, column.date_format)
    seconds = day_numbers * _SECONDS_PER_DAY + _parse_seconds(xp, time_texts)
    days = xp.where(is_timestamp & is_valid, xp.cast(seconds, float) / _SECONDS_PER_DAY, np.inf)
    days = look_up_texts(xp, keys, table, days)
    message = f"column {column.name!r} has a value that is not a date such as 2024-01-31 13:45:00"
    return xp.graph.add_assertion(days, xp.equal(days, np.inf), message)


def extract_calendar_features(xp: OnnxArrayModule, days: GraphTensor) -> GraphTensor:
    """Expand `days` to the columns days, month, day, weekday and hour."""
    is_missing = xp.isnan(days)
    whole_days = xp.floor(xp.where(is_missing, 0.0, days))
    day_numbers = xp.cast(whole_days, np.int64)
    date = _compute_calendar_date(day_numbers)
    weekday = (day_numbers + _EPOCH_WEEKDAY) % 7
    hour = xp.rint((days - whole_days) * 24 * 1e4) / 1e4
    features = xp.stack([days, date.month, date.day, weekday, hour], axis=1)
    return xp.where(xp.expand_dims(is_missing, 1), np.nan, features)


def _make_period_table(date_format: DateFormat) -> dict[str, float]:
    """Return the first day of each year, quarter and month that `parse_dates` accepts."""
    suffixes = [
        "",
        *(f"{separator}q{quarter}" for separator in ("", "-") for quarter in range(1, 5)),
        *(f"{separator}{month:02}" for separator in ("", "-") for month in range(1, 13)),
    ]
    if date_format.period_unit == "week":  # `2024-05` is then a week, as is `2024-52`.
        suffixes += [f"{separator}{week}" for separator in ("", "-") for week in range(13, 54)]
    years = range(MIN_PERIOD_YEAR, MAX_PERIOD_YEAR + 1)
    texts = [f"{year}{suffix}" for year in years for suffix in suffixes]
    days = parse_dates(pa.array(texts), date_format).values
    return {text: day for text, day in zip(texts, days, strict=True) if not np.isnan(day)}


def _parse_integers(xp: OnnxArrayModule, digits: GraphTensor) -> GraphTensor:
    """Parse strings of decimal `digits`. The empty string is 0."""
    return xp.cast(concatenate_texts(xp, "0", digits), np.int64)


def _parse_day_numbers(
    xp: OnnxArrayModule, texts: GraphTensor, date_format: DateFormat
) -> tuple[GraphTensor, GraphTensor]:
    """Return the dates `texts` as days since 1970, and a mask of the valid, unambiguous ones."""
    hyphenated = texts
    for separator in "//..":
        hyphenated = replace_first(xp, hyphenated, separator, "-")
    first_text, remainder, has_separator = partition_texts(xp, hyphenated, "-")
    second_text, third_text, _ = partition_texts(xp, remainder, "-")
    first, second, third = (
        _parse_integers(xp, digits) for digits in (first_text, second_text, third_text)
    )
    year_first = _CalendarDate(
        year=xp.where(has_separator, first, first // 10_000),
        month=xp.where(has_separator, second, first // 100 % 100),
        day=xp.where(has_separator, third, first % 100),
    )
    year_last, is_ambiguous = _resolve_year_last(xp, texts, (first, second, third), date_format)
    is_year_last = match_texts(xp, texts, _YEAR_LAST_PATTERN)
    date = _CalendarDate(
        *(xp.where(is_year_last, *pair) for pair in zip(year_last, year_first, strict=True))
    )
    day_numbers = _compute_day_numbers(date)
    # A month or a day that is out of range does not survive the round trip.
    restored = _compute_calendar_date(day_numbers)
    is_valid = xp.equal(restored.month, date.month) & xp.equal(restored.day, date.day)
    return day_numbers, is_valid & (date.year > 0) & ~(is_year_last & is_ambiguous)


def _resolve_year_last(
    xp: OnnxArrayModule,
    texts: GraphTensor,
    fields: tuple[GraphTensor, GraphTensor, GraphTensor],
    date_format: DateFormat,
) -> tuple[_CalendarDate, GraphTensor]:
    """Read the `fields` of `texts` as dates that end with the year, and flag the ambiguous ones."""
    first, second, year = fields
    has_two_digit_year = match_texts(xp, texts, r".*\D\d\d")
    if max_year := date_format.max_two_digit_year:
        year = xp.where(has_two_digit_year, max_year - (max_year - year) % 100, year)
    is_ambiguous = has_two_digit_year & (not max_year)
    if date_format.order == "month-first":
        return _CalendarDate(year, month=first, day=second), is_ambiguous
    if date_format.order == "day-first":
        return _CalendarDate(year, month=second, day=first), is_ambiguous
    is_month_first = second > 12
    is_day_first = (first > 12) | match_texts(xp, texts, r"\d+\..*") | xp.equal(first, second)
    month = xp.where(is_month_first, first, second)
    day = xp.where(is_month_first, second, first)
    return _CalendarDate(year, month, day), is_ambiguous | ~(is_month_first | is_day_first)


def _parse_seconds(xp: OnnxArrayModule, texts: GraphTensor) -> GraphTensor:
    """Return the times `texts` as whole seconds after midnight UTC. The empty string is 0."""
    clock, east_offset, _ = partition_texts(xp, texts, "+")
    clock, west_offset, is_west = partition_texts(xp, clock, "-")
    offset_text = replace_first(xp, concatenate_texts(xp, east_offset, west_offset), ":", "")
    offset = _parse_integers(xp, offset_text)
    has_only_hours = match_texts(xp, offset_text, r"\d\d")
    offset_minutes = xp.where(has_only_hours, offset * 60, offset // 100 * 60 + offset % 100)

    for suffix_start in " .zap":
        clock = partition_texts(xp, clock, suffix_start).head
    hour_text, remainder, _ = partition_texts(xp, clock, ":")
    minute_text, second_text, _ = partition_texts(xp, remainder, ":")
    hours = _parse_integers(xp, hour_text)
    hours = xp.where(match_texts(xp, texts, ".*am"), hours % 12, hours)
    hours = xp.where(match_texts(xp, texts, ".*pm"), hours % 12 + 12, hours)
    minutes = hours * 60 + _parse_integers(xp, minute_text)
    minutes = xp.where(is_west, minutes + offset_minutes, minutes - offset_minutes)
    return minutes * 60 + _parse_integers(xp, second_text)


def _compute_day_numbers(date: _CalendarDate) -> GraphTensor:
    """Return `date` as days since 1970, by Howard Hinnant's `days_from_civil`."""
    month_count = date.year * 12 + date.month - 3  # Years start in March, and end with a leap day.
    year = month_count // 12
    day_of_year = (153 * (month_count % 12) + 2) // 5 + date.day - 1
    return year * 365 + year // 4 - year // 100 + year // 400 + day_of_year - _EPOCH_DAY_NUMBER


def _compute_calendar_date(day_numbers: GraphTensor) -> _CalendarDate:
    """Invert `_compute_day_numbers`, by Howard Hinnant's `civil_from_days`."""
    day_count = day_numbers + _EPOCH_DAY_NUMBER
    day_of_era = day_count % _DAYS_PER_ERA
    leap_day_count = day_of_era // 1_460 - day_of_era // 36_524 + day_of_era // 146_096
    year_of_era = (day_of_era - leap_day_count) // 365
    day_of_year = day_of_era - (year_of_era * 365 + year_of_era // 4 - year_of_era // 100)
    month_index = (5 * day_of_year + 2) // 153  # March is 0.
    return _CalendarDate(
        year=day_count // _DAYS_PER_ERA * 400 + year_of_era + (month_index + 2) // 12,
        month=(month_index + 2) % 12 + 1,
        day=day_of_year - (153 * month_index + 2) // 5 + 1,
    )
