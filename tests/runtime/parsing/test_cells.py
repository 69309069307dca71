"""Keys ignore invisible differences between texts, and no text makes a parser raise."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ann_exp.runtime.parsing.cells import make_lookup_key, make_natural_sort_key
from ann_exp.runtime.parsing.column_types.boolean import parse_booleans
from ann_exp.runtime.parsing.dates import DateFormat, parse_dates
from ann_exp.runtime.parsing.numbers import NumberFormat, parse_numbers

NOTATIONS = ("plain", "size", "magnitude", "duration", "accounting")


@pytest.mark.parametrize(
    ("first", "second"), [(" New  York ", "new york"), ("1.0", "1"), ("1,0", "1")]
)
def test_lookup_key_ignores_case_padding_and_zero_fraction(first, second):
    assert make_lookup_key(first) == make_lookup_key(second)


@pytest.mark.parametrize(
    ("first", "second"), [("1,0", "10"), ("1234567890123456789", "1234567890123456788")]
)
def test_lookup_key_distinguishes_different_numbers(first, second):
    assert make_lookup_key(first) != make_lookup_key(second)


def test_natural_sort_key_orders_numbers_by_value():
    assert sorted(["part-10", "part-2"], key=make_natural_sort_key) == ["part-2", "part-10"]


@given(st.lists(st.text(max_size=12), max_size=8))
def test_parsers_return_nan_for_arbitrary_invalid_text(texts):
    cells = pa.array(texts, pa.string())
    results = [parse_numbers(cells, NumberFormat(notation=notation)) for notation in NOTATIONS]
    results += [parse_dates(cells, DateFormat()), parse_booleans(cells)]
    for parsed in results:
        assert len(parsed.values) == len(texts)
        assert np.isnan(parsed.values[parsed.is_invalid]).all()


def test_boolean_parser_accepts_other_numbers():
    parsed = parse_booleans(pa.array(["0", "TRUE", "2.0", "maybe"]))
    np.testing.assert_array_equal(parsed.values, [0, 1, 2, np.nan])
    assert parsed.is_invalid.tolist() == [False, False, False, True]
