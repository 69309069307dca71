"""Fit discretizers: quantile bins for a continuous feature, or one level for each distinct value.

The counterparts in scikit-learn are `KBinsDiscretizer(strategy="quantile")` and `OrdinalEncoder`.
Here both are bin edges, so that one `searchsorted` applies them in NumPy and in Keras.
"""

import numpy as np

from ann_exp.runtime.encoder import MAX_ONE_HOT_LEVELS
from ann_exp.runtime.feature_crosses import FeatureDiscretizer

QUANTILE_BIN_COUNT = 16
MISSING_BIN_EDGE = -1e38  # As the first edge, it gives missing values a separate bin.
# An edge lies this far across the gap between two values. New values often fall on the midpoint.
EDGE_OFFSET_FRACTION = 0.4871


def make_coarse_discretizer(
    features: np.ndarray, feature_index: int, is_category: bool, bin_count: int = QUANTILE_BIN_COUNT
) -> FeatureDiscretizer:
    """Discretize column `feature_index` of `features` into `bin_count` quantile bins.

    If `is_category`, or with at most twice `bin_count` distinct values, each value gets a level.
    """
    column = features[:, feature_index]
    values = np.unique(column)
    values = values[~np.isnan(values)]
    if is_category or len(values) <= 2 * bin_count:
        return make_value_discretizer(feature_index, values)
    quantiles = np.nanquantile(column, np.arange(1, bin_count) / bin_count, method="lower")
    indices = np.searchsorted(values, np.unique(quantiles)).clip(max=len(values) - 2)
    edges = np.unique(values[indices] + np.diff(values)[indices] * EDGE_OFFSET_FRACTION)
    return FeatureDiscretizer(feature_index, np.append(MISSING_BIN_EDGE, edges))


def make_value_discretizer(
    feature_index: int, values: np.ndarray, max_bin_width: float = np.inf
) -> FeatureDiscretizer:
    """Give each of the sorted, distinct `values` a bin that is narrower than `max_bin_width`.

    An unseen value between them falls into a separate bin, whose weight stays 0.
    """
    gaps = np.diff(values)
    min_gap = gaps.min() if len(gaps) else 1
    half_width = EDGE_OFFSET_FRACTION * min(min_gap, max_bin_width)
    needs_lower_edge = np.append(True, gaps > 3 * half_width)[: len(values)]
    edges = np.append(values + half_width, values[needs_lower_edge] - half_width)
    return FeatureDiscretizer(feature_index, np.sort(edges))


def is_high_cardinality(discretizer: FeatureDiscretizer) -> bool:
    """Return whether `discretizer` has more levels than a one-hot input may have.

    A coarse discretizer has at most two edges for each level.
    """
    return len(discretizer.edges) > 2 * MAX_ONE_HOT_LEVELS + 1


def has_quantile_bins(discretizer: FeatureDiscretizer) -> bool:
    """Return whether `discretizer` has quantile bins, and not a level for each value."""
    return MISSING_BIN_EDGE in discretizer.edges[:1]
