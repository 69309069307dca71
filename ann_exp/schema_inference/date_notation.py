"""Disambiguate date-like cells, such as 202401, `13-Jan` or 1.2.10, from their whole column.

Periods and dates follow the calendar, so they fill an evenly spaced series. Codes, amounts and
version numbers do not. The column's header is further evidence.
"""

import re
from datetime import date

import numpy as np
import pyarrow as pa

from ann_exp.runtime.parsing.cells import match_pattern
from ann_exp.runtime.parsing.dates import LEAP_YEAR, DateFormat, extract_years, parse_dates
from ann_exp.runtime.parsing.periods import (
    MONTH_NAMES,
    MONTH_NUMBER_PATTERN,
    MONTH_PATTERNS,
    NUMBER_MONTH_PATTERN,
    NUMERIC_PATTERNS,
    YEAR_PATTERN,
    YEAR_RANGE_PATTERN,
    PeriodUnit,
    join_patterns,
    normalize_digits,
)

# Codes are unlikely to form this many evenly spaced periods. Quarters need more, since the
# postcodes 20001 to 20004 and 20011 are five consecutive ones.
MIN_RUN_LENGTHS: dict[PeriodUnit, int] = {"month": 5, "week": 5, "quarter": 12}
MIN_DISTINCT_MONTHS = 11  # Unevenly spaced periods must have this many of the 12 months.
MIN_COVERAGE = 0.8  # A series of periods fills this fraction of its range.
MAX_STEP_DAYS = 184  # With longer steps, as in 200101, 200201, ..., the month never changes.
MIN_DAY_COVERAGE = 0.6  # This is relative to the distinct days of as many random dates.
_DAYS_BY_UNIT: dict[PeriodUnit, float] = {"month": 30.436875, "week": 7, "quarter": 91.310625}
_WORDS_BY_UNIT: dict[PeriodUnit, set[str]] = {
    "week": {"week", "wk", "kw", "yearweek", "yyyyww", "woche", "semaine", "semana"},
    "quarter": {"quarter", "qtr", "yearquarter", "yyyyq", "quartal", "trimestre"},
    "month": {"month", "yearmonth", "yearmo", "yyyymm", "ym", "monat", "mois", "mes"},
}
_TIME_WORDS = {"period", "periode", "periodo", "date", "time", "cohort", "vintage"}
_CODE_WORDS = {"id", "code", "no", "nr", "number", "ref", "sku", "zip", "postcode", "account"}
_THREE_DOTTED_NUMBERS_PATTERN = r"^\d\d?\.\d\d?\.\d\d?$"


def infer_period_unit(name: str, texts: pa.Array) -> PeriodUnit | None:
    """Return how to read the cells of a date column that do not name their unit.

    `texts` are the column's distinct non-missing cells, and `name` is its header.
    """
    texts = _clean_numbers(texts)
    if not len(texts):
        return None
    if match_pattern(texts, join_patterns(YEAR_PATTERN)).all() or _are_year_ranges(texts):
        return "year"
    if match_pattern(texts, join_patterns(NUMBER_MONTH_PATTERN, MONTH_NUMBER_PATTERN)).mean() > 0.5:
        return _infer_unit_of_named_months(texts)
    header_unit = _find_unit_in_header(name)
    if match_pattern(texts, join_patterns(rf"{YEAR_PATTERN}[/-]\d\d?")).all():
        # One month 13 among months is a faulty cell, and not a sign of weeks.
        is_week = match_pattern(texts, r"\D(1[3-9]|[2-4]\d|5[0-3])$")
        if header_unit == "week" or (is_week.sum() > 2 and is_week.mean() > 0.2):
            return "week"
    if match_pattern(texts, join_patterns(*MONTH_PATTERNS)).mean() > 0.5:
        return "month"
    for unit in (header_unit or "month", *NUMERIC_PATTERNS):
        if match_pattern(texts, join_patterns(*NUMERIC_PATTERNS[unit])).mean() > 0.9:
            return unit
    return None


def are_numeric_periods(name: str, texts: pa.Array, is_time_column: bool) -> bool:
    """Return whether the numbers `texts`, such as 202401, are periods and not codes or amounts.

    Every cell must be a valid period, or else a sentinel or a rounded period, which parsing then
    reports. In addition the column must be the split's time (`is_time_column`), have a `name` that
    says so, or follow the calendar across years.
    """
    distinct_count = len(texts)
    texts = _clean_numbers(texts)
    if len(texts) < distinct_count and len(texts) < MIN_RUN_LENGTHS["month"]:
        return False
    patterns = [pattern for group in NUMERIC_PATTERNS.values() for pattern in group]
    if not match_pattern(texts, join_patterns(*patterns)).all():
        return False
    unit = infer_period_unit(name, texts)
    if unit not in NUMERIC_PATTERNS:
        return False
    days = np.unique(parse_dates(texts, DateFormat(period_unit=unit)).values)
    if np.isnan(days).any():
        return False
    if match_pattern(texts, r"\.[1-9]").any() and not match_pattern(texts, r"^0|\.0\d$").any():
        # Without zero padding, 2024.1 could be a quarter or a fraction of a year.
        return False
    words = _split_words(name)
    if _find_unit_in_header(name) == unit:
        return True
    if unit == "month" and (is_time_column or words & _TIME_WORDS):
        return True
    years = extract_years(days)
    if years[0] == years[-1]:
        # A counter from 200001 to 200040 is not the weeks of 2000, but the time column is read as
        # such, since the next value that a forecast gets may be 200101.
        return is_time_column and unit == "week"
    if is_time_column:
        return True
    return not words & _CODE_WORDS and _is_calendar_series(days, unit)


def _is_calendar_series(days: np.ndarray, unit: PeriodUnit) -> bool:
    """Return whether the sorted `days` are evenly spaced in `unit`, or cover nearly all months."""
    steps = np.round(np.diff(days) / _DAYS_BY_UNIT[unit])
    is_regular = steps.min() * len(steps) >= MIN_COVERAGE * steps.sum()
    if is_regular and len(days) >= MIN_RUN_LENGTHS[unit] and np.diff(days).min() <= MAX_STEP_DAYS:
        return True
    months = days.astype("datetime64[D]").astype("datetime64[M]").astype(int) % 12
    return unit == "month" and len(np.unique(months)) >= MIN_DISTINCT_MONTHS


def are_version_numbers(texts: pa.Array) -> bool:
    """Return whether `texts` such as 1.2.10 lack the zero padding and day range of dates."""
    is_dotted = match_pattern(texts, _THREE_DOTTED_NUMBERS_PATTERN)
    if is_dotted.mean() <= 0.5 or match_pattern(texts, r"^0\d|\.0\d").any():
        return False
    parts = np.array([text.split(".") for text in texts.filter(is_dotted).to_pylist()], int)
    first = parts[:, 0]
    second = parts[:, 1]
    expected_day_count = 31 * (1 - (30 / 31) ** len(parts))

    def are_days(values: np.ndarray) -> bool:
        covers_month = len(np.unique(values)) >= MIN_DAY_COVERAGE * expected_day_count
        are_month_ends = values.min() >= 28
        return bool(12 < values.max() <= 31 and (covers_month or are_month_ends))

    is_day_first = are_days(first) and np.median(second) <= 12
    is_month_first = are_days(second) and first.max() <= 12 and len(np.unique(first)) > 2
    return not (is_day_first or is_month_first)


def _clean_numbers(texts: pa.Array) -> pa.Array:
    """Return `texts` as plain digits, without sentinels (999999) or rounded periods (2.02e+05)."""
    texts = normalize_digits(texts)
    is_sentinel = match_pattern(texts, r"^(0+|-1|9999\d\d)(\.0)?$")
    is_rounded = match_pattern(texts, r"^[12](\.\d{1,4})?[eE]\+?0*5$")
    return texts.filter(~(is_sentinel | is_rounded))


def _split_words(name: str) -> set[str]:
    """Return the lower-case words of `name`, which is in snake case, camel case or plain words."""
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)}


def _find_unit_in_header(name: str) -> PeriodUnit | None:
    words = _split_words(name)
    return next((unit for unit, keywords in _WORDS_BY_UNIT.items() if words & keywords), None)


def _are_year_ranges(texts: pa.Array) -> bool:
    """Return whether all `texts` are fiscal years or seasons, such as 2011/12 or 2011-2012."""
    if len(texts) < 2 or not match_pattern(texts, join_patterns(YEAR_RANGE_PATTERN)).all():
        return False
    return all(str(int(text[:4]) + 1).endswith(text[5:]) for text in texts.to_pylist())


def _infer_unit_of_named_months(texts: pa.Array) -> PeriodUnit | None:
    """Decide whether the number in `13-Jan` or `Jan-13` is a year or a day of the month.

    Choose the interpretation under which `texts` leave fewer gaps, or None if both are sparse.
    """
    pairs = set()
    for text in texts.to_pylist():
        for pattern in (NUMBER_MONTH_PATTERN, MONTH_NUMBER_PATTERN):
            if match := re.fullmatch(pattern, text.lower()):
                pairs.add((int(match["number"]), MONTH_NAMES.index(match["name"]) + 1))
    try:
        days = [date(LEAP_YEAR, month, number).toordinal() for number, month in pairs]
    except ValueError:
        return "month"
    month_coverage = _compute_coverage([12 * number + month for number, month in pairs])
    day_coverage = _compute_coverage(days)
    if max(month_coverage, day_coverage) < MIN_COVERAGE:
        return None
    is_one_month = len({month for _, month in pairs}) == 1
    if month_coverage > day_coverage or (month_coverage == day_coverage and not is_one_month):
        return "month"
    # 13-Dec, 14-Dec, ... could be consecutive days or year ends.
    return None if is_one_month else "day-of-year"


def _compute_coverage(ordinals: list[int]) -> float:
    """Return the fraction of an evenly spaced series that the distinct `ordinals` fill."""
    steps = np.diff(np.unique(ordinals))
    if not len(steps):
        return 0.0
    return float(np.gcd.reduce(steps) * len(steps) / steps.sum())
