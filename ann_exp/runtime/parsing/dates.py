"""Parse cells as timestamps, independently of the machine's clock, locale and time zone.

Numeric notations are rewritten as ISO 8601 for the vectorized `pandas.to_datetime`. Only the
remaining cells, such as those with month names, go to dateutil.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from .cells import Ambiguity, AmbiguityKind, ParsedCells, cast_to_text, is_missing, match_pattern
from .periods import MONTH_NAMES, PeriodUnit, rewrite_periods

type DateOrder = Literal["day-first", "month-first"]

DATE_ORDERS: tuple[DateOrder, ...] = ("day-first", "month-first")
LEAP_YEAR = 2000  # Every month and day is valid in this year.

_YEAR_LAST_PATTERN = r"^(\d{1,2})(?:[/-]|\. ?)(\d{1,2})(?:[/-]|\. ?)(\d{4}|\d{2})\b,?(.*)$"
_YEAR_FIRST_PATTERN = r"^\d{4}([-/.]\d\d?[-/.]\d\d?([ T]|$)|-\d\d$|\d{4}(T|$))"
_MONTH_NAME_PATTERN = r"(?i)(^|[^a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b"
_TWO_NUMBERS_OR_YEAR_PATTERN = r"\d+\D+\d\d|\d{4}"
_DAY = r"(0?[1-9]|[12]\d|3[01])"
_MONTH_ABBREVIATION = f"({'|'.join(MONTH_NAMES)})"
_CJK_MONTH_PATTERN = r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월]"
# These pairs of a pattern and its replacement are applied in order, before parsing.
_REWRITE_RULES = (
    # dateutil follows POSIX, where GMT+5 is five hours behind UTC. In exported data it is ahead.
    (r"(?:GMT|UTC) ?([+-]\d[\d:]*)(?: \(.*\))?$", r" \1"),
    # A hyphen between the date and the time.
    (r"^(\d{4}-\d\d-\d\d)-(\d\d:)", r"\1 \2"),
    # SAS writes 04SEP2023, 04SEP23, 04SEP2023:13:45:00 and SEP2023.
    (rf"(?i)^{_DAY}{_MONTH_ABBREVIATION}(\d{{4}}|\d\d)(?:[: ](\d\d?:.*))?$", r"\1-\2-\3 \4"),
    (rf"(?i)^{_MONTH_ABBREVIATION}((?:19|20)\d\d)$", r"01-\1-\2"),
    # Chinese, Japanese and Korean write 2020年10月5日 or 2020년 10월 5일, and months without a day.
    (rf"{_CJK_MONTH_PATTERN}$", r"\1-\2-01"),
    (rf"{_CJK_MONTH_PATTERN} ?(\d\d?) ?[日일]$", r"\1-\2-\3"),
    (rf"{_CJK_MONTH_PATTERN} ?(\d\d?) ?[日일] ?(\d\d?:.*)$", r"\1-\2-\3 \4"),
    # Excel writes a month as Sep-23.
    (r"^([A-Za-z]{3})-(\d\d)$", r"01-\1-\2"),
)
_DEFAULT_MAX_TWO_DIGIT_YEAR = 2068  # This is the pivot of POSIX `strptime`.
_PLACEHOLDER_YEAR = 4  # dateutil's default for a missing year: a leap year that no table has.
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECONDS_PER_DAY = 86_400

_ORDER_REMEDY = "Set the order with --date-order day-first or --date-order month-first."
_YEAR_REMEDY = "Write the year in full, or in training add --kind COLUMN=category."


@dataclass(frozen=True)
class DateFormat:
    """The date notation of a column, as inferred in training."""

    order: DateOrder | None = None
    # The last year of the 100-year window for two-digit years, or None if they are ambiguous.
    max_two_digit_year: int | None = _DEFAULT_MAX_TWO_DIGIT_YEAR
    # The year of dates that have none, or None if the year is required.
    default_year: int | None = None
    # The unit of periods such as 202405, which do not name theirs.
    period_unit: PeriodUnit | None = None


def parse_dates(
    cells: pa.Array,
    date_format: DateFormat,
    missing: Sequence[str] = (),
    order: DateOrder | None = None,
) -> ParsedCells:
    """Parse `cells` as days since 1970-01-01 UTC, and the markers in `missing` as NaN.

    `order` overrides `date_format.order`.
    """
    order = order or date_format.order
    encoded = pc.dictionary_encode(cast_to_text(cells))
    is_present = ~is_missing(encoded.dictionary, missing)
    texts = rewrite_periods(encoded.dictionary, date_format.period_unit)
    has_full_width_date = match_pattern(texts, "^[０-９]{4}[年년]")
    if has_full_width_date.any():
        texts = pc.if_else(has_full_width_date, pc.utf8_normalize(texts, "NFKC"), texts)
    for pattern, replacement in _REWRITE_RULES:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    texts, has_two_digit_year, implied_orders = _rewrite_year_first(
        texts, order, date_format.max_two_digit_year
    )

    days = np.full(len(texts), np.nan)
    is_numeric = match_pattern(texts, _YEAR_FIRST_PATTERN) & is_present
    days[is_numeric] = _parse_iso_8601(texts.filter(is_numeric))

    # dateutil is about a hundred times slower, so it gets only the remaining cells.
    has_month_name = (
        match_pattern(texts, _MONTH_NAME_PATTERN)
        & match_pattern(texts, _TWO_NUMBERS_OR_YEAR_PATTERN)
        & is_present
    )
    remaining_indices = np.flatnonzero((is_numeric | has_month_name) & np.isnan(days))
    remaining_texts = texts.take(remaining_indices).to_pylist()
    lacks_year = np.zeros(len(texts), bool)
    fallback_parser = _DateutilParser(date_format)
    for index, text in zip(remaining_indices, remaining_texts, strict=True):
        parsed = fallback_parser.parse_text(text)
        days[index] = parsed.days
        has_two_digit_year[index] |= parsed.has_two_digit_year
        lacks_year[index] = parsed.lacks_year

    is_parsed = ~np.isnan(days)
    indices = encoded.indices.to_numpy()
    ambiguities = [
        _find_order_ambiguity(implied_orders, order),
        *_find_year_ambiguities(date_format, has_two_digit_year, lacks_year),
    ]
    return ParsedCells(
        values=days[indices],
        is_invalid=(is_present & ~is_parsed)[indices],
        ambiguities=[
            ambiguity._replace(mask=(ambiguity.mask & is_parsed)[indices])
            for ambiguity in ambiguities
        ],
        proven_conventions=frozenset(implied_orders[is_parsed]) - {"", "either"},
    )


def extract_years(days: np.ndarray) -> np.ndarray:
    """Return the calendar year of each of `days`, which count from 1970-01-01."""
    years = np.floor(days).astype("datetime64[D]").astype("datetime64[Y]")
    return np.asarray(years.astype(int) + 1970)


def _parse_iso_8601(texts: pa.Array) -> np.ndarray:
    """Return `texts` as days since 1970, with NaN for those that are not in ISO 8601."""
    timestamps = pd.to_datetime(texts.to_pandas(), format="ISO8601", utc=True, errors="coerce")
    seconds = timestamps.dt.tz_localize(None).to_numpy().astype("datetime64[s]")
    return np.asarray((seconds - np.datetime64(0, "s")) / np.timedelta64(1, "D"))


def _find_order_ambiguity(implied_orders: np.ndarray, order: DateOrder | None) -> Ambiguity:
    """Flag the cells that contradict `order` or, if it is None, those that depend on it."""
    if order:
        return Ambiguity(
            kind=AmbiguityKind.DATE_ORDER_CONFLICT,
            mask=np.isin(implied_orders, DATE_ORDERS) & (implied_orders != order),
            problem=f"is not {order}",
            remedy=_ORDER_REMEDY,
        )
    return Ambiguity(
        kind=AmbiguityKind.DATE_ORDER,
        mask=implied_orders == "either",
        problem="could have the day or the month first",
        remedy=_ORDER_REMEDY,
    )


def _find_year_ambiguities(
    date_format: DateFormat, has_two_digit_year: np.ndarray, lacks_year: np.ndarray
) -> list[Ambiguity]:
    """Flag the cells with an incomplete year that `date_format` cannot complete."""
    ambiguities = []
    if not date_format.max_two_digit_year:
        ambiguities.append(
            Ambiguity(
                kind=AmbiguityKind.CENTURY,
                mask=has_two_digit_year,
                problem="could be in either of two centuries",
                remedy=_YEAR_REMEDY,
            )
        )
    if not date_format.default_year:
        ambiguities.append(
            Ambiguity(
                kind=AmbiguityKind.MISSING_YEAR,
                mask=lacks_year,
                problem="has no year",
                remedy=_YEAR_REMEDY,
            )
        )
    return ambiguities


def _expand_two_digit_years[Years: (int, np.ndarray)](years: Years, max_year: int | None) -> Years:
    """Return the two-digit `years` in the 100-year window that ends with `max_year`."""
    max_year = max_year or _DEFAULT_MAX_TWO_DIGIT_YEAR
    return max_year - (max_year - years) % 100  # type: ignore[no-any-return]


def _rewrite_year_first(
    texts: pa.Array, order: DateOrder | None, max_two_digit_year: int | None
) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """Rewrite day/month/year and month/day/year in `texts` as year-month-day.

    Also return a mask of the two-digit years, and the order that each text implies: a `DateOrder`,
    "either" if both are valid (`order` then decides), or "" if the order makes no difference.
    """
    is_year_last = match_pattern(texts, _YEAR_LAST_PATTERN)
    if not is_year_last.any():
        return texts, is_year_last, np.full(len(texts), "")
    first_text, second_text, year_text, time_text = (
        pc.if_else(is_year_last, pc.replace_substring_regex(texts, _YEAR_LAST_PATTERN, group), "0")
        for group in (r"\1", r"\2", r"\3", r"\4")
    )
    first, second, years = (
        np.asarray(text.cast(pa.int32())) for text in (first_text, second_text, year_text)
    )
    has_two_digit_year = is_year_last & (np.asarray(pc.binary_length(year_text)) == 2)
    full_years = pa.array(_expand_two_digit_years(years, max_two_digit_year))
    year_text = pc.if_else(has_two_digit_year, full_years.cast(pa.string()), year_text)

    # month.day.year is rare, so dots imply day-first unless `order` says otherwise.
    is_dotted = match_pattern(texts, r"^\d+\.") & (order != "month-first")
    implied_orders = np.select(
        [first == second, second > 12, (first > 12) | is_dotted],
        ["", "month-first", "day-first"],
        default="either",
    )
    is_month_first = implied_orders == "month-first"
    if order == "month-first":
        is_month_first |= implied_orders == "either"
    month_text = pc.if_else(is_month_first, first_text, second_text)
    day_text = pc.if_else(is_month_first, second_text, first_text)
    day_and_time = pc.binary_join_element_wise(day_text, time_text, "")
    rewritten = pc.binary_join_element_wise(year_text, month_text, day_and_time, "-")
    return pc.if_else(is_year_last, rewritten, texts), has_two_digit_year, implied_orders


class _ParsedDate(NamedTuple):
    days: float
    has_two_digit_year: bool = False
    lacks_year: bool = False


class _DateutilParser(parser.parserinfo):
    """A dateutil parser that takes no century, year or time zone name from the local machine."""

    def __init__(self, date_format: DateFormat) -> None:
        super().__init__()
        self.date_format = date_format
        self.has_two_digit_year = False

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """Override dateutil's hook, which would expand `year` relative to the current year."""
        self.has_two_digit_year = year < 100 and not century_specified
        if self.has_two_digit_year:
            return _expand_two_digit_years(year, self.date_format.max_two_digit_year)
        return year

    def parse_text(self, text: str) -> _ParsedDate:
        """Parse `text` as days since 1970, which are NaN if it is invalid."""
        self.has_two_digit_year = False
        default = datetime(_PLACEHOLDER_YEAR, 1, 1)
        try:
            timestamp = parser.parse(text, self, default=default, tzinfos=_get_utc_offset)
            lacks_year = timestamp.year == _PLACEHOLDER_YEAR
            if lacks_year:
                timestamp = timestamp.replace(year=self.date_format.default_year or LEAP_YEAR)
            elapsed = timestamp.replace(tzinfo=timestamp.tzinfo or UTC, microsecond=0) - _EPOCH
        except ValueError, OverflowError:
            return _ParsedDate(np.nan)
        # dateutil would take the 13 of 2024-13-01 for a day.
        has_invalid_month = re.match(r"\d{4}\D(1[3-9]|[2-9]\d)\D", text)
        days = np.nan if has_invalid_month else elapsed.total_seconds() / _SECONDS_PER_DAY
        return _ParsedDate(days, self.has_two_digit_year, lacks_year)


def _get_utc_offset(zone_name: str | None, offset_seconds: int | None) -> int | None:
    """Return `offset_seconds`. A `zone_name` such as CST without an offset is ambiguous."""
    if zone_name and offset_seconds is None:
        raise ValueError(f"{zone_name} could be any of several time zones")
    return offset_seconds
