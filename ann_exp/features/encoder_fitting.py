"""Fit the preprocessing of each cross-validation fold on that fold's training rows alone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ann_exp.datatypes.folds import CrossValidationData, Fold
from ann_exp.features.category_encoding import fit_category_table
from ann_exp.features.numeric_encoding import fit_bins, fit_scaling, make_empty_bins
from ann_exp.runtime.arrays import Task
from ann_exp.runtime.encoder import MAX_ONE_HOT_LEVELS, FeatureEncoder, PiecewiseLinearBins
from ann_exp.runtime.feature_transformers import encode_features, list_source_features
from ann_exp.runtime.trend import LinearTrend, compute_trend

MAX_QUANTILE_ROW_COUNT = 100_000  # More rows do not improve the quantiles.
TARGET_BIN_COUNT = 16
# The trainer stores folds * rows * inputs values. To keep their number below this,
# categories get fewer one-hot inputs.
MAX_INPUT_VALUE_COUNT = 500_000_000
MIN_ONE_HOT_LEVELS = 2


def fit_encoder(
    features: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    splits: Sequence[Fold],
    *,
    task: Task,
    output_count: int,
    level_counts: Sequence[int],
    scaling: str = "robust",
    max_bin_count: int = 0,
    drop_first: bool = False,
    trend: LinearTrend | None = None,
) -> FeatureEncoder:
    """Fit scaling, missing indicators, bins, and one-hot and target encodings on each of `splits`.

    `features` holds the numeric features and then the category codes. `level_counts` has each
    category's number of levels, and `max_bin_count` applies to each numeric feature.
    """
    fold_count = len(splits)
    numeric_features = features[:, : features.shape[1] - len(level_counts)]
    samples = [
        numeric_features[fold.train[:: 1 + len(fold.train) // MAX_QUANTILE_ROW_COUNT]]
        for fold in splits
    ]
    center, scale = np.stack([fit_scaling(sample, scaling) for sample in samples], axis=1)
    is_missing = np.isnan(numeric_features)
    has_missing = np.stack([is_missing[fold.train].any(axis=0) for fold in splits])
    indicator_indices = np.flatnonzero(has_missing.any(axis=0))
    encoder = FeatureEncoder(
        center=center[:, None],
        scale=scale[:, None],
        soft_clip=scaling == "robust",
        missing_indicator_indices=indicator_indices,
        missing_indicator_scale=has_missing[:, None, indicator_indices].astype(np.float32),
        category_tables=(),
        max_one_hot_levels=_choose_max_one_hot_levels(
            row_count=len(features) * fold_count,
            numeric_input_count=numeric_features.shape[1] + len(indicator_indices),
            level_counts=level_counts,
            output_count=output_count,
        ),
        bins=make_empty_bins(fold_count),
        target_center=np.zeros((fold_count, 1, 1)),
        target_scale=np.ones((fold_count, 1, 1)),
        target_edges=np.zeros((fold_count, 1, 0), np.float32),
        trend=trend,
    )
    if numeric_features.shape[1] and max_bin_count > 1:
        encoder = _add_bins(encoder, samples, max_bin_count)
    if task == "regression":
        encoder = _add_target_scaling(encoder, features, target, weights=weights, splits=splits)
    targets = scale_targets(encoder, features, target)
    if task == "regression":
        edges = [
            _compute_target_edges(fold_targets[fold.train])
            for fold_targets, fold in zip(targets, splits, strict=True)
        ]
        encoder = replace(encoder, target_edges=np.array(edges, np.float32)[:, None])
    category_tables = []
    for feature_index, level_count in enumerate(level_counts, numeric_features.shape[1]):
        codes = features[:, feature_index].astype(np.intp)
        fold_tables = [
            fit_category_table(
                codes[fold.train],
                fold_targets[fold.train],
                level_count=level_count,
                output_count=output_count,
                max_one_hot_levels=encoder.max_one_hot_levels,
                drop_first=drop_first,
            )
            for fold_targets, fold in zip(targets, splits, strict=True)
        ]
        category_tables.append(np.stack(fold_tables).astype(np.float32))
    return replace(encoder, category_tables=tuple(category_tables))


def scale_targets(encoder: FeatureEncoder, features: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return `target` as each fold's estimator learns it, as float32 [folds, rows].

    A numeric target is detrended and standardized. Class indices keep their values.
    """
    residuals = _remove_trend(encoder, features, target)
    scaled = (residuals - encoder.target_center[:, 0]) / encoder.target_scale[:, 0]
    return np.asarray(scaled, np.float32)


def count_network_inputs(folds: CrossValidationData) -> int:
    """Return the number of inputs of an estimator on `folds`, including the bins."""
    return len(list_source_features(folds.encoder))


def select_encoder_fold(encoder: FeatureEncoder, fold_index: int) -> FeatureEncoder:
    """Return the encoder of one fold, for `encode_features` and `decode_outputs`.

    The feature-cross and text models are not sliced by `fold_index`.
    """
    fold = slice(fold_index, fold_index + 1)
    trend = encoder.trend
    if trend:
        trend = trend._replace(
            slope=trend.slope[fold],
            time_center=trend.time_center[fold],
            max_feature_values=trend.max_feature_values[fold],
        )
    return replace(
        encoder,
        center=encoder.center[fold],
        scale=encoder.scale[fold],
        missing_indicator_scale=encoder.missing_indicator_scale[fold],
        category_tables=tuple(table[fold] for table in encoder.category_tables),
        bins=PiecewiseLinearBins(*(array[fold] for array in encoder.bins)),
        target_center=encoder.target_center[fold],
        target_scale=encoder.target_scale[fold],
        target_edges=encoder.target_edges[fold],
        trend=trend,
    )


def _add_bins(
    encoder: FeatureEncoder, samples: Sequence[np.ndarray], max_bin_count: int
) -> FeatureEncoder:
    """Fit the bins to each fold's sample of the numeric features, as `encoder` scales it."""
    scaled_samples = []
    for fold_index, sample in enumerate(samples):
        inputs = encode_features(np, select_encoder_fold(encoder, fold_index), sample)
        scaled_samples.append(inputs[0, :, : encoder.numeric_feature_count])
    return replace(encoder, bins=fit_bins(scaled_samples, max_bin_count))


def _add_target_scaling(
    encoder: FeatureEncoder,
    features: np.ndarray,
    target: np.ndarray,
    *,
    weights: np.ndarray,
    splits: Sequence[Fold],
) -> FeatureEncoder:
    """Fit the mean and the standard deviation of a detrended numeric `target`."""
    means = []
    deviations = []
    for residuals, fold in zip(_remove_trend(encoder, features, target), splits, strict=True):
        means.append(np.average(residuals[fold.train], weights=weights[fold.train]))
        deviations.append(residuals[fold.train].std() or 1.0)
    return replace(
        encoder,
        target_center=np.array(means)[:, None, None],
        target_scale=np.array(deviations)[:, None, None],
        is_non_negative=bool(target.min() >= 0),
    )


def _remove_trend(encoder: FeatureEncoder, features: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return `target` minus each fold's trend, as [folds, rows]."""
    if encoder.trend:
        target = target - compute_trend(np, encoder.trend, features)[:, :, 0]
    return np.broadcast_to(target, (encoder.fold_count, target.shape[-1]))


def _compute_target_edges(target: np.ndarray) -> np.ndarray:
    """Return the distinct values if they are few, or else the mean of quantile and uniform cuts."""
    edge_count = TARGET_BIN_COUNT + 1
    distinct_values = np.unique(target)
    if len(distinct_values) <= edge_count:
        return np.pad(distinct_values, (0, edge_count - len(distinct_values)), "edge")
    uniform_edges = np.linspace(distinct_values[0], distinct_values[-1], edge_count)
    return np.asarray((np.quantile(target, np.linspace(0, 1, edge_count)) + uniform_edges) / 2)


def _choose_max_one_hot_levels(
    *, row_count: int, numeric_input_count: int, level_counts: Sequence[int], output_count: int
) -> int:
    """Return the largest one-hot limit whose inputs fit in `MAX_INPUT_VALUE_COUNT`."""
    for limit in range(MAX_ONE_HOT_LEVELS, MIN_ONE_HOT_LEVELS, -1):
        widths = [count if count <= limit else limit + output_count for count in level_counts]
        if row_count * (numeric_input_count + sum(widths)) <= MAX_INPUT_VALUE_COUNT:
            return limit
    return MIN_ONE_HOT_LEVELS
