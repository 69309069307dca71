"""Fit the scaling and the piecewise-linear encoding of numeric features.

The scalings mirror scikit-learn's `RobustScaler`, `StandardScaler` and `MinMaxScaler`. The
piecewise-linear encoding over quantile bins follows Gorishniy et al. (2022).
"""

import warnings
from collections.abc import Sequence

import numpy as np

from ann_exp.runtime.encoder import PiecewiseLinearBins

MIN_BIN_WIDTH = 1e-3  # A steeper ramp would lose its precision in float32.
# Each ramp's height is this over the root of the number of bins, so that a feature's total
# magnitude does not depend on how many bins it has.
BIN_HEIGHT = 3


def fit_scaling(numbers: np.ndarray, scaling: str) -> np.ndarray:
    """Return the centre and the multiplier of each column of `numbers`, as [2, features].

    A constant feature gets the multiplier 0, and therefore has no influence.
    """
    feature_count = numbers.shape[1]
    if scaling == "none" or not feature_count:
        return np.stack([np.zeros(feature_count), np.ones(feature_count)])
    # NumPy warns about a feature whose values are all missing.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        quantiles = np.nanquantile(numbers, np.linspace(0, 1, 5), axis=0)
        minimum, lower_quartile, median, upper_quartile, maximum = quantiles
        if scaling == "standard":
            center = np.nanmean(numbers, axis=0)
            dispersion = np.nanstd(numbers, axis=0)
        elif scaling == "minmax":
            center = minimum
            dispersion = maximum - minimum
        else:
            # A mostly constant feature has no interquartile range. It uses the median of its
            # non-zero absolute deviations, which one outlier cannot stretch as it would the range.
            deviations = np.where(numbers == median, np.nan, abs(numbers - median))
            center = median
            dispersion = np.where(
                upper_quartile > lower_quartile,
                upper_quartile - lower_quartile,
                np.nanmedian(deviations, axis=0),
            )
        return np.stack([np.nan_to_num(center), np.where(dispersion > 0, 1 / dispersion, 0)])


def make_empty_bins(fold_count: int) -> PiecewiseLinearBins:
    return fit_bins([np.empty((0, 0))] * fold_count, 0)


def fit_bins(scaled_numbers: Sequence[np.ndarray], max_bin_count: int) -> PiecewiseLinearBins:
    """Fit centred ramps to `scaled_numbers`, which holds a [rows, features] array for each fold.

    A feature has the same number of bins in all folds. Those that a fold does not need are zero.
    """
    fold_count = len(scaled_numbers)
    feature_count = scaled_numbers[0].shape[1]
    edges_by_fold = [
        [_compute_bin_edges(values, max_bin_count) for values in numbers.T]
        for numbers in scaled_numbers
    ]
    bin_counts = [
        max(len(fold_edges[feature_index]) - 1 for fold_edges in edges_by_fold)
        for feature_index in range(feature_count)
    ]
    slope = np.zeros((fold_count, feature_count, sum(bin_counts)), np.float32)
    offset, low, high = np.zeros((3, fold_count, 1, sum(bin_counts)), np.float32)
    for fold_index, fold_edges in enumerate(edges_by_fold):
        for feature_index, edges in enumerate(fold_edges):
            if len(edges) < 2:
                continue
            bin_indices = sum(bin_counts[:feature_index]) + np.arange(len(edges) - 1)
            starts = edges[:-1]
            widths = np.diff(edges)
            values = scaled_numbers[fold_index][:, feature_index, None]
            means = np.clip((values - starts) / widths, 0, 1).mean(axis=0)
            height = BIN_HEIGHT / np.sqrt(len(bin_indices))
            slope[fold_index, feature_index, bin_indices] = height / widths
            offset[fold_index, 0, bin_indices] = -height * (starts / widths + means)
            low[fold_index, 0, bin_indices] = -height * means
            high[fold_index, 0, bin_indices] = height * (1 - means)
    return PiecewiseLinearBins(slope=slope, offset=offset, low=low, high=high)


def _compute_bin_edges(values: np.ndarray, max_bin_count: int) -> np.ndarray:
    quantiles = np.quantile(values, np.linspace(0, 1, max_bin_count + 1), method="nearest")
    edges: np.ndarray = quantiles[np.diff(quantiles, prepend=-np.inf) > MIN_BIN_WIDTH]
    return edges if len(edges) > 2 else edges[:1]  # A single ramp would only repeat the feature.
