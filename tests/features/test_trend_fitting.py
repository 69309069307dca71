"""The linear trend of a regression that is split by time."""

import numpy as np
import pandas as pd
import pytest

from tests.support import make_cross_validation_data

MONTH_FEATURE_INDEX = 1  # A date's features start with the day number and the month.


@pytest.mark.parametrize("slope", [0.5, 0])
def test_slope_controls_for_correlated_feature(slope):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"day": np.arange(1000), "size": rng.integers(3, size=1000)})
    frame["size"] += frame.day > 500
    frame["left"] = slope * frame.day + 100 * frame["size"] + rng.normal(size=1000)
    folds = make_cross_validation_data(frame, time="day")
    assert folds.encoder.trend.slope[-1].item() == pytest.approx(slope, abs=0.02)


@pytest.mark.parametrize(("day_count", "is_month_used"), [(400, False), (1200, True)])
def test_month_is_used_only_if_annual_cycle_repeats(day_count, is_month_used):
    day = np.arange(day_count)
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")
    frame = pd.DataFrame({"day": dates, "left": day + day % 5})
    encoder = make_cross_validation_data(frame, time="day").encoder
    assert (encoder.scale[-1, 0, MONTH_FEATURE_INDEX] > 0) == is_month_used
