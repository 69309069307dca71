"""The naive and seasonal naive forecast baselines."""

import numpy as np
import pandas as pd
import pytest

from ann_exp.training.baselines.naive_forecast import fit_naive_forecast
from tests.support import make_dataset


def make_panel(make_target):
    """Return 60 months of 12 series, which `shop` and `item` identify."""
    index = pd.MultiIndex.from_product(
        [range(60), [*"ABC"], range(4)], names=["step", "shop", "item"]
    )
    frame = index.to_frame(index=False)
    rng = np.random.default_rng(0)
    series = frame.groupby(["shop", "item"]).ngroup()
    return frame.assign(
        month=pd.date_range("2015-01-01", periods=60, freq="MS")[frame.step],
        promo=rng.integers(2, size=len(frame)),
        visits=rng.integers(100, size=len(frame)),
        left=make_target(frame.step, series, rng),
    ).drop(columns="step")


def fit_forecast(frame, metric="rmse"):
    dataset = make_dataset(frame, time="month")
    time_index = dataset.schema.feature_slices[dataset.schema.names.index("month")].start
    times = np.concatenate([rows.features[:, time_index] for rows in (dataset.train, dataset.test)])
    forecast = fit_naive_forecast(
        dataset.schema,
        dataset.train,
        dataset.test.features,
        times=times,
        splits=dataset.splits,
        metric=metric,
    )
    return forecast, dataset


def make_seasonal_target(step, series, rng):
    return rng.normal(50, 10, (12, 12))[series, step % 12]


def test_series_and_season_are_inferred():
    forecast, dataset = fit_forecast(make_panel(make_seasonal_target))
    assert (set(forecast.series_columns), forecast.season_length) == ({"shop", "item"}, 12)
    np.testing.assert_allclose(forecast.test_outputs[:, 0], dataset.test.target)


def test_random_walk_repeats_its_last_value():
    frame = make_panel(
        lambda step, series, rng: rng.normal(size=(12, 60)).cumsum(axis=1)[series, step]
    )
    forecast, _ = fit_forecast(frame)
    assert forecast.season_length == 1
    # The holdout is the last year, 2019.
    last_values = frame.left[frame.month == "2018-12-01"]
    assert np.unique(forecast.test_outputs) == pytest.approx(np.sort(last_values))


def test_holdout_targets_do_not_change_the_forecast():
    frame = make_panel(make_seasonal_target)
    changed = frame.assign(left=frame.left.where(frame.month < "2019", frame.left * 2))
    outputs = [np.sort(fit_forecast(table)[0].test_outputs, axis=0) for table in (frame, changed)]
    np.testing.assert_array_equal(*outputs)


def test_labels_are_forecast_as_probabilities():
    frame = make_panel(lambda step, series, rng: (series % 2) ^ (rng.random(len(step)) < 0.1))
    forecast, dataset = fit_forecast(frame, "log_loss")
    assert 0 < forecast.test_outputs.min() < forecast.test_outputs.max() < 1
    assert np.mean((forecast.test_outputs[:, 0] > 0.5) == dataset.test.target) > 0.7
