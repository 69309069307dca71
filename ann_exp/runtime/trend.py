"""A linear trend over time, which is removed from the target and added back to predictions.

Networks learn the residual. The trend extrapolates beyond the training range, which they cannot.
"""

from typing import Any, NamedTuple

import numpy as np

from .arrays import Tensor


class LinearTrend(NamedTuple):
    """Each fold's linear function of one time feature."""

    feature_index: int  # The time's index in the feature matrix.
    slope: np.ndarray  # [folds, 1, 1]
    time_center: np.ndarray  # [folds, 1, 1]
    # [folds, 1, numeric features]: caps the inputs, so networks see no time after their training.
    max_feature_values: np.ndarray


def compute_trend(xp: Any, trend: LinearTrend, features: Tensor) -> Tensor:
    """Evaluate `trend` as [folds, rows, 1]. It is 0 for a row whose time is missing.

    `features` is [rows, features] or [folds, rows, features].
    """
    times = features[..., trend.feature_index : trend.feature_index + 1]
    elapsed = xp.subtract(times, trend.time_center)
    return xp.multiply(xp.where(xp.isnan(elapsed), 0.0, elapsed), trend.slope)
