"""Pair each feature's training histogram with its counts in a batch, for the drift tests."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ann_exp.monitoring.calendar_columns import get_decade_length
from ann_exp.monitoring.drift_counts import ColumnCounts
from ann_exp.monitoring.statistical_tests import estimate_unseen_rate
from ann_exp.runtime.drift_reference import DriftReference
from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.schema import Schema


@dataclass(frozen=True)
class FeatureHistograms:
    """One feature's distribution in the training rows and in a batch.

    Attributes:
        column: The feature.
        edges: The bin edges of both histograms. They are empty for a category.
        reference: The training histogram, in which the rows of one entity count as one.
        counts: The histogram and the outlier counts of the batch.
        expected_unseen_rate: The Good-Turing estimate of the fraction of unseen values.
    """

    column: Column
    edges: np.ndarray
    reference: np.ndarray
    counts: ColumnCounts
    expected_unseen_rate: float

    @property
    def current(self) -> np.ndarray:
        """The histogram of the batch."""
        return self.counts.histogram

    @property
    def is_time(self) -> bool:
        """Whether the values are dates, years or Unix times."""
        return bool(get_decade_length(self.column, self.edges))


def pair_feature_histograms(
    schema: Schema, drift_reference: DriftReference, feature_counts: Sequence[ColumnCounts]
) -> list[FeatureHistograms]:
    """Pair `feature_counts` with the histograms of `drift_reference`, for each feature."""
    return [
        FeatureHistograms(
            column=column,
            edges=drift_reference.edges[index],
            reference=drift_reference.counts[index] * drift_reference.groups_per_row,
            counts=feature_counts[index],
            expected_unseen_rate=estimate_unseen_rate(drift_reference.counts[index]),
        )
        for index, column in enumerate(schema.features)
    ]
