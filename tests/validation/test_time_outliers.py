"""A few rows far from all other times stop a time split."""

import numpy as np
import pytest

from ann_exp.errors import InputError
from ann_exp.validation.time_outliers import find_time_outliers
from tests.support import make_customers, make_dataset


def make_mistyped_table(date):
    """Return customers who joined from 2020 to 2022, but for one who joined on `date`."""
    frame = make_customers()
    frame.loc[70, "joined"] = date
    return frame


@pytest.mark.parametrize("date", ["2032-03-04", "2002-03-04"])
def test_mistyped_year_raises_with_line_and_value(date, tmp_path):
    make_mistyped_table(date).to_csv(tmp_path / "customers.csv", index=False)
    with pytest.raises(InputError, match=rf"(?s)line 72.*{date}.*--keep joined"):
        make_dataset(tmp_path / "customers.csv", time="joined")


def test_keep_allows_time_outlier():
    dataset = make_dataset(make_mistyped_table("2032-03-04"), time="joined", keep="joined")
    assert dataset.time_column.name == "joined"


@pytest.mark.parametrize(
    ("extra_times", "expected"),
    [
        ([5_000, 5_001], [5_000, 5_001]),
        ([-5_000, 5_000], [-5_000, 5_000]),
        ([1_500], []),
        (range(5_000, 5_020), []),
    ],
    ids=["two late rows", "both ends", "short gap", "over 1% of the rows"],
)
def test_outliers_are_few_rows_beyond_long_gap(extra_times, expected):
    times = np.array([*range(1_000), *extra_times], float)
    assert times[find_time_outliers(times)].tolist() == expected


def test_small_table_has_no_outliers():
    assert not find_time_outliers(np.array([*range(50), 5_000.0])).any()
