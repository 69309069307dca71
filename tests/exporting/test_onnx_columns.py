"""An ONNX graph parses a cell as the scorer does, or fails with the name of its column."""

import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.parsing.dates import DateFormat
from ann_exp.runtime.parsing.numbers import NumberFormat
from ann_exp.runtime.parsing.table import make_table_from_frame
from ann_exp.runtime.schema import parse_feature_matrix
from tests.exporting.helpers import build_column_parser

WORD_LEVELS = ("", "côte d'ivoire", "new york", "strasse", "việt nam", "москва", "서울", "東京")
WORD_CELLS = [
    *WORD_LEVELS,
    *("CÔTE D’IVOIRE", " New \t York\n", "new\xa0york", "NewYork", "ＮＥＷ york", "Straße"),
    *("МОСКВА", "Москва-2", "NA", "Null", " ", "?", "Unknown ", "padding", "ﬁ", "😀", "Cote"),
    *(unicodedata.normalize("NFD", level.upper()) for level in WORD_LEVELS),
    "Vi\N{LATIN SMALL LETTER E WITH CIRCUMFLEX}\N{COMBINING DOT BELOW}t Nam",
]
NUMBER_LEVELS = ("0", "007", "1.5", "100", "12", "012", "12345678901234567890", "a1")
NUMBER_CELLS = [
    *NUMBER_LEVELS,
    *("7", "7.0", "7,0", "07.000", "+7", "-7", "1,5", "1,50", "1.500", "1,500", "1e+2", "1E+02"),
    *("1e2", "012.0", "12.0", "0012", "-0", "-0.0", "0.00", "12345678901234567891", "A1", "７", ""),
]
DATE_CELLS = [
    *("2024-01-31", "2024/1/5", "2024.02.29", "20240131", " 1969-12-31 23:59:59 ", "0001-01-01"),
    *("2024-01-31T13:45", "2024-01-31 3:45:10.987", "2024-01-31T00:10:00Z", "9999-12-31"),
    *("2024-01-31T00:10:00+02:00", "2024-01-31 23:10:00 -0530", "2024-01-31 01:10:00+02"),
    *("2024-01-31 10:00:00 UTC", "2024-01-31 12:05 AM", "2024/1/31 12:05:01 PM", "2024-1-3 1:05pm"),
    *("2024Q3", "2024-q1", "2024-11", "", "N/A", "NaT", "05/05/2024", "1900-03-01"),
]


def assert_graph_matches_parser(column, cells, parse_cells=None):
    table = make_table_from_frame(pd.DataFrame({column.name: cells}))
    actual = (parse_cells or build_column_parser(column))(cells)
    np.testing.assert_array_equal(actual, parse_feature_matrix([column], table))


@pytest.mark.parametrize(
    ("levels", "cells"),
    [
        (WORD_LEVELS, WORD_CELLS),
        (WORD_LEVELS[1:], WORD_CELLS),
        (NUMBER_LEVELS, NUMBER_CELLS),
        (("AA", "Bb", "NA", "aa"), ["AA", "aa", "aA", " AA ", "bB", "na", "NA", "", "ＡＡ"]),
    ],
    ids=["words", "no missing level", "numbers", "case-sensitive"],
)
def test_category_spellings_get_the_codes_of_the_scorer(levels, cells):
    assert_graph_matches_parser(Column("x", "category", ("unknown",), levels), cells)


def test_arbitrary_texts_get_the_codes_of_the_scorer():
    column = Column("x", "category", levels=("", "1", "1.1", "a", "a a", "ss", "á"))
    parse_cells = build_column_parser(column)

    @given(st.lists(st.text("aAáÁ\u0301ßsS \t\xa001.,+-１", max_size=4), min_size=1, max_size=30))
    def check_cells(cells):
        assert_graph_matches_parser(column, cells, parse_cells)

    check_cells()


def test_boolean_spellings_get_the_values_of_the_scorer():
    cells = ["Yes", " n ", "TRUE", "f", "1", "0.0", "1,0", "3", "", "nan", "?", "9", "9.0", "Maybe"]
    assert_graph_matches_parser(Column("x", "boolean", missing=("maybe", "9")), cells)


def test_numeric_sentinels_are_missing():
    cells = [1.5, -999.0, np.nan, 1_700_000_001.0]
    assert_graph_matches_parser(Column("x", "number", missing=("-999", "unknown")), cells)


@pytest.mark.parametrize(
    ("date_format", "cells"),
    [
        (DateFormat(), [*DATE_CELLS, "13/01/2024", "1/13/69", "3.4.2024"]),
        (DateFormat("day-first"), ["03/04/2024", "3-4-68 10:00", "31.12.1999"]),
        (DateFormat("month-first", 2030), ["03/04/2024 1:05 PM", "3/4/31", "3.4.30"]),
        (DateFormat(period_unit="week"), ["202405", "2024-05", "2024-52", "2024-01-29"]),
        (DateFormat(period_unit="month"), ["202405", "2024-05"]),
        (DateFormat(period_unit="year"), ["2024", "2011-12"]),
    ],
)
def test_date_notations_get_the_features_of_the_scorer(date_format, cells):
    column = Column("x", "date", missing=("1900-01-01",), date_format=date_format)
    assert_graph_matches_parser(column, [*cells, "1900-01-01"])


def test_calendar_features_match_over_four_centuries():
    step = np.timedelta64(13 * 86_400 + 3_607, "s")
    timestamps = np.arange(np.datetime64("1800-01-01T00:00:00"), np.datetime64("2201"), step)
    assert_graph_matches_parser(Column("x", "date"), timestamps.astype(str).tolist())


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        (Column("x", "number"), [np.inf, -np.inf]),
        (Column("x", "number", number_format=NumberFormat("%")), [45.0]),
        (Column("x", "boolean"), ["maybe"]),
        (Column("x", "category", levels=NUMBER_LEVELS), ["012345678901234567891"]),
        (
            Column("x", "date"),
            ["Sep 4, 2023", "2023-02-29", "2023-13-01", "03/04/2024", "2024-01-01 24:00", "45000"],
        ),
        (Column("x", "date", date_format=DateFormat("day-first", None)), ["1/13/2024", "1/2/24"]),
    ],
)
def test_unreadable_cell_fails_with_column_name(column, cells):
    parse_cells = build_column_parser(column)
    for cell in cells:
        with pytest.raises(Exception, match="column 'x' has"):
            parse_cells([cell])


def test_large_percentage_is_accepted_if_training_had_one():
    column = Column("x", "number", number_format=NumberFormat("%"))
    assert build_column_parser(column, drift_edges=[0.1, 3.5])([4.5]).tolist() == [[4.5]]
