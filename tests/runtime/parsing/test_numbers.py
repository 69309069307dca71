"""Formatted numbers are parsed in any locale, and invalid or ambiguous cells are flagged."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ann_exp.runtime.parsing.cells import AmbiguityKind
from ann_exp.runtime.parsing.numbers import NumberFormat, parse_numbers
from tests.runtime.parsing.helpers import list_ambiguous_indices

NAN = np.nan
POINT = NumberFormat()
COMMA = NumberFormat(decimal="comma")


@pytest.mark.parametrize(
    ("cells", "number_format", "expected"),
    [
        (["1.5", " 2 ", "", "NA", " ", "1e3"], POINT, [1.5, 2, NAN, NAN, NAN, 1000]),
        (["1,234.5", "1,234"], POINT, [1234.5, 1234]),
        (["1.234,5", "1.234", "1,234"], COMMA, [1234.5, 1234, 1.234]),
        (["0,123", "1,234"], NumberFormat(has_small_values=True), [0.123, 1.234]),
        (["1 234 567,8", "1\xa0234", "1'234"], POINT, [1234567.8, 1234, 1234]),
        (["１２．５"], POINT, [12.5]),
        (["12,34,567.5"], POINT, [1234567.5]),
        (["$1,200.50", "(3.5)", "−4", "5-", "12%", "-$2"], POINT, [1200.5, -3.5, -4, -5, 0.12, -2]),
        (["1.2k", "950", "3 MB"], NumberFormat(notation="size"), [1200, 950, 3e6]),
        (
            ["1:10:24", "4:03 pm", "17h 50m", "0:00:01.250"],
            NumberFormat(notation="duration"),
            [4224, 57780, 64200, 1.25],
        ),
        (["70 hp", "null hp"], NumberFormat("hp"), [70, NAN]),
    ],
)
def test_formatted_numbers_are_parsed(cells, number_format, expected):
    parsed = parse_numbers(pa.array(cells), number_format)
    np.testing.assert_array_equal(parsed.values, expected)
    assert not parsed.is_invalid.any()
    assert list_ambiguous_indices(parsed) == []


@pytest.mark.parametrize(
    "cell", ["12abc", "1.2.3", "1,23,4", "inf", "1e999", "#DIV/0!", "1 2", "0x10"]
)
def test_non_numeric_cell_is_invalid(cell):
    assert parse_numbers(pa.array(["1.5", cell]), POINT).is_invalid.tolist() == [False, True]


def test_ambiguous_separator_is_flagged():
    parsed = parse_numbers(pa.array(["1,234", "12"]), POINT, flag_ambiguous=True)
    assert list_ambiguous_indices(parsed) == [0]
    assert parsed.get_ambiguity_mask(AmbiguityKind.DECIMAL_SEPARATOR).tolist() == [True, False]


def test_missing_markers_match_in_any_notation_and_case():
    cells = pa.array(["0", "0.0", "Unknown", "3"])
    parsed = parse_numbers(cells, POINT, missing=["0", "unknown"])
    np.testing.assert_array_equal(parsed.values, [NAN, NAN, NAN, 3])


@given(
    st.lists(st.integers(-(10**13), 10**13), min_size=1, max_size=10),
    st.sampled_from([("", "."), (",", "."), (".", ","), (" ", ","), ("'", "."), ("", ",")]),
    st.sampled_from(["point", "comma", None]),
)
def test_values_are_independent_of_separators(cents, separators, stored_separator):
    thousands, decimal = separators
    translation = str.maketrans({",": thousands, ".": decimal})
    cells = [f"{amount / 100:,.2f}".translate(translation) for amount in cents]
    parsed = parse_numbers(pa.array(cells), NumberFormat(decimal=stored_separator))
    assert parsed.values.tolist() == [amount / 100 for amount in cents]
