"""Prediction intervals for a regression, by normalized split-conformal prediction.

The nonconformity score is the absolute error divided by the row's estimated error scale. An
interval's half-width is that scale times a quantile of the calibration scores. The quantile is
taken within strata of the scale (Mondrian conformal prediction), and interpolated between them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .feature_crosses import FeatureDiscretizer, discretize_feature

PREDICTION_FEATURE_INDEX = -1  # A discretizer with this `feature_index` bins the prediction.


@dataclass(frozen=True)
class ConformalCalibration:
    """A multiplicative model of the error scale, and the calibration scores in units of it.

    Attributes:
        discretizers: The features on which the scale depends.
        log_scale_factors: For each discretizer, the logarithm of each level's factor.
        stratum_log_scales: [strata]: the median log scale of each stratum's calibration rows.
        score_quantiles: [strata, quantiles]: evenly spaced, from the minimum to the maximum score.
        stratum_row_count: The number of calibration rows in the smallest stratum.
    """

    discretizers: tuple[FeatureDiscretizer, ...]
    log_scale_factors: tuple[np.ndarray, ...]
    stratum_log_scales: np.ndarray
    score_quantiles: np.ndarray
    stratum_row_count: int

    @property
    def max_confidence_level(self) -> float:
        """The highest level that n calibration rows support: n / (n + 1), to three decimals."""
        return math.floor(1000 * self.stratum_row_count / (self.stratum_row_count + 1)) / 1000


def discretize_scale_features(
    discretizers: Sequence[FeatureDiscretizer], features: np.ndarray, predictions: np.ndarray
) -> list[np.ndarray]:
    """Return each row's level for each of `discretizers`, from `features` or `predictions`."""
    levels = []
    for discretizer in discretizers:
        bins_prediction = discretizer.feature_index == PREDICTION_FEATURE_INDEX
        matrix = predictions[:, None] if bins_prediction else features
        levels.append(discretize_feature(np, discretizer, matrix))
    return levels


def compute_log_scales(
    log_scale_factors: Sequence[np.ndarray], levels: Sequence[np.ndarray], row_count: int
) -> np.ndarray:
    """Return each row's log error scale: the sum of `log_scale_factors` at its `levels`."""
    log_scales = np.zeros(row_count)
    for log_factors, feature_levels in zip(log_scale_factors, levels, strict=True):
        log_scales += log_factors[feature_levels]
    return log_scales


def compute_half_widths(
    calibration: ConformalCalibration,
    features: np.ndarray,
    predictions: np.ndarray,
    confidence_level: float,
) -> np.ndarray:
    """Return the half-width of the interval around each of `predictions`, at `confidence_level`."""
    levels = discretize_scale_features(calibration.discretizers, features, predictions)
    log_scales = compute_log_scales(calibration.log_scale_factors, levels, len(features))
    # The finite-sample correction: a new score is below the k-th of n with probability k / (n + 1).
    row_count = calibration.stratum_row_count
    rank = confidence_level * (row_count + 1)
    quantile_level = np.clip((rank - 1) / max(row_count - 1, 1), 0, 1)
    stratum_scores = np.quantile(calibration.score_quantiles, quantile_level, axis=1)
    scores = np.interp(log_scales, calibration.stratum_log_scales, stratum_scores)
    return np.asarray(np.exp(log_scales) * scores)
