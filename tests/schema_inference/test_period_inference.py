"""Periods become date columns, and codes, amounts and versions that resemble them do not."""

import numpy as np
import pandas as pd
import pytest

from ann_exp.errors import InputError
from tests.schema_inference.helpers import infer_column, parse_timestamps
from tests.support import fit_linear_model, make_dataset

MONTHS = pd.period_range("2013-01", periods=80, freq="M")
QUARTERS = pd.period_range("2005Q1", periods=80, freq="Q")
WEEKS = pd.date_range("2023-01-02", periods=80, freq="W-MON")
DAYS = pd.date_range("2000-01-01", periods=80)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (MONTHS.strftime("%Y%m").astype(int), MONTHS.start_time),
        ([f"{int(text):,}" for text in MONTHS.strftime("%Y%m")], MONTHS.start_time),
        (MONTHS.strftime("%Y.%m").astype(float), MONTHS.start_time),
        *(
            (MONTHS.strftime(notation), MONTHS.start_time)
            for notation in ("%YM%m", "%y-%b", "%b-%y", "%m.%Y")
        ),
        *(
            (QUARTERS.strftime(notation), QUARTERS.start_time)
            for notation in ("%YQ%q", "Q%q %Y", "%Y%q")
        ),
        *((WEEKS.strftime(notation), WEEKS) for notation in ("%G-W%V", "%G%V", "%G-%V")),
        *((DAYS.strftime(notation), DAYS) for notation in ("%d-%b", "%b-%d")),
        (["2010/11", "2011/12", "2012/13"], pd.to_datetime(["2010", "2011", "2012"])),
    ],
)
def test_periods_are_dates(values, expected):
    column = infer_column(values)
    assert column.kind == "date"
    assert parse_timestamps(column, values) == list(expected)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("month", {}), ("stamp", {"time": "stamp"}), ("stamp", {"kind": "stamp=date"})],
)
def test_months_of_one_year_are_dates_by_name_or_option(name, settings):
    column = infer_column(np.arange(202401, 202413), name, **settings)
    assert parse_timestamps(column, [202501]) == [pd.Timestamp("2025-01-01")]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("shop", np.arange(200001, 200013)),
        ("shop", np.arange(200001, 200041)),
        ("item", [200101, 200102, 200103, 200201, 200202, 200301]),
        ("ledger_code", MONTHS.strftime("%Y%m").astype(int)),
        ("salary", np.random.default_rng(0).integers(190_000, 210_000, 240)),
        ("month", [200000, 195010, 201005]),
        ("district", [20001, 20002, 20003, 20004, 20011]),
    ],
)
def test_codes_and_amounts_are_not_dates(name, values):
    assert infer_column(values, name).kind != "date"


@pytest.mark.parametrize("frequency", ["Y", "Q", "Q-MAR", "M", "W", "D"])
def test_pandas_period_scores_like_its_parquet_and_csv(tmp_path, frequency):
    periods = pd.period_range("1990-01", periods=60, freq=frequency)
    frame = pd.DataFrame({"stamp": periods, "left": np.arange(60) + 0.5})
    frame.to_parquet(tmp_path / "rows.parquet")
    frame.to_csv(tmp_path / "rows.csv", index=False)
    dataset = make_dataset(tmp_path / "rows.parquet", time="stamp")
    assert dataset.schema.features[0].kind == "date"
    model = fit_linear_model(dataset)[0]
    expected = model.predict(frame).prediction
    assert model.predict(pd.read_csv(tmp_path / "rows.csv")).prediction.equals(expected)


@pytest.mark.parametrize(
    "values",
    [
        ["1.2.10", "1.2.11", "1.3.10", "2.1.12"],
        [f"3.{minor}.{patch}" for minor in range(1, 9) for patch in range(10, 15)] + ["3.1.9"],
        [f"1.{minor}.10" for minor in range(10, 31)],
    ],
)
def test_version_numbers_are_a_category(values):
    assert infer_column(values).kind == "category"


@pytest.mark.parametrize("notation", ["{0.day}.{0.month}.{0:%y}", "{0:%d.%m.%y}"])
def test_dotted_dates_are_dates(notation):
    values = [notation.format(day) for day in WEEKS]
    assert parse_timestamps(infer_column(values), values) == list(WEEKS)


@pytest.mark.parametrize("sentinel", [0, 999999])
def test_sentinel_among_months_stops_until_declared_missing(sentinel):
    values = [sentinel, *MONTHS.strftime("%Y%m").astype(int)]
    with pytest.raises(InputError, match=f"--missing extra={sentinel}"):
        parse_timestamps(infer_column(values), values)
    assert pd.isna(parse_timestamps(infer_column(values, missing=f"extra={sentinel}"), values)[0])


@pytest.mark.parametrize(
    ("notation", "expected"),
    [
        ("{0:%d%b%Y}", WEEKS),
        ("{0:%d%b%y}", WEEKS),
        ("{0:%d%b%Y}:12:00:00", WEEKS + pd.Timedelta(hours=12)),
        ("{0:%b%Y}", MONTHS.start_time),
        ("{0.year}年{0.month}月", MONTHS.start_time),
        ("{0.year}年{0.month}月{0.day}日", WEEKS),
        ("{0:%Y年%m月%d日} 12:00", WEEKS + pd.Timedelta(hours=12)),
        ("{0.year}년 {0.month}월 {0.day}일", WEEKS),
    ],
)
def test_sas_and_east_asian_notations_are_dates(notation, expected):
    values = [notation.format(timestamp).upper() for timestamp in expected]
    assert parse_timestamps(infer_column(values), values) == list(expected)


def test_east_asian_date_may_have_full_width_digits():
    column = infer_column(DAYS.strftime("%Y-%m-%d"))
    assert parse_timestamps(column, ["２０２０年１０月５日"]) == [pd.Timestamp("2020-10-05")]


@pytest.mark.parametrize(
    "text", ["31SEP2023", "45SEP23", "MAR0404", "04SEP202", "2020年13月", "2020年2月30日"]
)
def test_impossible_sas_or_east_asian_date_raises(text):
    column = infer_column(DAYS.strftime("%Y-%m-%d"))
    with pytest.raises(InputError, match="is not a date"):
        parse_timestamps(column, [text])


def test_month_with_two_digit_year_is_too_ambiguous_for_date():
    assert infer_column(MONTHS.strftime("%m/%y")).kind == "category"


@pytest.mark.parametrize("text", ["2.01901e+05", "2.01901E+05", "2.019010000e+05"])
def test_exact_scientific_notation_among_months_is_month(text):
    column = infer_column([text, *MONTHS.strftime("%Y%m")])
    assert parse_timestamps(column, [text]) == [pd.Timestamp("2019-01-01")]


@pytest.mark.parametrize("text", ["2.019e+05", "2.02E+05", "2.0191e+05"])
def test_rounded_scientific_notation_among_months_raises(text):
    values = [text, *MONTHS.strftime("%Y%m")]
    with pytest.raises(InputError, match="is not a date"):
        parse_timestamps(infer_column(values), values)


def test_amounts_in_scientific_notation_are_numbers():
    amounts = np.random.default_rng(0).integers(190_000, 210_000, 200)
    assert infer_column([f"{amount:.5e}" for amount in amounts]).kind == "number"
