"""Format numbers for readers, with thousands separators and without scientific notation."""

import math
from decimal import Decimal

MAGNITUDE_SUFFIXES = {"T": 1e12, "B": 1e9, "M": 1e6}


def format_number(number: float, digit_count: int = 3, *, show_sign: bool = False) -> str:
    """Round `number` to `digit_count` significant digits. `show_sign` also writes a plus."""
    if not math.isfinite(number):
        return str(number)
    rounded = Decimal(f"{number:.{digit_count}g}")
    return f"{rounded:+,f}" if show_sign else f"{rounded:,f}"


def abbreviate_number(number: float) -> str:
    """Format `number` in millions, billions or trillions, as in `1.5B`, if it is that large."""
    for suffix, magnitude in MAGNITUDE_SUFFIXES.items():
        if abs(number) >= magnitude:
            return format_number(number / magnitude, 10) + suffix
    return format_number(number, 10)


def format_percentage(fraction: float) -> str:
    """Format `fraction` as a percentage, with two significant digits if it is under 10%."""
    if abs(fraction) < 0.1:
        return f"{format_number(100 * fraction, 2)}%"
    return f"{fraction:,.0%}"
