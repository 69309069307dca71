"""The format that training infers, and the user's options, determine each later cell's value."""

from datetime import UTC, datetime, time, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from ann_exp.errors import InputError
from ann_exp.evaluation.metrics import compute_metrics
from ann_exp.io.readers.read_options import ReadOptions
from ann_exp.io.reading import read_table
from ann_exp.runtime.schema import parse_feature_matrix
from tests.schema_inference.helpers import get_feature
from tests.support import fit_linear_model, make_customers, make_dataset

ROW_COUNT = 200


def parse_feature(dataset, name, source, **options):
    """Parse the feature `name` of `dataset` from `source`: a list of cells, a frame or a path."""
    if isinstance(source, list):
        source = pd.DataFrame({name: source})
    table = read_table(source, ReadOptions(**options))
    return parse_feature_matrix([get_feature(dataset, name)], table)[:, 0].tolist()


def compute_epoch_days(*components):
    return datetime(*components, tzinfo=UTC).timestamp() / 86_400


def list_kinds(dataset):
    return [decision.kind for decision in dataset.summary.decisions]


def make_frame(**columns):
    """Return a frame of `columns`, with a regression target of pure noise."""
    noise = np.random.default_rng(1).normal(size=ROW_COUNT).round(2)
    return pd.DataFrame({**columns, "left": noise})


def draw_timestamps(start, day_count):
    minutes = np.random.default_rng(0).integers(day_count * 24 * 60, size=ROW_COUNT)
    return pd.Timestamp(start) + pd.to_timedelta(minutes, "min")


@pytest.fixture
def orders_directory(tmp_path):
    """Write the same orders as a workbook, and as its CSV export with decimal commas."""
    random = np.random.default_rng(0)
    orders = make_frame(
        order_id=random.integers(4 * 10**12, 5 * 10**12, ROW_COUNT),
        kg=random.uniform(0.1, 4, ROW_COUNT).round(3),
        rate=random.integers(1, 40, ROW_COUNT) / 100,
        product_id=40_012_345_678_901 + random.integers(5, size=ROW_COUNT),
    )
    orders.to_excel(tmp_path / "orders.xlsx", index=False, engine="xlsxwriter")
    exported = orders.assign(rate=orders.rate.map("{:.0%}".format))
    exported.to_csv(tmp_path / "orders.csv", sep=";", decimal=",", float_format="%.3f", index=False)
    return tmp_path


def test_single_row_is_parsed_with_stored_separator(orders_directory):
    dataset = make_dataset(orders_directory / "orders.csv")
    assert parse_feature(dataset, "kg", ["1,225"]) == [1.225]


@pytest.mark.parametrize("training_file", ["orders.csv", "orders.xlsx"])
def test_workbook_and_csv_export_have_equal_features(orders_directory, training_file):
    features = make_dataset(orders_directory / training_file).schema.features
    from_csv, from_workbook = (
        parse_feature_matrix(features, read_table(orders_directory / name, ReadOptions()))
        for name in ("orders.csv", "orders.xlsx")
    )
    np.testing.assert_allclose(from_csv, from_workbook)


@pytest.mark.parametrize(
    ("name", "cells", "options"),
    [
        ("income", ["1,250", "12,50"], {"decimal": "point"}),
        ("joined", ["02/01/2024", "13/01/2024"], {"date_order": "month-first"}),
    ],
)
def test_cell_that_contradicts_option_raises(name, cells, options):
    dataset = make_dataset(make_customers())
    with pytest.raises(InputError, match=f"row 2, column '{name}': '{cells[1]}'"):
        parse_feature(dataset, name, cells, **options)


def test_mixed_notations_are_converted_to_one_scale():
    rows = range(ROW_COUNT)
    frame = make_frame(
        rate=[f"{row % 90}%" if row % 2 else str(row % 90 / 100) for row in rows],
        views=[f"{row / 2}k" if row % 3 else str(row + 500) for row in rows],
        duration=[f"{row % 6}:{row % 60:02}:24" for row in rows],
    )
    dataset = make_dataset(frame)
    assert set(list_kinds(dataset)) == {"number"}
    assert parse_feature(dataset, "rate", ["0.83", "26%"]) == [0.83, 0.26]
    assert parse_feature(dataset, "views", ["698", "80.3k"]) == [698, 80_300]
    assert parse_feature(dataset, "duration", ["1:10:24", "5:32:20"]) == [4224, 19_940]


def test_bare_percentage_points_among_percentages_raise():
    rates = [f"{row % 90}%" if row % 2 else str(row % 90) for row in range(ROW_COUNT)]
    with pytest.raises(InputError, match="fraction or a number of percentage points"):
        make_dataset(make_frame(rate=rates))


def test_formatted_quantities_are_features_and_not_ids():
    random = np.random.default_rng(0)
    kilobytes = random.lognormal(8, 1.5, ROW_COUNT)
    minutes = random.integers(60, 24 * 60, ROW_COUNT)
    band_starts = 5 * random.integers(120, 160, ROW_COUNT)
    timestamps = draw_timestamps("2024-01-01", 60)
    frame = pd.DataFrame(
        {
            "size": [
                f"{size / 1000:.1f}M" if size > 1000 else f"{size:.0f}k" for size in kilobytes
            ],
            "downloads": [f"{10**power:,}+" for power in random.integers(2, 7, ROW_COUNT)],
            "length": [f"{length // 60}h {length % 60}m" for length in minutes],
            "clock": timestamps.strftime("%H:%M"),
            "hhmm": timestamps.strftime("%H%M"),
            "band": [f"{start}-{start + 4}" for start in band_starts],
            "month": draw_timestamps("1950-01-01", 50 * 365).strftime("%b-%y"),
            "stamp": timestamps.strftime("%Y-%m-%d-%H:%M:%S"),
            "left": minutes / 240 + timestamps.hour / 4 + random.normal(0, 0.3, ROW_COUNT),
        }
    )
    dataset = make_dataset(frame)
    assert "id" not in list_kinds(dataset)
    _, predictions = fit_linear_model(dataset)
    assert compute_metrics(predictions)["r2"] > 0.9


def test_typed_times_and_durations_are_seconds(tmp_path):
    durations = [timedelta(seconds=7 * row, milliseconds=250) for row in range(ROW_COUNT)]
    times = [time(row % 24, row % 60, 1, 500_000) for row in range(ROW_COUNT)]
    frame = make_frame(duration=durations, clock=times)
    frame.to_parquet(tmp_path / "rows.parquet")
    with xlsxwriter.Workbook(tmp_path / "rows.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["duration", "clock"])
        sheet.write_column(1, 0, durations, workbook.add_format({"num_format": "[h]:mm:ss.000"}))
        sheet.write_column(1, 1, times, workbook.add_format({"num_format": "hh:mm:ss.000"}))
    dataset = make_dataset(tmp_path / "rows.parquet")
    for source in (frame, tmp_path / "rows.parquet", tmp_path / "rows.xlsx"):
        assert parse_feature(dataset, "duration", source)[1] == pytest.approx(7.25)
        assert parse_feature(dataset, "clock", source)[1] == pytest.approx(3661.5)


@pytest.mark.parametrize("notation", ["%Y-%m-%d", "%m/%d/%y"])
def test_century_is_inferred_from_training_dates(notation):
    birth_dates = draw_timestamps("1950-01-01", 50 * 365).strftime(notation)
    dataset = make_dataset(make_frame(born=birth_dates))
    days = parse_feature(dataset, "born", ["03/25/60", "03/25/72", "25-Mar-72"])
    assert days == [compute_epoch_days(year, 3, 25) for year in (1960, 1972, 1972)]


def test_date_without_year_gets_fixed_default_year():
    landing_times = draw_timestamps("2024-01-01", 60).strftime("%H:%M %d %b")
    dataset = make_dataset(make_frame(landed=landing_times))
    days = parse_feature(dataset, "landed", ["04:03 11 Feb"])
    assert days == [compute_epoch_days(2000, 2, 11, 4, 3)]


def test_utc_offset_notations_give_equal_timestamps():
    sent_times = draw_timestamps("2024-01-01", 60).strftime("%Y-%m-%dT%H:%M:%SZ")
    cells = [
        "2024-02-05T12:00:00+05:30",
        "2024/02/05 12:00:00 PM GMT+5:30",
        "Mon Feb 05 2024 12:00:00 GMT+0530",
    ]
    days = parse_feature(make_dataset(make_frame(sent=sent_times)), "sent", cells)
    assert days == pytest.approx([compute_epoch_days(2024, 2, 5, 6, 30)] * 3, abs=1e-6)


def test_int96_timestamp_beyond_nanosecond_range_does_not_overflow(tmp_path):
    timestamps = draw_timestamps("2024-01-01", 60).to_numpy().astype("datetime64[us]")
    timestamps[::4] = np.datetime64("9999-12-31")
    table = pa.Table.from_pandas(make_frame(valid_to=timestamps)).replace_schema_metadata()
    path = tmp_path / "spark.parquet"
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    features = make_dataset(path).train.features
    assert np.isclose(features, compute_epoch_days(9999, 12, 31), atol=1).any()


def test_workbook_error_cell_is_invalid_number(tmp_path):
    frame = make_frame(ratio=np.linspace(0, 1, ROW_COUNT))
    with pd.ExcelWriter(tmp_path / "rows.xlsx", engine="xlsxwriter") as writer:
        frame.to_excel(writer, sheet_name="Data", index=False)
        writer.sheets["Data"].write_formula("A5", "=1/0", None, "#DIV/0!")
    with pytest.raises(InputError, match="'#DIV/0!' is not a number"):
        make_dataset(tmp_path / "rows.xlsx")


def test_missing_marker_with_unit_is_missing():
    powers = [f"{60 + row / 2} hp" if row % 40 else "null hp" for row in range(ROW_COUNT - 1)]
    dataset = make_dataset(make_frame(power=[*powers, "hp"]))
    assert np.isnan(parse_feature(dataset, "power", ["null hp"]))


def test_possible_thousands_points_raise_until_separator_is_set():
    rents = [f"{600 + 6 * row:,}".replace(",", ".") for row in range(ROW_COUNT)]
    with pytest.raises(InputError, match="may separate thousands"):
        make_dataset(make_customers(ROW_COUNT).assign(rent=rents))
    dataset = make_dataset(make_frame(rent=rents), decimal="comma")
    assert parse_feature(dataset, "rent", ["1.504"]) == [1504]


def test_different_currency_raises():
    dataset = make_dataset(make_frame(price=[f"${row % 97}.50" for row in range(ROW_COUNT)]))
    assert parse_feature(dataset, "price", ["$5", "6"]) == [5, 6]
    with pytest.raises(InputError, match=r"'¥100' is not in \$"):
        parse_feature(dataset, "price", ["¥100"])
