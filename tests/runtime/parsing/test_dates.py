"""Dates are parsed in any notation, and the order of day and month is never guessed."""

from datetime import date

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from ann_exp.runtime.parsing.dates import DateFormat, parse_dates
from tests.runtime.parsing.helpers import list_ambiguous_indices


@given(
    st.lists(st.dates(date(1970, 1, 1), date(2060, 1, 1)), max_size=5),
    st.sampled_from(
        [
            "%Y-%m-%d",
            "%Y/%m/%d",
            "%d/%m/%Y",
            "%m/%d/%Y",
            "%d.%m.%Y",
            "%d-%m-%y",
            "%m/%d/%y",
            "%d %b %Y",
            "%B %d, %Y",
            "%Y%m%d",
            "%Y-%m-%dT00:00:00Z",
            "%m/%d/%Y 12:00 AM",
            "%d/%m/%Y 00:00",
        ]
    ),
)
def test_values_are_independent_of_notation(days, notation):
    days = [*days, date(2021, 3, 25)]
    date_format = DateFormat("month-first" if notation.startswith("%m") else "day-first")
    parsed = parse_dates(pa.array([day.strftime(notation) for day in days]), date_format)
    assert parsed.values.tolist() == [(day - date(1970, 1, 1)).days for day in days]
    assert list_ambiguous_indices(parsed) == []


def test_unknown_order_is_flagged_where_it_matters():
    parsed = parse_dates(pa.array(["03/04/2024", "05/05/2024"]), DateFormat())
    assert list_ambiguous_indices(parsed) == [0]


def test_stored_order_resolves_ambiguous_date():
    days = parse_dates(pa.array(["03/04/2024", "2024-03-04"]), DateFormat("month-first")).values
    assert days[0] == days[1]


def test_order_conflict_is_ambiguous_and_impossible_date_is_invalid():
    cells = pa.array(["25/03/2024", "26/03/2024", "03/25/2024", "2024-02-30", "soon"])
    parsed = parse_dates(cells, DateFormat("day-first"))
    assert parsed.is_invalid.tolist() == [False, False, False, True, True]
    assert list_ambiguous_indices(parsed) == [2]
