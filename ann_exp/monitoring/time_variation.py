"""Measure each feature's seasonality and trend within the training rows.

With a split by time, a healthy batch covers a short period. A seasonal or trending feature then
differs from the training distribution as a whole, and the drift check has to allow for that.
The measurement is a one-way analysis of variance between time windows, and a correlation test for
the direction of a trend.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import chdtri, stdtr

from ann_exp.runtime.drift_reference import DriftReference
from ann_exp.runtime.schema import Schema

# The columns of `DriftReference.time_variation`. The first two are fractions of the rows.
MAX_SHIFT = 0  # how far time may move a level's frequency, or the fraction below a quantile
NEW_LEVEL_RATE = 1  # the fraction of rows in a later period that have a new level
TREND_DIRECTION = 2  # 1 if it rises, -1 if it falls, 0 if it has no trend, NaN if that is unknown
TIME_VARIATION_WIDTH = 3

MAX_ROW_COUNT = 20_000
MAX_LEVEL_COUNT = 12
MIN_WINDOW_COUNT = 4
SIGNIFICANCE_LEVEL = 1e-4
# A linear trend ends 1.7 standard deviations from its mean, and a peak in one month of twelve 3.3.
TOLERANCE_IN_STANDARD_DEVIATIONS = 4
# If time explains more of a feature's variance, one period may have any distribution.
MAX_EXPLAINED_VARIANCE = 0.5

TREND_WINDOW_COUNT = 24
# One whole period of a sine wave has a correlation of up to 0.78 with time.
MIN_TREND_CORRELATION = 0.8
TREND_SIGNIFICANCE_LEVEL = 1e-3
# With fewer points in time, the training range says little about the range of later periods.
MIN_WINDOW_COUNT_FOR_RANGE = 12
MAX_CALENDAR_VALUE = 366


def add_time_variation(
    drift_reference: DriftReference, schema: Schema, features: np.ndarray, times: np.ndarray
) -> DriftReference:
    """Return `drift_reference` with the `time_variation` of `features`, observed at `times`."""
    if np.isnan(times).all():
        return drift_reference
    # Shuffling first keeps the order of the rows within one time from looking like a pattern.
    sample_indices = np.random.default_rng(0).permutation(len(times))[:MAX_ROW_COUNT]
    sample_indices = sample_indices[np.argsort(times[sample_indices], kind="stable")]
    is_early = times <= np.nanmedian(times)
    is_late = times >= np.nanquantile(times, 0.9)
    variation = np.zeros((len(schema.features), TIME_VARIATION_WIDTH))
    variation[:, TREND_DIRECTION] = np.nan
    for index, (column, feature_slice) in enumerate(
        zip(schema.features, schema.feature_slices, strict=True)
    ):
        values = features[:, feature_slice.start]
        if column.kind == "category":
            indicators = _make_level_indicators(values[sample_indices])
            variation[index, NEW_LEVEL_RATE] = np.mean(~np.isin(values[is_late], values[is_early]))
        else:
            indicators = _make_quantile_indicators(values[sample_indices])
        if column.kind == "number":
            variation[index, TREND_DIRECTION] = _find_trend_direction(
                values[sample_indices], times[sample_indices]
            )
        variation[index, MAX_SHIFT] = _estimate_max_shift(indicators)
    return replace(drift_reference, time_variation=variation)


def get_trend_direction(variation: np.ndarray) -> int | None:
    """Return the trend direction in `variation`, one row of `time_variation`, or None."""
    if len(variation) <= TREND_DIRECTION or np.isnan(variation[TREND_DIRECTION]):
        return None
    return int(variation[TREND_DIRECTION])


def _find_trend_direction(values: np.ndarray, times: np.ndarray) -> float:
    """Return the `TREND_DIRECTION` of `values`, whose rows are sorted by `times`.

    This is a t-test of the correlation between time and the mean rank in each window. Windows are
    the unit of the test, because the rows of one time may all have the same value.
    """
    is_present = ~np.isnan(values) & ~np.isnan(times)
    values = values[is_present]
    times = times[is_present]
    if not len(values):
        return np.nan
    windows = np.searchsorted(times, times) * TREND_WINDOW_COUNT // len(times)
    mean_ranks = pd.Series(values).rank().groupby(windows).mean().to_numpy()
    window_count = len(mean_ranks)
    if window_count < MIN_WINDOW_COUNT:
        return np.nan
    correlation = 0.0
    if np.ptp(mean_ranks):
        correlation = np.corrcoef(np.arange(window_count), mean_ranks)[0, 1]
    if abs(correlation) < MIN_TREND_CORRELATION:
        return 0.0 if window_count >= MIN_WINDOW_COUNT_FOR_RANGE else np.nan
    degrees_of_freedom = window_count - 2
    t_statistic = correlation * np.sqrt(degrees_of_freedom / max(1 - correlation**2, 1e-12))
    p_value = 2 * stdtr(degrees_of_freedom, -abs(t_statistic))
    if p_value > TREND_SIGNIFICANCE_LEVEL or _is_possible_calendar_counter(values, times):
        return np.nan
    return float(np.sign(correlation))


def _is_possible_calendar_counter(values: np.ndarray, times: np.ndarray) -> bool:
    """Return whether `values` may be a month or a week, which rises until it restarts at 1."""
    is_in_range = values.min() >= 0 and values.max() <= MAX_CALENDAR_VALUE
    steps = np.diff(values)
    varies_within_time = steps[np.diff(times) == 0].any()
    return bool(is_in_range and not (values % 1).any() and not varies_within_time)


def _make_level_indicators(codes: np.ndarray) -> np.ndarray:
    """Return [indicators, rows]: whether each row has each of the most frequent `codes`."""
    levels, row_counts = np.unique(codes, return_counts=True)
    frequent_levels = levels[np.argsort(-row_counts, kind="stable")[:MAX_LEVEL_COUNT]]
    return np.asarray(codes == frequent_levels[:, None])


def _make_quantile_indicators(values: np.ndarray) -> np.ndarray:
    """Return [indicators, rows]: whether each of `values` is at most each decile, or is missing."""
    is_missing = np.isnan(values)
    if is_missing.all():
        return is_missing[None]
    deciles = np.unique(np.quantile(values[~is_missing], np.arange(10) / 10, method="lower"))
    return np.vstack([values <= deciles[:, None], is_missing])


def _estimate_max_shift(indicators: np.ndarray) -> float:
    """Estimate how far time moves the mean of any of `indicators`, whose rows are in time order.

    This is a one-way analysis of variance between windows of consecutive rows. Short windows find
    a weekday, and long ones a slow trend. The result is 0 unless the variation is significant.
    """
    means = indicators.mean(axis=1)
    is_varying = (means > 0) & (means < 1)
    if not is_varying.any():
        return 0.0
    row_variance = (means * (1 - means))[is_varying]
    window_means = indicators[is_varying].astype(np.float32)
    window_size = 1
    max_shift = 0.0
    while (window_count := window_means.shape[1] // 2) >= MIN_WINDOW_COUNT:
        paired = window_means[:, : 2 * window_count]
        window_means = (paired[:, ::2] + paired[:, 1::2]) / 2
        window_size *= 2
        variance_ratio = window_means.var(axis=1, ddof=1) * window_size / row_variance
        critical_ratio = chdtri(window_count - 1, SIGNIFICANCE_LEVEL) / (window_count - 1)
        intraclass_correlation = (variance_ratio - 1) / (window_size - 1)
        time_variance = intraclass_correlation * row_variance * (variance_ratio > critical_ratio)
        if time_variance.sum() > MAX_EXPLAINED_VARIANCE * row_variance.sum():
            return 1.0
        max_shift = max(max_shift, TOLERANCE_IN_STANDARD_DEVIATIONS * time_variance.max() ** 0.5)
    return min(float(max_shift), 1.0)
