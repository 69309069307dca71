"""Calibrate normalized split-conformal prediction intervals on a regression's out-of-fold errors.

The error scale is a product of factors, one for each level of the binned prediction and of a few
binned features. The factors are fitted by backfitting, with empirical Bayes shrinkage. Each
nonconformity score is an absolute error over a cross-fitted scale. `runtime.conformal` applies the
result.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from ann_exp.datatypes.folds import EncodedRows, partition_by_group
from ann_exp.features.discretization import make_coarse_discretizer
from ann_exp.runtime.conformal import (
    PREDICTION_FEATURE_INDEX,
    ConformalCalibration,
    compute_log_scales,
    discretize_scale_features,
)
from ann_exp.runtime.feature_crosses import FeatureDiscretizer
from ann_exp.runtime.schema import Schema

MAX_ROW_COUNT = 40_000
MAX_CANDIDATE_FEATURE_COUNT = 200
MAX_SCALE_FEATURE_COUNT = 12
MIN_BIN_COUNT = 3
MAX_BIN_COUNT = 20
HORIZON_BIN_COUNT = 6

SIGNIFICANCE_LEVEL = 0.002  # of the test that a feature's levels differ in their mean error
MAX_ERROR_RATIO = 6  # Clipping keeps one outlier from deciding its level's factor alone.
CROSS_FIT_FOLD_COUNT = 5
BACKFITTING_PASS_COUNT = 2

MAX_STRATUM_COUNT = 8
MIN_STRATUM_ROW_COUNT = 400  # This gives a 90% interval's coverage a standard error of 1.5 points.
MIN_LOG_SCALE_RANGE = 0.2  # Scales that differ by less are calibrated as one stratum.
QUANTILE_COUNT = 1_001


class _BinnedFeature(NamedTuple):
    """A `discretizer`, and the `levels` that it gives the calibration rows."""

    discretizer: FeatureDiscretizer
    levels: np.ndarray

    @property
    def level_count(self) -> int:
        return len(self.discretizer.edges) + 1

    def take_rows(self, mask: np.ndarray) -> _BinnedFeature:
        return _BinnedFeature(self.discretizer, self.levels[mask])


def fit_conformal_calibration(
    schema: Schema,
    rows: EncodedRows,
    predictions: np.ndarray,
    time_feature_indices: Collection[int] = (),
    horizon_feature_index: int | None = None,
) -> ConformalCalibration | None:
    """Calibrate prediction intervals. Return None if there are too few `rows`.

    Args:
        schema: The layout of the features.
        rows: The calibration rows.
        predictions: Out-of-fold predictions for `rows`, so that the errors are those of new groups
            or of later times.
        time_feature_indices: Features whose values will not recur. The scale ignores them.
        horizon_feature_index: A time feature that the scale does use, as the forecast horizon.
    """
    if len(rows) < 2 * CROSS_FIT_FOLD_COUNT:
        return None
    subsample = np.s_[:: 1 + len(rows) // MAX_ROW_COUNT]
    rows = rows.take(subsample)
    predictions = predictions[subsample]
    errors = abs(rows.target - predictions)
    weights = rows.relative_weight.astype(float)

    discretizers = _make_discretizers(schema, rows.features, predictions, time_feature_indices)
    if horizon_feature_index is not None:
        discretizers.append(_make_horizon_discretizer(rows.features, horizon_feature_index))
    levels = discretize_scale_features(discretizers, rows.features, predictions)
    candidates = list(map(_BinnedFeature, discretizers, levels, strict=True))
    features = _select_scale_features(candidates, errors, weights)

    log_scales = _cross_fit_log_scales(features, errors, weights=weights, groups=rows.group)
    if log_scales.any():
        log_scale_factors = _backfit_log_factors(features, errors, weights)
    else:
        log_scale_factors = [np.zeros(feature.level_count) for feature in features]

    scores = errors / np.exp(log_scales)
    strata = _stratify_by_scale(log_scales)
    score_quantiles = [
        _compute_weighted_quantiles(scores[stratum], weights[stratum]) for stratum in strata
    ]
    return ConformalCalibration(
        discretizers=tuple(feature.discretizer for feature in features),
        log_scale_factors=tuple(log_scale_factors),
        stratum_log_scales=np.array([np.median(log_scales[stratum]) for stratum in strata]),
        score_quantiles=np.array(score_quantiles),
        stratum_row_count=len(strata[-1]),
    )


def _make_discretizers(
    schema: Schema, features: np.ndarray, predictions: np.ndarray, excluded_indices: Collection[int]
) -> list[FeatureDiscretizer]:
    """Return a discretizer for `predictions`, then those for the `features` not excluded."""
    bin_count = int(np.clip(len(features) ** (1 / 3) / 1.5, MIN_BIN_COUNT, MAX_BIN_COUNT))
    discretizers = [
        make_coarse_discretizer(
            predictions[:, None], PREDICTION_FEATURE_INDEX, is_category=False, bin_count=bin_count
        )
    ]
    feature_count = schema.feature_slices[-1].stop
    indices = [index for index in range(feature_count) if index not in excluded_indices]
    for index in indices[:MAX_CANDIDATE_FEATURE_COUNT]:
        is_category = index >= schema.numeric_width
        discretizers.append(
            make_coarse_discretizer(features, index, is_category=is_category, bin_count=bin_count)
        )
    return discretizers


def _make_horizon_discretizer(features: np.ndarray, feature_index: int) -> FeatureDiscretizer:
    quantile_levels = np.arange(1, HORIZON_BIN_COUNT) / HORIZON_BIN_COUNT
    edges = np.quantile(features[:, feature_index], quantile_levels)
    return FeatureDiscretizer(feature_index, np.unique(edges))


def _select_scale_features(
    candidates: Sequence[_BinnedFeature], errors: np.ndarray, weights: np.ndarray
) -> list[_BinnedFeature]:
    """Return the `candidates` whose factors for `errors` have the widest range.

    The first candidate is the prediction. It is always kept, and its effect is removed before the
    others are ranked, because coverage should hold at each size of prediction.
    """
    prediction = candidates[0]
    (log_factors,) = _backfit_log_factors([prediction], errors, weights)
    residuals = errors / np.exp(log_factors[prediction.levels])
    ranges = [np.ptp(_fit_log_factors(candidate, residuals, weights)) for candidate in candidates]
    best_indices = np.argsort(ranges)[::-1][:MAX_SCALE_FEATURE_COUNT]
    others = [candidates[index] for index in best_indices if index != 0 and ranges[index]]
    return [prediction, *others]


def _cross_fit_log_scales(
    features: Sequence[_BinnedFeature],
    errors: np.ndarray,
    *,
    weights: np.ndarray,
    groups: np.ndarray,
) -> np.ndarray:
    """Return each row's log scale, from factors that were fitted to the `errors` of other `groups`.

    The result is all zeros if the groups do not span two folds.
    """
    folds = partition_by_group(groups, CROSS_FIT_FOLD_COUNT)
    log_scales = np.zeros(len(errors))
    if not np.ptp(folds):
        return log_scales
    for fold in np.unique(folds):
        is_validation = folds == fold
        is_training = ~is_validation
        log_factors = _backfit_log_factors(
            [feature.take_rows(is_training) for feature in features],
            errors[is_training],
            weights[is_training],
        )
        levels = [feature.levels[is_validation] for feature in features]
        log_scales[is_validation] = compute_log_scales(log_factors, levels, len(levels[0]))
    return log_scales


def _stratify_by_scale(log_scales: np.ndarray) -> list[np.ndarray]:
    """Split the row indices into strata of equal size, in order of `log_scales`.

    Calibrating each stratum separately corrects factors that are shrunken too much or too little.
    """
    max_count = MAX_STRATUM_COUNT if np.ptp(log_scales) > MIN_LOG_SCALE_RANGE else 1
    stratum_count = int(np.clip(len(log_scales) // MIN_STRATUM_ROW_COUNT, 1, max_count))
    return np.array_split(np.argsort(log_scales, kind="stable"), stratum_count)


def _backfit_log_factors(
    features: Sequence[_BinnedFeature], errors: np.ndarray, weights: np.ndarray
) -> list[np.ndarray]:
    """Fit the log factors of each of `features` in turn, to what the others leave of `errors`."""
    log_factors = [np.zeros(feature.level_count) for feature in features]
    residuals = errors
    for _ in range(BACKFITTING_PASS_COUNT):
        for index, feature in enumerate(features):
            residuals = residuals * np.exp(log_factors[index])[feature.levels]
            log_factors[index] = _fit_log_factors(feature, residuals, weights)
            residuals = residuals / np.exp(log_factors[index])[feature.levels]
    return log_factors


def _fit_log_factors(
    feature: _BinnedFeature, errors: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the log ratio of each level's mean of `errors` to the overall mean.

    The ratios are shrunken towards 1 by empirical Bayes. They are all 1 unless a chi-squared test
    finds that the levels of `feature` differ.
    """
    levels = feature.levels
    level_count = feature.level_count
    if not errors.any():
        return np.zeros(level_count)
    ratios = np.minimum(errors / np.average(errors, weights=weights), MAX_ERROR_RATIO)
    ratios = ratios / np.average(ratios, weights=weights)
    variance = ratios.var()
    weight_sums = np.bincount(levels, weights, level_count).clip(1e-12)
    level_means = np.bincount(levels, weights * ratios, level_count) / weight_sums
    # This is Kish's effective sample size.
    sample_sizes = weight_sums**2 / np.bincount(levels, weights**2, level_count).clip(1e-12)

    degrees_of_freedom = np.count_nonzero(sample_sizes > 0.5) - 1
    if degrees_of_freedom < 1:
        return np.zeros(level_count)
    between_sum_of_squares = sample_sizes @ (level_means - 1) ** 2
    p_value = chdtrc(degrees_of_freedom, between_sum_of_squares / (variance + 1e-12))
    if p_value > SIGNIFICANCE_LEVEL:
        return np.zeros(level_count)

    excess_sum_of_squares = between_sum_of_squares - degrees_of_freedom * variance
    prior_size = variance * sample_sizes.sum() / excess_sum_of_squares
    shrunken_means = (sample_sizes * level_means + prior_size) / (sample_sizes + prior_size)
    return np.asarray(np.log(shrunken_means))


def _compute_weighted_quantiles(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return `QUANTILE_COUNT` evenly spaced quantiles of `values`, from minimum to maximum.

    They interpolate linearly between the midpoints of the cumulative `weights`.
    The counterpart is `scipy.stats.quantile(weights=)`.
    """
    order = np.argsort(values)
    midpoints = weights[order].cumsum() - weights[order] / 2
    grid = np.linspace(midpoints[0], midpoints[-1], QUANTILE_COUNT)
    return np.asarray(np.interp(grid, midpoints, values[order]))
