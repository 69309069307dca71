"""The fitted state of preprocessing, with a leading axis for the cross-validation folds.

`feature_transformers.py` applies it. Its counterpart is a fitted `ColumnTransformer`, but it holds
plain arrays, so that it is stored without pickle and exported to Keras.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .arrays import Tensor
from .feature_crosses import FeatureCrossRidge
from .text_features import HashedTfidfRidge
from .trend import LinearTrend

SOFT_CLIP_LIMIT = 3.0  # The bound of a robustly scaled number, in interquartile ranges.
MAX_ONE_HOT_LEVELS = 32  # Rarer levels of a category are represented by target encoding alone.


class PiecewiseLinearBins(NamedTuple):
    """A piecewise-linear encoding (Gorishniy et al. 2022).

    Each bin is a ramp over one quantile range of a scaled numeric feature `x`:
    `clip(x * slope + offset, low, high)`.
    """

    slope: Tensor  # [folds, numeric features, bins]; 0 except for the bin's own feature.
    offset: Tensor  # [folds, 1, bins]
    low: Tensor  # [folds, 1, bins]
    high: Tensor  # [folds, 1, bins]


@dataclass(frozen=True)
class FeatureEncoder:
    """The preprocessing of features and target, fitted on each fold's training rows."""

    center: np.ndarray  # [folds, 1, numeric features]
    scale: np.ndarray  # [folds, 1, numeric features]; a multiplier.
    soft_clip: bool
    missing_indicator_indices: np.ndarray  # The numeric features that have a missing indicator.
    # [folds, 1, indicators]; 0 where the fold's training rows have no missing value.
    missing_indicator_scale: np.ndarray
    # For each category, [folds, levels + 1, inputs]. The last row is for an unseen level.
    category_tables: tuple[np.ndarray, ...]
    # The last inputs of a category with more levels than this are its target encoding.
    max_one_hot_levels: int
    bins: PiecewiseLinearBins
    target_center: np.ndarray  # [folds, 1, 1]
    target_scale: np.ndarray  # [folds, 1, 1]
    # [folds, 1, target bins + 1]: the edges that cut the standardized target's range into bins.
    target_edges: np.ndarray
    is_non_negative: bool = False  # Whether predictions are floored at 0.
    trend: LinearTrend | None = None
    # Ridge models whose outputs are further inputs of the networks, as in stacking.
    feature_crosses: FeatureCrossRidge | None = None
    text_models: tuple[HashedTfidfRidge, ...] = ()

    @property
    def fold_count(self) -> int:
        return len(self.center)

    @property
    def numeric_feature_count(self) -> int:
        return int(self.center.shape[-1])

    @property
    def bin_count(self) -> int:
        return int(self.bins.slope.shape[-1])
