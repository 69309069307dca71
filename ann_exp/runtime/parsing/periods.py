"""Recognize period notations by regular expression, and rewrite each as its start date.

A period is a year, half-year, quarter, month or week, as in `2024Q1` or `2024-W05`. The result
corresponds to `pandas.Period.start_time`.
"""

import re
from datetime import date, timedelta
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from .cells import match_pattern

# How to read the cells that do not name their unit. `202405` is a month or a week, and `13-Jan` is
# January 2013 or, in a "day-of-year" column, 13 January.
type PeriodUnit = Literal["year", "quarter", "month", "week", "day-of-year"]

YEAR_PATTERN = r"(?P<year>(?:1[6-9]|2[0-2])\d\d)"
MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_NAME = rf"(?P<name>{'|'.join(MONTH_NAMES)})"
_SHORT_YEAR = r"(?P<year>\d\d)"
_SEPARATOR = r"[ /._:-]?"
_MONTH = r"(?P<month>0?[1-9]|1[0-2])"
_PADDED_MONTH = r"(?P<month>0[1-9]|1[0-2])"
_QUARTER = r"(?P<quarter>[1-4])"
_WEEK = r"(?P<week>[0-4]?\d|5[0-3])"
_PADDED_WEEK = r"(?P<week>0[1-9]|[1-4]\d|5[0-3])"
_ZERO_FRACTION = r"(?:\.0)?"  # pandas writes 202401.0 in a column that has a missing value
_WEEK_WORD = r"(?:w|wk|cw|kw|week) ?"

MONTH_PATTERNS = (
    rf"{YEAR_PATTERN}{_SEPARATOR}m{_MONTH}",
    rf"m{_MONTH}[ /._-]{YEAR_PATTERN}",
    rf"{YEAR_PATTERN}[/-]{_MONTH}",
    rf"{_MONTH}[/-]{YEAR_PATTERN}",
)
NUMBER_MONTH_PATTERN = rf"(?P<number>\d\d?)[ /-]{_MONTH_NAME}"
MONTH_NUMBER_PATTERN = rf"{_MONTH_NAME}[ /'-]'?(?P<number>\d\d?)"
YEAR_RANGE_PATTERN = rf"{YEAR_PATTERN}[/-](?P<end>\d\d|\d{{4}})"
# Periods that are also plain numbers. pandas reads the month 2024.10 as the number 2024.1.
NUMERIC_PATTERNS: dict[PeriodUnit, tuple[str, ...]] = {
    "month": (
        rf"{YEAR_PATTERN}{_PADDED_MONTH}{_ZERO_FRACTION}",
        rf"{YEAR_PATTERN}\.{_PADDED_MONTH}",
        rf"{YEAR_PATTERN}\.(?P<october>1)",
        rf"{_MONTH}\.{YEAR_PATTERN}",
    ),
    "week": (rf"{YEAR_PATTERN}{_PADDED_WEEK}{_ZERO_FRACTION}",),
    "quarter": (rf"{YEAR_PATTERN}{_QUARTER}{_ZERO_FRACTION}",),
}
_EXPLICIT_PATTERNS = (
    *MONTH_PATTERNS,
    rf"(?:fy ?)?{YEAR_PATTERN}{_SEPARATOR}q{_QUARTER}",
    rf"(?:fy ?)?{_SHORT_YEAR}{_SEPARATOR}q{_QUARTER}",
    rf"q{_QUARTER}{_SEPARATOR}(?:fy ?)?{YEAR_PATTERN}",
    rf"q{_QUARTER}(?:[ /-]?(?:'|fy ?)|[ /-]){_SHORT_YEAR}",
    rf"{_QUARTER}q{_SEPARATOR}{YEAR_PATTERN}",
    rf"{_QUARTER}q'?{_SHORT_YEAR}",
    rf"{YEAR_PATTERN}{_SEPARATOR}[hs](?P<half>[12])",
    rf"[hs](?P<half>[12]){_SEPARATOR}{YEAR_PATTERN}",
    rf"{YEAR_PATTERN}{_SEPARATOR}{_WEEK_WORD}{_WEEK}",
    rf"{YEAR_PATTERN}-?w{_PADDED_WEEK}-?(?P<weekday>[1-7])",
    rf"{_WEEK_WORD}{_WEEK},?[ /._-]{YEAR_PATTERN}",
    r"(?P<start>\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d",  # a weekly pandas Period
)
_PATTERNS_BY_UNIT: dict[PeriodUnit | None, tuple[str, ...]] = {
    None: (),
    "year": (YEAR_PATTERN, YEAR_RANGE_PATTERN),
    "quarter": NUMERIC_PATTERNS["quarter"],
    "month": (*NUMERIC_PATTERNS["month"], NUMBER_MONTH_PATTERN, MONTH_NUMBER_PATTERN),
    "week": (*NUMERIC_PATTERNS["week"], rf"{YEAR_PATTERN}[/-]{_WEEK}"),
    "day-of-year": (NUMBER_MONTH_PATTERN, MONTH_NUMBER_PATTERN),
}


def join_patterns(*patterns: str) -> str:
    """Return one case-insensitive RE2 pattern that matches a whole cell with any of `patterns`."""
    return "(?i)^(?:" + re.sub(r"\?P<\w+>", "?:", "|".join(patterns)) + ")$"


def normalize_digits(texts: pa.Array) -> pa.Array:
    """Return `texts` as plain ASCII digits: `202,401` and `2.02401e+05` are `202401`.

    Scientific notation with fewer than six digits may be rounded, so it is left unchanged.
    """
    is_full_width = match_pattern(texts, "^[０-９]+$")
    if is_full_width.any():
        texts = pc.if_else(is_full_width, pc.utf8_normalize(texts, "NFKC"), texts)
    texts = pc.replace_substring_regex(texts, r"^(\d)\.(\d{5})0*[eE]\+?0*5$", r"\1\2")
    return pc.replace_substring_regex(texts, r"^(\d{3})[,.'’\p{Zs}](\d{3})$", r"\1\2")


def rewrite_periods(texts: pa.Array, unit: PeriodUnit | None) -> pa.Array:
    """Replace each period in `texts` by its first day, in a notation that `parse_dates` reads.

    `unit` resolves the cells that do not name one. Other cells are returned unchanged.
    """
    if unit in NUMERIC_PATTERNS:
        texts = normalize_digits(texts)
    patterns = (*_PATTERNS_BY_UNIT[unit], *_EXPLICIT_PATTERNS)
    is_period = match_pattern(texts, join_patterns(*patterns))
    if not is_period.any():
        return texts
    first_days = []
    for text in texts.filter(is_period).to_pylist():
        matches = (re.fullmatch(pattern, text, re.IGNORECASE) for pattern in patterns)
        match = next(filter(None, matches), None)
        first_days.append(_format_first_day(match.groupdict(), unit) if match else text)
    return pc.replace_with_mask(texts, pa.array(is_period), pa.array(first_days, pa.string()))


def _format_first_day(fields: dict[str, str], unit: PeriodUnit | None) -> str:
    """Format the first day of the period whose regex groups are `fields`."""
    if "start" in fields:
        return fields["start"]
    if "name" in fields:
        if unit == "day-of-year":
            return f"{fields['name']} {int(fields['number'])} 00:00"
        return f"01-{fields['name']}-{int(fields['number']):02}"
    year = fields["year"]
    if "week" in fields:
        # Weeks 0 and 53 of other calendars continue the count, although ISO 8601 may lack them.
        offset = timedelta(weeks=int(fields["week"]) - 1, days=int(fields.get("weekday", 1)) - 1)
        return (date.fromisocalendar(int(year), 1, 1) + offset).isoformat()
    month = int(fields.get("month", 1))
    if "october" in fields:
        month = 10
    elif "quarter" in fields:
        month = 3 * int(fields["quarter"]) - 2
    elif "half" in fields:
        month = 6 * int(fields["half"]) - 5
    if len(year) == 2:  # `parse_dates` resolves the century
        return f"01-{MONTH_NAMES[month - 1]}-{year}"
    return f"{year}-{month:02}-01"
