"""Fit a damped linear trend over time, controlling for the other features (Frisch-Waugh).

By the Frisch-Waugh theorem, the coefficient of time in a joint regression equals the slope between
the residuals of the target and of time, after each is regressed on the other features. The slope
is then scaled by a damping factor that is chosen by forward validation.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ann_exp.datatypes.folds import EncodedRows, Fold
from ann_exp.features.discretization import make_coarse_discretizer
from ann_exp.features.feature_cross_fitting import encode_one_hot
from ann_exp.features.sparse_ridge import solve_ridge
from ann_exp.runtime.feature_crosses import CrossTerm
from ann_exp.runtime.schema import Schema
from ann_exp.runtime.text_features import SparseMatrix
from ann_exp.runtime.trend import LinearTrend

CANDIDATE_DAMPINGS = (0.0, 0.5, 1.0)
MIN_TIME_CORRELATION = 0.9  # A feature above this, such as the year, is treated as time too.
MAX_CORRELATION_ROW_COUNT = 20_000
RECENT_ROW_FRACTION = 0.1
MAX_CONTROL_FEATURE_COUNT = 100
NO_UPPER_LIMIT = 3e38  # This is finite in float32.


def choose_trend_damping(
    schema: Schema, rows: EncodedRows, time_index: int, forward_splits: Sequence[Fold]
) -> float:
    """Return the damping factor with the least squared forecast error over `forward_splits`.

    Each fold's forecast extends the mean of its latest training rows along feature `time_index`.
    """
    times = rows.features[:, time_index]
    slopes, adjusted_targets = _fit_slopes(schema, rows, time_index, forward_splits)
    squared_errors = np.zeros(len(CANDIDATE_DAMPINGS))
    for fold, slope, target in zip(forward_splits, slopes, adjusted_targets, strict=True):
        recent_indices = fold.train[-1 - int(RECENT_ROW_FRACTION * len(fold.train)) :]
        changes = target[fold.validation] - target[recent_indices].mean()
        horizons = times[fold.validation] - times[recent_indices].mean()
        squared_errors += [
            np.sum((changes - damping * slope * horizons) ** 2) for damping in CANDIDATE_DAMPINGS
        ]
    return CANDIDATE_DAMPINGS[int(squared_errors.argmin())]


def fit_trend(
    schema: Schema, rows: EncodedRows, time_index: int, splits: Sequence[Fold], damping: float
) -> LinearTrend:
    """Fit a trend along feature `time_index` for each of `splits`, and scale it by `damping`.

    Time-like features are capped at their training maximum, so that only the trend extrapolates.
    """
    numbers = rows.features[:, : schema.numeric_width]
    slopes = damping * _fit_slopes(schema, rows, time_index, splits)[0]
    time_centers = np.array([numbers[fold.train, time_index].mean() for fold in splits])
    maxima = np.array([pd.DataFrame(numbers[fold.train]).max() for fold in splits])
    is_capped = find_time_like_features(numbers, time_index) & ~np.isnan(maxima)
    upper_limits = np.where(is_capped, maxima, NO_UPPER_LIMIT)
    return LinearTrend(
        time_index, slopes[:, None, None], time_centers[:, None, None], upper_limits[:, None]
    )


def find_time_like_features(numbers: np.ndarray, time_index: int) -> np.ndarray:
    """Return a mask of the columns of `numbers` that correlate closely with column `time_index`."""
    frame = pd.DataFrame(numbers[:: 1 + len(numbers) // MAX_CORRELATION_ROW_COUNT])
    with np.errstate(all="ignore"):
        return np.asarray(frame.corrwith(frame[time_index]) > MIN_TIME_CORRELATION)


def _fit_slopes(
    schema: Schema, rows: EncodedRows, time_index: int, splits: Sequence[Fold]
) -> tuple[np.ndarray, np.ndarray]:
    """Return each fold's slope, and [folds, rows]: the target less the other features' effects."""
    times = rows.features[:, time_index]
    design = _encode_control_features(schema, rows.features, time_index)
    training_masks = np.array([np.isin(np.arange(len(rows)), fold.train) for fold in splits]).T
    sample_weights = training_masks * rows.relative_weight[:, None].astype(float)

    target_residuals = _partial_out(rows.target, design, sample_weights)
    time_residuals = _partial_out(times, design, sample_weights)
    covariances = (target_residuals * time_residuals * sample_weights).sum(axis=0)
    variances = (time_residuals**2 * sample_weights).sum(axis=0)
    slopes = covariances / variances.clip(1e-300)
    adjusted_targets = target_residuals + slopes * (times[:, None] - time_residuals)
    return slopes, adjusted_targets.T


def _encode_control_features(
    schema: Schema, features: np.ndarray, time_index: int
) -> SparseMatrix | None:
    """One-hot encode the `features` that are not time-like. Return None if there are none."""
    is_time_like = find_time_like_features(features[:, : schema.numeric_width], time_index)
    all_indices = np.arange(schema.feature_slices[-1].stop)
    control_indices = np.setdiff1d(all_indices, np.flatnonzero(is_time_like))
    discretizers = [
        make_coarse_discretizer(features, index, is_category=index >= schema.numeric_width)
        for index in control_indices[-MAX_CONTROL_FEATURE_COUNT:].tolist()
    ]
    if not discretizers:
        return None
    terms = [
        CrossTerm.for_single_feature(index, discretizer)
        for index, discretizer in enumerate(discretizers)
    ]
    return encode_one_hot(discretizers, terms, features)


def _partial_out(
    values: np.ndarray, design: SparseMatrix | None, sample_weights: np.ndarray
) -> np.ndarray:
    """Return [rows, folds]: the residuals of a ridge regression of `values` on `design`."""
    centered = values[:, None] - values @ sample_weights / sample_weights.sum(axis=0)
    if design is None:
        return np.asarray(centered)
    scale = values.std() or 1.0
    coefficients = solve_ridge(design, centered / scale, sample_weights, penalties=np.ones(1))
    return np.asarray(centered - design @ coefficients * scale)
