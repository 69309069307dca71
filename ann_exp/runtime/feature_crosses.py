"""Hashed feature crosses: a linear model over discretized features and pairs of them.

The counterparts in Keras are the `Discretization` and `HashedCrossing` layers. Each function takes
the array module `xp`, so that the same code scores in NumPy and builds the Keras graph.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .arrays import Tensor

MISSING_VALUE_SENTINEL = -3e38  # It replaces NaN, and is below every bin edge.


class FeatureDiscretizer(NamedTuple):
    """The bin `edges` that map column `feature_index` of the feature matrix to integer levels."""

    feature_index: int
    edges: np.ndarray


class CrossTerm(NamedTuple):
    """The levels of one discretizer, or the cross of two, hashed into buckets of weights.

    Attributes:
        first: The index of the first discretizer.
        second: The index of the second discretizer. It equals `first` for a single feature.
        stride: The level count of `second`, or 0 for a single feature.
        bucket_count: The number of hash buckets.
    """

    first: int
    second: int
    stride: int
    bucket_count: int

    @classmethod
    def for_single_feature(cls, index: int, discretizer: FeatureDiscretizer) -> CrossTerm:
        """Return the term with a bucket for each level of `discretizer`, which is at `index`."""
        return cls(first=index, second=index, stride=0, bucket_count=len(discretizer.edges) + 1)

    def compute_bucket(self, first_levels: Tensor, second_levels: Tensor) -> Tensor:
        """Return the bucket of each pair of `first_levels` and `second_levels`."""
        return (first_levels * self.stride + second_levels) % self.bucket_count


@dataclass(frozen=True)
class FeatureCrossRidge:
    """A fitted ridge regression, whose prediction sums one bucket's weights for each of `terms`."""

    discretizers: tuple[FeatureDiscretizer, ...]
    terms: tuple[CrossTerm, ...]
    weights: np.ndarray  # [buckets of all terms, folds * outputs]


def discretize_feature(xp: Any, discretizer: FeatureDiscretizer, features: Tensor) -> Tensor:
    """Return the level of each row of `features`. A missing value has level 0."""
    values = features[..., discretizer.feature_index]
    values = xp.where(xp.isnan(values), MISSING_VALUE_SENTINEL, values)
    return xp.searchsorted(discretizer.edges, values)


def compute_term_buckets(
    xp: Any,
    discretizers: Sequence[FeatureDiscretizer],
    terms: Sequence[CrossTerm],
    features: Tensor,
) -> Tensor:
    """Return [terms, rows]: the index into the weights, for `terms` and `features`."""
    levels = [discretize_feature(xp, discretizer, features) for discretizer in discretizers]
    buckets = []
    offset = 0
    for term in terms:
        buckets.append(term.compute_bucket(levels[term.first], levels[term.second]) + offset)
        offset += term.bucket_count
    return xp.stack(buckets)
