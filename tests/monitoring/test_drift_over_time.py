"""Drift detection infers trends and seasons from the data and the split, never from names."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from ann_exp.monitoring.drift import detect_drift, rank_drifted_features
from ann_exp.monitoring.drift_counts import count_drift_histograms
from ann_exp.reporting.job_summaries import format_drift_lines
from ann_exp.runtime.parsing.table import make_table_from_frame
from ann_exp.workflows.train.reference_statistics import fit_drift_reference
from tests.support import fit_linear_model, make_dataset


def fit_model(frame, **settings):
    dataset = make_dataset(frame, **settings)
    model, _ = fit_linear_model(dataset)
    outputs = model.predict_outputs(dataset.train.features)
    return replace(model, drift_reference=fit_drift_reference(dataset, model.encoder, outputs))


def find_drift(model, frame, importances=None):
    model_output = model.score_table(make_table_from_frame(frame))
    counts = count_drift_histograms(
        model.schema, model.drift_reference.edges, model_output.features, model_output.outputs
    )
    report = detect_drift(model.schema, model.drift_reference, counts)
    return rank_drifted_features(report, model.schema, model.drift_reference, importances or {})


def remove_time_variation(model):
    """Return `model` as 0.3.0 stored it."""
    return replace(
        model, drift_reference=replace(model.drift_reference, time_variation=np.empty((0, 2)))
    )


def make_cars(row_count, seed=0):
    rng = np.random.default_rng(seed)
    year = rng.integers(2005, 2024, row_count)
    mileage = rng.normal(100_000, 20_000, row_count).round()
    price = 1000 * (year - 2000) - mileage / 50 + rng.normal(0, 500, row_count)
    return pd.DataFrame({"year": year, "mileage": mileage, "left": price})


def make_sales(start, month_count, seed=0):
    """Return 40 stores' monthly sales, which have a trend and a season."""
    rng = np.random.default_rng(seed)
    dates = pd.date_range(start, periods=month_count, freq="MS").repeat(40)
    step = 12 * (dates.year - 2020) + dates.month
    frame = pd.DataFrame(
        {
            "date": dates.strftime("%Y-%m-%d"),
            "year": dates.year,
            "month": dates.month,
            "month_name": dates.strftime("%B"),
            "store_id": [f"S{index}" for index in range(40)] * month_count,
            "temperature": 12 - 9 * np.cos(dates.month * np.pi / 6) + rng.normal(size=len(step)),
            "price": rng.normal(20, 3, len(step)),
        }
    )
    noise = rng.normal(0, 10, len(step))
    return frame.assign(left=100 + 2 * step + frame.temperature - 5 * frame.price + noise)


@cache
def fit_forecast():
    return fit_model(make_sales("2020-01", 60), split={"time": "date"})


@pytest.mark.parametrize("name", ["year", "x"])
@pytest.mark.parametrize("offset", [-2000, -10, 10])
def test_shifted_years_alarm_under_any_name(name, offset):
    model = fit_model(make_cars(800).rename(columns={"year": name}))
    batch = make_cars(400, seed=1).rename(columns={"year": name})
    assert not find_drift(model, batch, {name: 1.0}).moved
    batch[name] += offset
    assert list(find_drift(model, batch, {name: 1.0}).moved) == [name, "prediction"]


@pytest.mark.parametrize(("start", "month_count"), [("2025-01", 1), ("2025-07", 1), ("2025-01", 9)])
def test_healthy_forecast_raises_no_alarm(start, month_count):
    report = find_drift(fit_forecast(), make_sales(start, month_count, seed=1))
    assert not report.moved
    assert "date" in report.expected_changes


@pytest.mark.parametrize("is_measured", [True, False])
@pytest.mark.parametrize("time", ["date", "year", None])
def test_single_month_raises_no_alarm_with_any_split(time, is_measured):
    frame = make_sales("2020-01", 60).drop(columns=["temperature", "store_id"])
    if time != "date":
        frame = frame.drop(columns="date")
    model = fit_model(frame, split={"time": time, "folds": 2})
    if not is_measured:
        model = remove_time_variation(model)
    batch = make_sales("2025-07", 1, seed=1)
    assert not find_drift(model, batch, {"year": 1.0}).moved
    assert find_drift(model, batch.assign(month=14)).columns == ["month"]


@pytest.mark.parametrize(
    ("name", "corrupt"),
    [
        ("price", lambda values: values * 2.2),
        ("temperature", lambda values: values * 1.8 + 32),
        ("temperature", lambda values: values / 100),
        ("temperature", lambda values: np.nan),
        ("year", lambda values: values - 2000),
        ("year", lambda values: values + 15),
        ("month", lambda values: np.nan),
        ("month_name", lambda values: ""),
        ("date", lambda values: "2075-07-01"),
        ("date", lambda values: "2015-07-01"),
        ("date", lambda values: None),
        ("store_id", lambda values: ""),
        ("store_id", lambda values: "store " + values),
    ],
)
def test_corrupted_forecast_batch_alarms(name, corrupt):
    batch = make_sales("2025-07", 1, seed=1)
    batch[name] = corrupt(batch[name])
    assert find_drift(fit_forecast(), batch).columns == [name]


def make_daily_sales(first_day, day_count, seed=0):
    """Return 4 stores' daily sales, with a seasonal, a rising and a falling feature."""
    rng = np.random.default_rng(seed)
    day = np.arange(first_day, first_day + day_count).repeat(4)
    store = np.tile(np.arange(4), day_count)
    temperature = 15 - 10 * np.cos(2 * np.pi * day / 365) + rng.normal(0, 2, len(day))
    dates = pd.Timestamp("2023-01-01") + pd.to_timedelta(day, "D")
    return pd.DataFrame(
        {
            "date": dates.strftime("%Y-%m-%d"),
            "month": dates.month,
            "store": np.array(list("ABCD"))[store],
            "temperature": temperature.round(1),
            "store_age_days": 100 + day + 50 * store,
            "lease_days": 2000 - day - 200 * store,
            "left": 200 + 20 * store + temperature + 0.05 * day + rng.normal(0, 5, len(day)),
        }
    )


@cache
def fit_daily_forecast():
    return fit_model(make_daily_sales(0, 400), split={"time": "date"})


@pytest.mark.parametrize(
    ("name", "corrupt"),
    [
        ("temperature", lambda values: values * 1.8 + 32),
        ("temperature", lambda values: -values - 10),
        ("store_age_days", lambda values: 0),
        ("store_age_days", lambda values: values // 30),
        ("lease_days", lambda values: 2010),
    ],
)
def test_leaving_range_without_trend_on_that_side_alarms(name, corrupt):
    batch = make_daily_sales(400, 30, seed=1)
    batch[name] = corrupt(batch[name])
    assert find_drift(fit_daily_forecast(), batch).columns == [name]


@pytest.mark.parametrize("first_day", [400, 480, 560])
def test_continued_trend_and_season_raise_no_alarm(first_day):
    assert not find_drift(fit_daily_forecast(), make_daily_sales(first_day, 30, seed=1)).moved


def test_season_slightly_beyond_training_range_raises_no_alarm():
    record_temperature = make_daily_sales(0, 400).temperature.max() + 3
    batch = make_daily_sales(540, 30, seed=1).assign(temperature=record_temperature)
    assert not find_drift(fit_daily_forecast(), batch).moved


def test_month_may_restart_after_partial_year_of_training():
    model = fit_model(make_daily_sales(60, 300), split={"time": "date"})
    assert "month" not in find_drift(model, make_daily_sales(365, 30, seed=1)).moved


def test_missing_entity_alarms_without_time_variation():
    batch = make_sales("2025-01", 12, seed=1).assign(store_id="")
    assert find_drift(remove_time_variation(fit_forecast()), batch).columns == ["store_id"]


def test_usual_entity_turnover_raises_no_alarm():
    def add_customers(frame):
        first_id = 20 * (12 * (frame.year - 2020) + frame.month)
        return frame.assign(customer_id=[f"C{number}" for number in first_id + frame.index % 40])

    model = fit_model(add_customers(make_sales("2020-01", 36)), split={"time": "date"})
    assert not find_drift(model, add_customers(make_sales("2023-01", 3, seed=1))).moved


def test_feature_named_prediction_is_reported_beside_output():
    model = fit_model(make_cars(800).rename(columns={"mileage": "prediction"}))
    batch = make_cars(400, seed=1).rename(columns={"mileage": "prediction"})
    report = find_drift(model, batch.assign(prediction=batch.prediction * 10), {"prediction": 1.0})
    assert list(report.moved) == ["prediction_input", "prediction"]
    assert report.columns == ["prediction"]
    assert report.reliance == {"prediction_input": 1.0}
    subjects = [line.partition(":")[0] for line in format_drift_lines(report)[:2]]
    assert subjects == ["Drift in 'prediction'", "Drift in the predictions"]
