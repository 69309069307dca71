"""Summarize a batch as histograms and outlier counts, the sufficient statistics of drift detection.

Counts are additive, so chunks and partitions are counted separately and no rows are kept.

A numeric histogram has these bins: below the training range, one bin between each two edges, above
the range, and missing. A categorical histogram has one bin for each level, and one for unseen.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ann_exp.monitoring.calendar_columns import get_decade_length
from ann_exp.runtime.labels import expand_class_probabilities
from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.schema import Schema

BELOW_RANGE_BIN = 0
ABOVE_RANGE_BIN = -2
MISSING_BIN = -1
UNSEEN_BIN = -1

MAX_YEARS_AHEAD = 3  # How far a year or a Unix time may advance without a split by time.
MAX_OVERSHOOT = 1 / 3  # How far a seasonal value may exceed the training range, in its widths.
MAX_ZERO_EDGE = 1e-200  # The bin of the value 0 has the edges -1e-300 and 1e-300.


@dataclass(frozen=True)
class ColumnCounts:
    """The counts of one feature, or of the model's output, in a batch.

    Attributes:
        histogram: The row count in each bin.
        far_count: Values further outside the training range than it is wide. For a date the
            margin is ten years more, and for a year or a Unix time it is just ten years.
        small_count: Nonzero values that are much closer to 0 than the training values.
        overshoot_count: Times over `MAX_YEARS_AHEAD` after the training range, or other numbers
            over `MAX_OVERSHOOT` outside it.
    """

    histogram: np.ndarray
    far_count: int = 0
    small_count: int = 0
    overshoot_count: int = 0

    def __add__(self, other: ColumnCounts) -> ColumnCounts:
        return ColumnCounts(
            histogram=self.histogram + other.histogram,
            far_count=self.far_count + other.far_count,
            small_count=self.small_count + other.small_count,
            overshoot_count=self.overshoot_count + other.overshoot_count,
        )


@dataclass(frozen=True)
class DriftCounts:
    """The counts of a batch: one entry in `features` for each feature, and the model's `output`."""

    features: tuple[ColumnCounts, ...]
    output: ColumnCounts

    def __add__(self, other: DriftCounts) -> DriftCounts:
        pairs = zip(self.features, other.features, strict=True)
        features = tuple(left + right for left, right in pairs)
        return DriftCounts(features, self.output + other.output)


def count_drift_histograms(
    schema: Schema, edges: Sequence[np.ndarray], features: np.ndarray, outputs: np.ndarray
) -> DriftCounts:
    """Count `features` and `outputs` in the bins of `edges`, which come from a `DriftReference`."""
    return DriftCounts(
        count_features(schema, edges, features), _count_outputs(schema, edges[-1], outputs)
    )


def count_features(
    schema: Schema, edges: Sequence[np.ndarray], features: np.ndarray
) -> tuple[ColumnCounts, ...]:
    """Count each column of `schema` in the matrix `features`, in the bins of its `edges`."""
    return tuple(
        _count_feature(column, edges[index], features[:, schema.feature_slices[index].start])
        for index, column in enumerate(schema.features)
    )


def get_small_value_limit(edges: np.ndarray) -> float:
    """Return a tenth of the first decile of the magnitudes of `edges`.

    If it is larger, return half of the minimum.
    """
    magnitudes = np.sort(abs(edges[abs(edges) > MAX_ZERO_EDGE]))
    if not len(magnitudes):
        return 0.0
    return float(max(magnitudes[len(magnitudes) // 10] / 10, edges[0] / 2))


def _count_feature(column: Column, edges: np.ndarray, values: np.ndarray) -> ColumnCounts:
    if column.kind == "category":
        return ColumnCounts(np.bincount(values.astype(np.intp), minlength=len(column.levels) + 1))
    histogram = _compute_histogram(values, edges)
    if column.kind not in ("number", "date", "text") or not len(edges):
        return ColumnCounts(histogram)

    range_width = np.ptp(edges)
    decade_length = get_decade_length(column, edges)
    if not decade_length:
        return ColumnCounts(
            histogram=histogram,
            far_count=_count_outside_range(values, edges, margin=range_width),
            small_count=_count_small_values(values, edges),
            overshoot_count=_count_outside_range(values, edges, margin=MAX_OVERSHOOT * range_width),
        )
    margin = decade_length + range_width if column.kind == "date" else decade_length
    latest_time = edges[-1] + decade_length * MAX_YEARS_AHEAD / 10
    return ColumnCounts(
        histogram=histogram,
        far_count=_count_outside_range(values, edges, margin=margin),
        overshoot_count=int(np.count_nonzero(values > latest_time)),
    )


def _count_outputs(schema: Schema, edges: np.ndarray, outputs: np.ndarray) -> ColumnCounts:
    """Count a regression's `outputs` in bins, or sum a classifier's probabilities by class."""
    if schema.target.labels:
        return ColumnCounts(expand_class_probabilities(outputs).sum(axis=0))
    predictions = outputs[:, 0]
    far_count = _count_outside_range(predictions, edges, margin=np.ptp(edges)) if len(edges) else 0
    return ColumnCounts(_compute_histogram(predictions, edges), far_count)


def _compute_histogram(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    # Sorting is several times faster than looking up each value. NaN sorts last.
    bin_ends = np.searchsorted(np.sort(values), np.append(edges, np.nan))
    return np.diff(bin_ends, prepend=0, append=len(values))


def _count_outside_range(values: np.ndarray, edges: np.ndarray, margin: float) -> int:
    return int(np.count_nonzero((values < edges[0] - margin) | (values > edges[-1] + margin)))


def _count_small_values(values: np.ndarray, edges: np.ndarray) -> int:
    limit = get_small_value_limit(edges)
    small_values = values[(values > -limit) & (values < limit) & (values != 0)]
    # One value that all rows of a time have, such as a day's temperature, may be near 0 by chance.
    if not len(small_values) or not np.ptp(small_values):
        return 0
    return len(small_values)
