"""Parse locale-formatted numbers: amounts, percentages, sizes, durations and values with units.

Plain numbers take one Arrow cast. Other columns are dictionary-encoded, and their distinct texts
are reduced to plain numbers with vectorized regular expressions.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .cells import (
    PLAIN_NUMBER_PATTERN,
    Ambiguity,
    AmbiguityKind,
    ParsedCells,
    cast_to_text,
    has_numeric_type,
    is_missing,
    match_pattern,
)
from .durations import parse_durations

type DecimalSeparator = Literal["point", "comma"]

MAX_SMALL_NUMBER = 100  # A column that stays below this would have to grow tenfold to reach 1,000.
MAX_BARE_FRACTION = 2.0  # Among percentages, a larger number without `%` is not a fraction.
RUPEE_PREFIX = "Rs."  # As a unit, this also matches `Rs`.
# The groups are the number and its suffix.
SIZE_PATTERN = r"(?i)^(.*\d)\s?(bn|[kmgt]b|[kmb])$"
_SIZE_FACTORS = {"k": 1e3, "m": 1e6, "b": 1e9, "g": 1e9, "t": 1e12}
MAGNITUDES = {
    **dict.fromkeys(["k", "thousand", "tsd"], 1e3),
    **dict.fromkeys(["万", "萬"], 1e4),
    **dict.fromkeys(["l", "lac", "lacs", "lakh", "lakhs"], 1e5),
    **dict.fromkeys(["m", "mm", "mn", "mln", "mio", "million", "millions"], 1e6),
    **dict.fromkeys(["cr", "crore", "crores"], 1e7),
    **dict.fromkeys(["亿", "億"], 1e8),
    **dict.fromkeys(["b", "bn", "bln", "mrd", "billion", "billions"], 1e9),
    **dict.fromkeys(["t", "tn", "trn", "trillion", "trillions"], 1e12),
}
# The groups are the number, its magnitude, and a closing currency sign or parenthesis.
_MAGNITUDE_PATTERN = rf"(?i)^(.*\d)\p{{Zs}}?({'|'.join(MAGNITUDES)})\.?(\p{{Zs}}?\p{{Sc}}|\))?$"
# The second form of digit grouping is the Indian one: 12,34,567.
_DECIMAL_POINT_PATTERN = (
    rf"^({PLAIN_NUMBER_PATTERN}|[+-]?[1-9](\d{{0,2}}(,\d{{3}})+|\d?(,\d\d)+,\d{{3}})(\.\d*)?)$"
)
_DECIMAL_COMMA_PATTERN = r"^[+-]?((\d+,?\d*|,\d+)(e[+-]?\d+)?|[1-9]\d{0,2}(\.\d{3})+(,\d*)?)$"
_AMBIGUOUS_SEPARATOR_PATTERN = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
# These pairs of a pattern and its replacement are applied in order, before parsing.
_REWRITE_RULES = (
    # Excel's accounting format writes zero as a currency sign and a dash, and pads the sign.
    (r"(\p{Sc})\p{Zs}{2,}", r"\1 "),
    (r"^(\p{Sc}\p{Zs}?[-–—]|[-–—]\p{Zs}*\p{Sc})$", "0"),
    # In South Asia, `/-` closes an amount.
    (r"(\d) ?/-$", r"\1"),
    # Currency and percent signs.
    (r"\p{Sc}\p{Zs}?|\p{Zs}?[\p{Sc}%]", ""),
    # Spaces and apostrophes as thousands separators. Matches cannot overlap, hence two passes.
    (r"(\d)[\p{Zs}'’](\d{3})(?:[\p{Zs}'’](\d{3}))?\b", r"\1\2\3"),
    (r"(\d)[\p{Zs}'’](\d{3})\b", r"\1\2"),
    # Negative numbers in parentheses, with a trailing minus or with a typographic minus.
    (r"^(?:\(([\d.,]+)\)|([\d.,]+)-|[−–]([\d.,].*))$", r"-\1\2\3"),
)


@dataclass(frozen=True)
class NumberFormat:
    """The number notation of a column, as inferred in training."""

    # The prefix or suffix of each number, such as kg.
    unit: str = ""
    # Examples are, in order: 1200; 1.2k or 3 MB; $2.4 B or 1.2 lakh; 0:20:00; R$ 12,50. In
    # "accounting" notation `unit` is a currency, and a dash beside it is zero and not missing.
    notation: Literal["plain", "size", "magnitude", "duration", "accounting"] = "plain"
    # None if no cell determined the decimal separator.
    decimal: DecimalSeparator | None = "point"
    # True for non-integers below `MAX_SMALL_NUMBER`, among which `1,225` cannot mean 1225.
    has_small_values: bool = False
    # The value of `1%`, or None if it is ambiguous.
    percent_scale: float | None = 0.01
    # The currency sign in training, if there was one. A different sign is then an error.
    currency: str = ""


def parse_numbers(
    cells: pa.Array,
    number_format: NumberFormat,
    missing: Sequence[str] = (),
    decimal: DecimalSeparator | None = None,
    *,
    flag_ambiguous: bool = False,
) -> ParsedCells:
    """Parse `cells` as float64, and the markers in `missing` as NaN. Infinity is invalid.

    `decimal` overrides `number_format.decimal`. If `flag_ambiguous` is true, report values such as
    `1,225`, whose separator could be decimal or thousands.
    """
    expects_point = (decimal or number_format.decimal) != "comma" and not flag_ambiguous
    parsed = _cast_plain_numbers(cells, expects_point)
    if parsed is None:
        parsed = _parse_formatted_numbers(
            cells, number_format, missing, decimal=decimal, flag_ambiguous=flag_ambiguous
        )
    values = parsed.values
    is_infinite = np.isinf(values)
    has_no_value = is_infinite | np.isin(values, parse_numeric_sentinels(missing))
    if has_no_value.any():
        values = np.where(has_no_value, np.nan, values)

    ambiguities = list(parsed.ambiguities)
    if number_format.unit == "%":
        is_large = abs(values) > MAX_BARE_FRACTION
        if is_large.any():
            is_bare = ~match_pattern(cast_to_text(cells), "%")
            ambiguities.append(_make_percent_ambiguity(is_large & is_bare))
    return parsed._replace(
        values=values, is_invalid=parsed.is_invalid | is_infinite, ambiguities=ambiguities
    )


def extract_magnitudes(texts: pa.Array) -> list[str]:
    """Return the magnitude suffix of each of `texts` in lower case, or "" if it has none."""
    return _extract_suffixes(texts, _MAGNITUDE_PATTERN)


def singularize_unit(unit: str) -> str:
    """Return `unit` in lower case without a plural s: `years` is `year`, but `ms` is not `m`."""
    if len(unit) > 2:
        return unit.lower().removesuffix("s")
    return unit.lower()


def parse_numeric_sentinels(missing: Sequence[str]) -> list[float]:
    """Return the missing-value markers in `missing` that are numbers."""
    return [float(marker) for marker in missing if re.fullmatch(PLAIN_NUMBER_PATTERN, marker)]


def _cast_plain_numbers(cells: pa.Array, expects_point: bool) -> ParsedCells | None:
    """Parse `cells` with one Arrow cast, which is the fast path. Return None if that fails."""
    if not has_numeric_type(cells):
        if not expects_point:
            return None
        cells = pc.if_else(pc.equal(pc.binary_length(cells), 0), None, cells)
    try:
        values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    return ParsedCells(values, np.zeros(len(values), bool))


def _parse_formatted_numbers(
    cells: pa.Array,
    number_format: NumberFormat,
    missing: Sequence[str],
    *,
    decimal: DecimalSeparator | None,
    flag_ambiguous: bool,
) -> ParsedCells:
    """Parse each distinct text of `cells` once. The parameters are those of `parse_numbers`."""
    encoded = pc.dictionary_encode(cast_to_text(cells))
    indices = encoded.indices.to_numpy()
    raw_texts = pc.utf8_lower(encoded.dictionary)
    has_full_width_digits = match_pattern(raw_texts, "[０-９]")
    raw_texts = pc.if_else(has_full_width_digits, pc.utf8_normalize(raw_texts, "NFKC"), raw_texts)

    texts = _strip_unit(raw_texts, number_format.unit)
    if number_format.notation == "accounting":
        had_unit = np.asarray(pc.not_equal(texts, raw_texts))
        texts = pc.if_else(had_unit & match_pattern(texts, "^[-–—]$"), "0", texts)
    is_present = ~(is_missing(raw_texts, missing) | is_missing(texts, missing))
    texts, multipliers = _split_multipliers(texts, number_format.notation)
    for pattern, replacement in _REWRITE_RULES:
        texts = pc.replace_substring_regex(texts, pattern, replacement)

    decimals = _parse_decimals(texts, is_present, number_format, decimal)
    values = decimals.values * multipliers
    if number_format.notation == "magnitude":
        # Round to 15 significant digits, since 1.1 * 1e5 is not exactly 110000.
        values = np.array([float(f"{value:.15g}") for value in values.tolist()])
    is_percent = match_pattern(raw_texts, "%") & (decimals.fits_point | decimals.fits_comma)
    # Divide, since 7 / 100 is exactly 0.07 and 7 * 0.01 is not.
    values[is_percent] /= 1 / (number_format.percent_scale or 1)
    if number_format.notation == "duration":
        values = np.where(np.isnan(values) & is_present, parse_durations(raw_texts), values)

    ambiguities = []
    if number_format.currency:
        ambiguities.append(_find_currency_conflict(raw_texts, number_format.currency))
    if flag_ambiguous and not number_format.has_small_values:
        ambiguities.append(_find_separator_ambiguity(texts, decimals))
    if number_format.percent_scale is None:
        ambiguities.append(_make_percent_ambiguity(is_percent))
    return ParsedCells(
        values=values[indices],
        is_invalid=(np.isnan(values) & is_present)[indices],
        ambiguities=[ambiguity._replace(mask=ambiguity.mask[indices]) for ambiguity in ambiguities],
        proven_conventions=decimals.proven_separators,
    )


def _strip_unit(texts: pa.Array, unit: str) -> pa.Array:
    """Remove the singular or plural of `unit` from both ends of the lower-case `texts`."""
    if not unit:
        return texts
    unit_pattern = rf"\Q{singularize_unit(unit)}\Es?"
    if unit == RUPEE_PREFIX:
        unit_pattern = rf"(?:{unit_pattern}|rs)"
    return pc.replace_substring_regex(texts, rf"^{unit_pattern}\s*|\s*{unit_pattern}$", "")


def _extract_suffixes(texts: pa.Array, pattern: str) -> list[str]:
    """Return the second group of `pattern` in each of `texts`, or "" if it does not match."""
    suffixes = pc.utf8_lower(pc.replace_substring_regex(texts, pattern, r"\2"))
    return list(pc.if_else(match_pattern(texts, pattern), suffixes, "").to_pylist())


def _split_multipliers(texts: pa.Array, notation: str) -> tuple[pa.Array, np.ndarray]:
    """Return `texts` without the suffixes of `notation`, and the factor that each stood for."""
    if notation == "size":
        suffixes = _extract_suffixes(texts, SIZE_PATTERN)
        factors = [_SIZE_FACTORS.get(suffix[:1], 1.0) for suffix in suffixes]
        return pc.replace_substring_regex(texts, SIZE_PATTERN, r"\1"), np.array(factors)
    if notation == "magnitude":
        factors = [MAGNITUDES.get(suffix, 1.0) for suffix in extract_magnitudes(texts)]
        return pc.replace_substring_regex(texts, _MAGNITUDE_PATTERN, r"\1\3"), np.array(factors)
    return texts, np.ones(len(texts))


class _ParsedDecimals(NamedTuple):
    """Parsed numbers, with masks of those that are valid with each decimal separator."""

    values: np.ndarray
    fits_point: np.ndarray
    fits_comma: np.ndarray

    @property
    def proven_separators(self) -> frozenset[str]:
        separators = set()
        if np.any(self.fits_point & ~self.fits_comma):
            separators.add("point")
        if np.any(self.fits_comma & ~self.fits_point):
            separators.add("comma")
        return frozenset(separators)


def _parse_decimals(
    texts: pa.Array,
    is_present: np.ndarray,
    number_format: NumberFormat,
    decimal: DecimalSeparator | None,
) -> _ParsedDecimals:
    """Parse `texts` with the separator `decimal`, or with either one if it is None.

    `number_format` decides for a text that is valid with both separators.
    """
    fits_point = match_pattern(texts, _DECIMAL_POINT_PATTERN) & is_present & (decimal != "comma")
    fits_comma = match_pattern(texts, _DECIMAL_COMMA_PATTERN) & is_present & (decimal != "point")
    if number_format.has_small_values:
        prefers_comma = match_pattern(texts, ",")
    else:
        prefers_comma = np.full(len(texts), number_format.decimal == "comma")
    point_texts = pc.replace_substring(texts, ",", "")
    comma_texts = pc.replace_substring(pc.replace_substring(texts, ".", ""), ",", ".")
    plain_texts = pc.if_else(fits_comma & (~fits_point | prefers_comma), comma_texts, point_texts)
    values = pc.if_else(fits_point | fits_comma, plain_texts, None).cast(pa.float64())
    return _ParsedDecimals(values.to_numpy(zero_copy_only=False), fits_point, fits_comma)


def _find_currency_conflict(texts: pa.Array, currency: str) -> Ambiguity:
    return Ambiguity(
        kind=AmbiguityKind.CURRENCY_CONFLICT,
        mask=match_pattern(texts, rf"[^\P{{Sc}}{currency}]"),
        problem=f"is not in {currency}",
        remedy="Convert each column to one currency.",
    )


def _find_separator_ambiguity(texts: pa.Array, decimals: _ParsedDecimals) -> Ambiguity:
    fits_both = decimals.fits_point & decimals.fits_comma
    return Ambiguity(
        kind=AmbiguityKind.DECIMAL_SEPARATOR,
        mask=fits_both & match_pattern(texts, _AMBIGUOUS_SEPARATOR_PATTERN),
        problem="could have a decimal mark or a thousands separator",
        remedy="Set the decimal separator with --decimal point or --decimal comma.",
    )


def _make_percent_ambiguity(mask: np.ndarray) -> Ambiguity:
    return Ambiguity(
        kind=AmbiguityKind.PERCENT_SCALE,
        mask=mask,
        problem="could be a fraction or a number of percentage points",
        remedy=(
            "Write every cell of that column with a percent sign, or every cell without, "
            "as in training."
        ),
    )
