"""Infer a column's number or date format from a sample of its distinct training cells.

A number format has a unit, notation, decimal separator, currency and percent scale. A date format
has a day/month order and a century. The model stores both, and parses all later rows with them.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ann_exp.errors import InputError
from ann_exp.runtime.parsing.cells import (
    AmbiguityKind,
    cast_to_text,
    has_numeric_type,
    is_missing,
    match_pattern,
)
from ann_exp.runtime.parsing.dates import (
    DATE_ORDERS,
    LEAP_YEAR,
    DateFormat,
    DateOrder,
    extract_years,
    parse_dates,
)
from ann_exp.runtime.parsing.durations import parse_durations
from ann_exp.runtime.parsing.numbers import (
    MAGNITUDES,
    MAX_BARE_FRACTION,
    MAX_SMALL_NUMBER,
    RUPEE_PREFIX,
    SIZE_PATTERN,
    DecimalSeparator,
    NumberFormat,
    extract_magnitudes,
    parse_numbers,
    singularize_unit,
)
from ann_exp.runtime.parsing.table import Table
from ann_exp.schema_inference.date_notation import infer_period_unit

MAX_NUMERIC_LEVEL_COUNT = 20  # This many distinct numbers may be the levels of a category.
MAX_PARSE_ERROR_FRACTION = 0.05
MAX_SAMPLE_TEXTS = 2_000
MAX_MEASUREMENT_UNITS = 4  # More distinct suffixes are parts of codes.
# The window for two-digit years is centred in the century from this year, whatever the date is.
MIN_CENTER_YEAR = 1945
MIN_CENTURY_GAP_YEARS = 10  # Without such a gap, two-digit years could span two centuries.

CURRENCY_SIGN_PATTERN = "[$€£¥₹₩₽₺]"
# Each alternative captures the unit in its only group.
_UNIT_PATTERN = re.compile(
    rf"""
    # A currency code needs cents or `/-` after its amount, since `SKU 123` is a code.
    ([A-Z]{{1,2}}\$|[A-Z]{{3}}) \ ? -? [\d.,]+ (?: [.,]\d\d (?:\ ?/-)? | \ ?/- )
    # Rs. 1,506/-
    | (Rs\.?) \ ? -? \d[\d.,]* (?:\ ?/-)?
    # 12.5 kg
    | -? \d[\d.,]* \ ? ([A-Za-zµ][A-Za-z/²]{{0,5}} | °[CF]?)
    # $260/mo or 260 € per month
    | -? (?: {CURRENCY_SIGN_PATTERN} \ ? \d[\d.,]* | \d[\d.,]* \ ? {CURRENCY_SIGN_PATTERN} )
        \ ? ((?: /\ ? | per\  ) [A-Za-z][A-Za-z²]{{0,9}}\.?)
    """,
    re.VERBOSE,
)
_MASKED_CODE_PATTERN = r"^\d+([xX*#]{2,}|[*#])$|^\d{4,}[xX]$"
_CURRENCY_PREFIX_PATTERN = re.compile(r"(Rs\.?|[A-Z]{1,2}\$|[A-Z]{3}) ?-?\d")
# Without a currency these may be metres, litres or tonnes, or belong to a code such as seat 12B.
_AMBIGUOUS_MAGNITUDES = {"k", "l", "m", "mm", "b", "t"}
# The units of one family measure the same physical quantity.
_UNIT_FAMILIES = (
    {"nm", "µm", "um", "mm", "cm", "m", "km", "in", "inch", "ft", "feet", "yd", "mi", "mile"},
    {"mm²", "cm²", "m²", "km²", "ft²", "sqm", "sqft", "sqyd", "ha", "acre"},
    {"µl", "ml", "cl", "dl", "l", "cc", "oz", "gal"},
    {"µg", "mcg", "mg", "g", "gm", "kg", "t", "ton", "tonne", "oz", "lb"},
    {"m/s", "km/h", "kmh", "kph", "mph", "kn", "knot"},
    {"w", "kw", "mw", "gw", "hp", "bhp", "ps"},
    {"wh", "kwh", "mwh", "gwh", "j", "kj", "mj", "cal", "kcal"},
    {"hz", "khz", "mhz", "ghz"},
    {"pa", "hpa", "kpa", "mpa", "mbar", "bar", "psi"},
    {"bps", "kbps", "mbps", "gbps"},
    {"ns", "µs", "us", "ms", "s"},
    {"°c", "°f"},
)
# This matches a point that cannot be a thousands separator.
_DECIMAL_POINT_PATTERN = r"\.(\d{0,2}|\d{4,})$|(^|\D)0?\.|\d{4}\."


def is_within_parse_error_tolerance(error_count: int, cell_count: int) -> bool:
    """Return whether `error_count` of `cell_count` cells are few enough to be data errors."""
    max_error_count = max(MAX_PARSE_ERROR_FRACTION * cell_count, 2)
    return error_count <= max_error_count and 4 * error_count < cell_count


def has_tolerable_errors(is_error: np.ndarray) -> bool:
    """Apply `is_within_parse_error_tolerance` to the mask `is_error`."""
    return is_within_parse_error_tolerance(int(is_error.sum()), len(is_error))


def sample_distinct_texts(cells: pa.Array, missing: Sequence[str]) -> pa.Array:
    """Return the distinct texts of a strided sample of `cells`, except those that are `missing`."""
    stride = 1 + len(cells) // (10 * MAX_SAMPLE_TEXTS)
    texts = cast_to_text(pc.unique(cells.take(np.arange(0, len(cells), stride))))
    return texts.filter(~is_missing(texts, missing))[:MAX_SAMPLE_TEXTS]


def infer_number_notation(table: Table, name: str, missing: Sequence[str]) -> NumberFormat:
    """Infer the unit and notation of the column `name`, whose missing markers are `missing`.

    `infer_number_format` adds the other fields, once all numeric columns of `table` are known.
    """
    if table.storage_types.get(name) == "duration":
        return NumberFormat(notation="duration")
    if has_numeric_type(table.columns[name]):
        return NumberFormat()
    texts = sample_distinct_texts(table.columns[name], missing)
    if not match_pattern(texts, r"[^\d.,+-]").any() or are_masked_codes(texts):
        return NumberFormat()
    return (
        _infer_size_format(texts)
        or _infer_magnitude_format(texts)
        or _infer_unit_format(texts)
        or NumberFormat()
    )


def are_masked_codes(texts: pa.Array) -> bool:
    """Return whether most `texts` are digits with a masked end, such as the postcode 860xx."""
    return bool(match_pattern(texts, _MASKED_CODE_PATTERN).mean() > 0.5)


def _infer_size_format(texts: pa.Array) -> NumberFormat | None:
    """Return the format of sizes such as `1.2k` or `3 MB`, or None for other `texts`."""
    has_suffix = match_pattern(texts, SIZE_PATTERN)
    suffix_texts = pc.replace_substring_regex(texts.filter(has_suffix), SIZE_PATTERN, r"\2")
    suffixes = set(suffix_texts.to_pylist())
    # `1.8 m` beside `1.7` is in metres, and not in millions.
    if has_suffix.sum() <= MAX_NUMERIC_LEVEL_COUNT or suffixes == {"m"}:
        return None
    # One suffix on every cell is a unit. Integers with one letter each are codes, such as seat 12B.
    if has_suffix.all() and (len(suffixes) == 1 or not match_pattern(texts, r"[.,]|\pL\pL").any()):
        return None
    size_format = NumberFormat(notation="size")
    is_invalid = parse_numbers(texts, size_format).is_invalid
    return size_format if has_tolerable_errors(is_invalid) else None


def _infer_magnitude_format(texts: pa.Array) -> NumberFormat | None:
    """Return the format of amounts such as `$2.4 B` or `1.2 Lac`, or None for other `texts`."""
    suffixes = extract_magnitudes(texts)
    used_suffixes = set(suffixes) - {""}
    if not used_suffixes or len(texts) < 3:
        return None
    prefix = _find_currency_prefix(texts)
    has_currency = match_pattern(texts, r"\p{Sc}").any() or (
        prefix and match_pattern(texts, r"\d[., ]").any()
    )
    if not has_currency and used_suffixes <= _AMBIGUOUS_MAGNITUDES:
        return None
    magnitude_format = NumberFormat(unit=prefix, notation="magnitude")
    parsed = parse_numbers(texts, magnitude_format)
    has_many_values = len(texts) > MAX_NUMERIC_LEVEL_COUNT
    if parsed.is_invalid.any() and not (
        has_many_values and has_tolerable_errors(parsed.is_invalid)
    ):
        return None
    if len(used_suffixes) == 1 and not has_currency and has_many_values:
        # A suffix that all cells share is the column's unit. So it is if the few cells without it
        # are as small as the other cells' digits: 3.1 among `2.4 million` means 3.1 million.
        is_bare = np.array(suffixes) == ""
        absolute_values = np.nan_to_num(abs(parsed.values))
        max_mantissa = absolute_values[~is_bare].max() / MAGNITUDES[used_suffixes.pop()]
        is_suffix_implied = absolute_values[is_bare].max(initial=0) <= max_mantissa
        if is_suffix_implied and has_tolerable_errors(is_bare) and _extract_units(texts):
            return None
    return magnitude_format


def _find_currency_prefix(texts: pa.Array) -> str:
    """Return the commonest prefix such as `Rs.` or `USD` if most `texts` have one, or else ""."""
    matches = map(_CURRENCY_PREFIX_PATTERN.match, texts.to_pylist())
    prefix_counts = Counter(_normalize_unit(match[1]) for match in matches if match)
    if 2 * prefix_counts.total() <= len(texts):
        return ""
    return prefix_counts.most_common(1)[0][0]


def _extract_units(texts: pa.Array) -> list[str]:
    """Return the unit of each of `texts` that is a number with a unit."""
    matches = map(_UNIT_PATTERN.fullmatch, texts.to_pylist())
    return [_normalize_unit("".join(match.groups(""))) for match in matches if match]


def _normalize_unit(unit: str) -> str:
    """Return `Rs` as `Rs.`, so that the point of `Rs.500` is never taken for a decimal point."""
    return RUPEE_PREFIX if unit == "Rs" else unit


def _infer_unit_format(texts: pa.Array) -> NumberFormat | None:
    """Return the format of durations or of numbers with a unit, or None for other `texts`."""
    units = _extract_units(texts)
    unit_counts = Counter(map(singularize_unit, units))
    if _are_mixed_units(units, len(texts)):
        # With the commonest unit as the column's, parsing reports the cells in other units.
        return _make_unit_format(texts, units, unit_counts.most_common(1)[0][0])
    is_duration = ~np.isnan(parse_durations(pc.utf8_lower(texts)))
    has_single_unit = len(unit_counts) == 1 and len(units) >= is_duration.sum()
    if not has_single_unit and has_tolerable_errors(~is_duration):
        return NumberFormat(notation="duration")
    if len(units) <= MAX_NUMERIC_LEVEL_COUNT:
        return None
    if not is_within_parse_error_tolerance(len(texts) - len(units), len(texts)):
        return None
    ((main_unit, main_count),) = unit_counts.most_common(1)
    # Among measurements, a second unit is a parse error. But seats such as `12A` are codes.
    are_measurements = (
        len(unit_counts) <= MAX_MEASUREMENT_UNITS and match_pattern(texts, r"\d[ .,]").mean() > 0.5
    )
    if are_measurements or is_within_parse_error_tolerance(len(texts) - main_count, len(texts)):
        return _make_unit_format(texts, units, main_unit)
    return None


def _are_mixed_units(units: Sequence[str], text_count: int) -> bool:
    """Return whether nearly all of `text_count` texts have `units`, which differ in scale."""
    distinct_units = set(map(singularize_unit, units))
    if len(distinct_units) < 2 or len(units) <= MAX_NUMERIC_LEVEL_COUNT:
        return False
    if not is_within_parse_error_tolerance(text_count - len(units), text_count):
        return False
    if all(len(unit) == 1 for unit in distinct_units):
        return False  # These may be codes, such as the seats 12G and 12T.
    are_rates = all(unit.startswith(("/", "per ")) for unit in distinct_units)
    return are_rates or any(
        distinct_units <= set(map(singularize_unit, family)) for family in _UNIT_FAMILIES
    )


def _make_unit_format(texts: pa.Array, units: Sequence[str], singular_unit: str) -> NumberFormat:
    """Return the format of `texts`, with `singular_unit` as it is first spelled in `units`."""
    unit = next(unit for unit in units if singularize_unit(unit) == singular_unit)
    is_currency = unit == _find_currency_prefix(texts)
    return NumberFormat(unit, notation="accounting" if is_currency else "plain")


def describe_clock_format(texts: pa.Array) -> str:
    """Return a note for a column's reason if `texts` have times such as 5:10, or else ""."""
    if match_pattern(texts, r"^\d+:\d\d$").any():
        return "; 5:10 is h:mm, so write 0:05:10 for minutes"
    return ""


def detect_decimal_separators(
    cells: pa.Array, number_format: NumberFormat, missing: Sequence[str]
) -> frozenset[str]:
    """Return the decimal separators that are the only valid one for at least one of `cells`."""
    if has_numeric_type(cells):
        has_decimal_point = np.any(cells.to_numpy(zero_copy_only=False) % 1 > 0)
    else:
        texts = sample_distinct_texts(cells, missing)
        if match_pattern(texts, r"[^\d.-]").any():
            parsed = parse_numbers(texts, number_format, missing, flag_ambiguous=True)
            return parsed.proven_conventions
        has_decimal_point = match_pattern(texts, _DECIMAL_POINT_PATTERN).any()
    return frozenset({"point"}) if has_decimal_point else frozenset()


def infer_number_format(
    number_format: NumberFormat,
    table: Table,
    name: str,
    *,
    missing: Sequence[str],
    proven_separators: Collection[str],
) -> NumberFormat:
    """Add the separator, currency and scale of the column `name` to its `number_format`.

    `proven_separators` are those of the column or, if it proves none, those of all of `table`.
    """
    cells = table.columns[name]
    texts = sample_distinct_texts(cells, missing)
    separator = _choose_decimal_separator(table, texts, proven_separators)
    number_format = replace(number_format, decimal=separator, currency=_find_currency_sign(texts))
    if not (table.decimal or has_numeric_type(cells)) and _may_group_thousands(texts):
        example = texts.filter(match_pattern(texts, r"\."))[0]
        raise InputError(
            f"{table.source}: column {name!r} has cells such as {example} beside integers in the "
            "hundreds, so its points may separate thousands. Set the decimal separator with "
            "--decimal point or --decimal comma."
        )
    absolute_values = abs(parse_numbers(cells, number_format, missing, table.decimal).values)
    absolute_values = absolute_values[~np.isnan(absolute_values)]
    if not len(absolute_values):
        return number_format
    is_small = absolute_values.max() < MAX_SMALL_NUMBER and np.any(absolute_values % 1)
    has_small_values = bool(separator and not table.decimal and is_small)
    number_format = replace(number_format, has_small_values=has_small_values)

    is_percent = match_pattern(texts, "%")
    if not is_percent.any():
        return replace(number_format, percent_scale=_infer_percent_scale(absolute_values))
    rejects_bare_numbers = absolute_values.max() <= MAX_BARE_FRACTION or not is_percent.all()
    if rejects_bare_numbers and not number_format.unit:
        # With this unit a bare 12 is ambiguous, since it could be 12% or 1,200%.
        return replace(number_format, unit="%")
    return number_format


def _choose_decimal_separator(
    table: Table, texts: pa.Array, proven_separators: Collection[str]
) -> DecimalSeparator | None:
    """Return the separator for the column `texts` of `table`, or None if nothing determines it."""
    if table.decimal:
        return table.decimal
    if set(proven_separators) == {"comma"}:
        return "comma"
    has_evidence = bool(proven_separators) or not table.has_non_comma_delimiter
    if has_evidence and match_pattern(texts, "[.,]").any():
        return "point"
    return None


def _find_currency_sign(texts: pa.Array) -> str:
    """Return the commonest currency sign in `texts`, or "" if there is none."""
    signs = pc.extract_regex(texts, r"(?P<sign>\p{Sc})").drop_null().field(0)
    sign_counts = Counter(signs.to_pylist())
    return str(max(sign_counts, key=sign_counts.__getitem__, default=""))


def _infer_percent_scale(absolute_values: np.ndarray) -> float | None:
    """Return the value of `1%` in a column whose `absolute_values` had no percent signs.

    It is 0.01 among fractions, 1 among percentage points, and None if they could be either.
    """
    median, upper_decile = np.quantile(absolute_values, [0.5, 0.9])
    if upper_decile <= 1.5:
        return 0.01
    if median >= 3:
        return 1.0
    return None


def _may_group_thousands(texts: pa.Array) -> bool:
    """Return whether `texts` such as 950 and 1.200 could be integers with a thousands point."""
    is_grouped = match_pattern(texts, r"^[1-9]\d?\.\d{3}$")
    is_in_hundreds = match_pattern(texts, r"^[1-9]\d\d$")
    is_below_thousand = match_pattern(texts, r"^\d{1,3}$")
    return bool(
        is_grouped.any() and is_in_hundreds.any() and np.all(is_grouped | is_below_thousand)
    )


def infer_date_format(table: Table, name: str, missing: Sequence[str]) -> DateFormat:
    """Infer the period unit, the date order and the century of the column `name` of `table`."""
    cells = pc.unique(table.columns[name])
    period_unit = infer_period_unit(name, sample_distinct_texts(cells, missing))
    date_format = DateFormat(table.date_order, max_two_digit_year=None, period_unit=period_unit)
    parsed = parse_dates(cells, date_format, missing)

    def count_conflicts(order: DateOrder) -> int:
        reparsed = parse_dates(cells, date_format, missing, order=order)
        return int(reparsed.get_ambiguity_mask(AmbiguityKind.DATE_ORDER_CONFLICT).sum())

    order = table.date_order
    if not order and parsed.proven_conventions:
        orders = [proven for proven in DATE_ORDERS if proven in parsed.proven_conventions]
        order = min(orders, key=count_conflicts) if len(orders) > 1 else orders[0]

    has_year = ~np.isnan(parsed.values) & ~parsed.get_ambiguity_mask(AmbiguityKind.MISSING_YEAR)
    if not has_year.any():
        return DateFormat(order, default_year=LEAP_YEAR, period_unit=period_unit)
    has_full_year = has_year & ~parsed.get_ambiguity_mask(AmbiguityKind.CENTURY)
    if has_full_year.any():
        max_year = _infer_pivot_from_full_years(extract_years(parsed.values[has_full_year]))
    else:
        max_year = _infer_pivot_from_two_digit_years(extract_years(parsed.values[has_year]))
    return DateFormat(order, max_two_digit_year=max_year, period_unit=period_unit)


def _infer_pivot_from_full_years(years: np.ndarray) -> int | None:
    """Return the end of the century centred on `years`, or None if too many lie outside it."""
    max_year = int(np.median(years)) + 50
    coverage = np.mean((years <= max_year) & (years > max_year - 100))
    return max_year if coverage >= 1 - MAX_PARSE_ERROR_FRACTION else None


def _infer_pivot_from_two_digit_years(years: np.ndarray) -> int | None:
    """Return the end of the century centred on `years`, which start after their widest gap.

    Only the last two digits of `years` count. Return None if there is no wide gap.
    """
    last_digits = np.unique(years % 100)
    gaps = np.diff(last_digits, prepend=last_digits[-1] - 100)
    if gaps.max() < MIN_CENTURY_GAP_YEARS:
        return None
    center = int(last_digits[gaps.argmax()] + (100 - gaps.max()) // 2)
    return MIN_CENTER_YEAR + (center - MIN_CENTER_YEAR) % 100 + 50
