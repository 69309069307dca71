"""Amounts and measurements are numbers, and masked codes and open-ended scales are categories."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ann_exp.errors import InputError
from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.parsing.numbers import MAGNITUDES, NumberFormat, parse_numbers
from tests.schema_inference.helpers import infer_column, parse_values

AMOUNTS = list(range(10, 3000, 17))
YEARS = list(map(str, range(1, 21)))


@given(
    st.integers(1, 99_999),
    st.sampled_from(sorted(MAGNITUDES)),
    st.sampled_from(["{} {}", "${}{}", "{} {}. €", "-₹{} {}", "(${} {})"]),
)
def test_amount_is_its_number_times_its_magnitude(cents, suffix, notation):
    text = notation.format(f"{cents / 100:.2f}", suffix.title())
    sign = -1 if text[0] in "-(" else 1
    (value,) = parse_numbers(pa.array([text]), NumberFormat(notation="magnitude")).values
    assert value == pytest.approx(sign * cents * MAGNITUDES[suffix] / 100, rel=1e-14)


def test_lakh_and_crore_share_one_scale():
    column = infer_column([*(f"{n}.25 Lakh" for n in range(10, 99)), "1.04 Cr"])
    assert parse_values(column, ["36.59 Lakh", "1.04 Cr", "85,000"]) == [3659e3, 104e5, 85e3]


@pytest.mark.parametrize("unit", ["Lakh", "m", "mm", "t"])
def test_suffix_that_all_cells_share_is_the_unit(unit):
    column = infer_column([f"{n}.5 {unit}" for n in range(40)])
    assert parse_values(column, [f"2.5 {unit}"]) == [2.5]


@pytest.mark.parametrize(
    "values",
    [
        [f"{n}xx" for n in range(100, 990, 9)],
        [f"{n}XXX" for n in range(10, 99)],
        [f"{n}**" for n in range(100, 990, 3)],
        ["<1", *YEARS, ">20", ""],
        [*YEARS * 10, "21+"],
        ["under 1 year", *(f"{n} years" for n in range(2, 30)), "30 or more"],
    ],
)
def test_masked_codes_and_open_ended_scales_are_categories(values):
    assert infer_column(values).kind == "category"


def test_detection_limit_among_many_measurements_raises():
    values = ["<0.1", *(str(n / 10) for n in range(1, 100))]
    with pytest.raises(InputError, match=r"'<0\.1' is not a number"):
        parse_values(infer_column(values), values)


@pytest.mark.parametrize(
    "notation",
    [
        "${:,}/mo",
        "£{:,} per week",
        "{} € / Monat",
        "Rs. {:,}/-",
        "Rs {:,}",
        "Rs.{}",
        "INR {:,}/-",
        "₹{:,}/-",
        "{:,}/-",
    ],
)
def test_rates_and_rupee_amounts_are_numbers(notation):
    values = [notation.format(amount) for amount in AMOUNTS]
    assert parse_values(infer_column(values), values) == AMOUNTS


def test_rupee_prefix_may_have_or_lack_its_point():
    column = infer_column([f"Rs {amount}" for amount in AMOUNTS])
    assert parse_values(column, ["Rs 500", "Rs.500", "Rs. 500/-"]) == [500, 500, 500]


def test_rate_with_different_period_raises():
    column = infer_column([f"${amount}/mo" for amount in AMOUNTS])
    with pytest.raises(InputError, match="is not a number in '/mo'"):
        parse_values(column, ["$3,000/yr"])


@pytest.mark.parametrize(
    ("notation", "zero"),
    [
        ("$ {:,.2f}", "$ -"),
        (" $   {:,.2f} ", " $    -   "),
        ("{:.2f} €", "-   €"),
        ("R$ {:.2f}", "R$ -"),
        ("USD {:,.2f}", "USD -"),
    ],
)
def test_accounting_dash_is_zero_and_bare_dash_is_missing(notation, zero):
    column = infer_column([*[zero] * 30, *map(notation.format, AMOUNTS)])
    values = parse_values(column, [zero, notation.format(1200), "-"])
    np.testing.assert_array_equal(values, [0, 1200, np.nan])


def test_accounting_dash_in_different_currency_raises():
    column = infer_column([f"€{amount}" for amount in AMOUNTS])
    with pytest.raises(InputError, match="is not in €"):
        parse_values(column, ["$ -"])


@pytest.mark.parametrize(
    ("column", "text"),
    [
        (Column("extra", "number", number_format=NumberFormat("R$", currency="$")), "R$ -"),
        (Column("extra", "number", ("$ -",), number_format=NumberFormat(currency="$")), "$ -"),
    ],
)
def test_stored_format_keeps_accounting_dash_missing(column, text):
    assert np.isnan(parse_values(column, [text])).all()


@pytest.mark.parametrize(
    ("small_notation", "large_notation"),
    [("{}m", "{:.1f}km"), ("{}g", "{:.0f}kg"), ("{}ms", "{:.1f}s"), ("${}/mo", "${:.0f}/yr")],
)
@pytest.mark.parametrize("max_amount", [1100, 3000])
def test_mixed_units_raise_until_declared_category(small_notation, large_notation, max_amount):
    values = [
        small_notation.format(amount) if amount < 1000 else large_notation.format(amount / 1000)
        for amount in range(10, max_amount, 10)
    ]
    with pytest.raises(InputError, match=r"(?s)the unit of that column.*cannot mix units"):
        parse_values(infer_column(values), values)
    assert infer_column(values, kind="extra=category").kind == "category"


@pytest.mark.parametrize(
    "values",
    [[f"{row}{seat}" for row in range(1, 40) for seat in "GT"], ["250g", "500g", "1kg", "2kg"]],
)
def test_seats_and_few_package_sizes_are_categories(values):
    assert infer_column(values).kind == "category"
