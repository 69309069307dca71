"""Each notation of a period is parsed as the date of its first day."""

from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.parsing.dates import DateFormat, parse_dates
from ann_exp.runtime.parsing.table import make_table_from_frame
from ann_exp.runtime.schema import parse_feature_matrix
from tests.runtime.parsing.helpers import list_ambiguous_indices

DATES = st.dates(date(1970, 1, 5), date(2060, 1, 1))
UNITS = [None, "year", "quarter", "month", "week", "day-of-year"]


def parse_period(text, unit=None):
    parsed = parse_dates(pa.array([text]), DateFormat(period_unit=unit))
    assert not parsed.is_invalid.any()
    assert list_ambiguous_indices(parsed) == []
    return np.datetime64(int(parsed.values[0]), "D").item()


@given(
    DATES,
    st.sampled_from(["%Y%m", "%Y%m.0", "%YM%m", "%Y/%m", "%m/%Y", "%Y.%m", "%y-%b", "%b-%y"]),
)
def test_month_is_parsed_as_its_first_day(day, notation):
    assert parse_period(day.strftime(notation), "month") == day.replace(day=1)


@given(
    DATES, st.sampled_from(["%YQ{}", "%Y-Q{}", "%Y q{}", "Q{} %Y", "Q{}/%Y", "{}Q%y", "Q{} '%y"])
)
def test_quarter_is_parsed_as_its_first_day(day, notation):
    quarter = (day.month + 2) // 3
    assert parse_period(day.strftime(notation.format(quarter))) == date(
        day.year, 3 * quarter - 2, 1
    )


@given(DATES, st.sampled_from(["%G-W%V", "%GW%V", "W%V %G", "%G%V", "%G-%V"]))
def test_week_is_parsed_as_its_monday(day, notation):
    year, week, _ = day.isocalendar()
    assert parse_period(day.strftime(notation), "week") == date.fromisocalendar(year, week, 1)


@pytest.mark.parametrize("text", ["202401", "13-Jan", "2024Q5", "2024M13", "2024-W54"])
def test_ambiguous_or_invalid_period_is_invalid_without_unit(text):
    assert parse_dates(pa.array([text]), DateFormat()).is_invalid.all()


@given(st.lists(st.text("0129QqWwKMHſ-/. Jan٣", max_size=9), max_size=6), st.sampled_from(UNITS))
def test_cell_is_parsed_independently_of_its_batch(texts, unit):
    date_format = DateFormat(period_unit=unit)
    texts = ["2024Q1", *texts]
    individual_values = [parse_dates(pa.array([text]), date_format).values[0] for text in texts]
    np.testing.assert_array_equal(
        parse_dates(pa.array(texts), date_format).values, individual_values
    )


@pytest.mark.parametrize("frequency", ["Y", "Q", "M", "W", "D"])
def test_parser_version_1_reads_pandas_period_as_its_ordinal(frequency):
    periods = pd.period_range("2013-01", periods=3, freq=frequency)
    table = make_table_from_frame(pd.DataFrame({"month": periods.insert(3, pd.NaT)}))
    values = parse_feature_matrix([Column("month", "number", parser_version=1)], table)[:, 0]
    np.testing.assert_array_equal(values, [*periods.asi8, np.nan])
