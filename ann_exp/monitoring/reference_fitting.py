"""Build the drift reference: quantile histograms of the training features and of the outputs."""

from collections.abc import Collection

import numpy as np

from ann_exp.datatypes.folds import EncodedRows
from ann_exp.monitoring.drift_counts import count_drift_histograms
from ann_exp.runtime.drift_reference import DriftReference
from ann_exp.runtime.schema import Schema

QUANTILE_BIN_COUNT = 20
MAX_REFERENCE_ROW_COUNT = 100_000


def sample_reference_rows(rows: np.ndarray) -> np.ndarray:
    """Return at most `MAX_REFERENCE_ROW_COUNT` evenly spaced `rows`."""
    return rows[:: 1 + len(rows) // MAX_REFERENCE_ROW_COUNT]


def build_drift_reference(
    schema: Schema,
    rows: EncodedRows,
    outputs: np.ndarray,
    discrete_feature_indices: Collection[int] = (),
) -> DriftReference:
    """Return the histograms of the training `rows` and of the model's `outputs` for them.

    `discrete_feature_indices` lists numeric features that the model treats as categories, such as
    store numbers. Each of their values gets a bin.
    """
    class_count = len(schema.target.labels)
    edges = []
    for column, feature_slice in zip(schema.features, schema.feature_slices, strict=True):
        if column.kind == "category":
            edges.append(np.empty(0))
        else:
            is_discrete = feature_slice.start in discrete_feature_indices
            edges.append(_compute_bin_edges(rows.features[:, feature_slice.start], is_discrete))
    if class_count:
        edges.append(np.empty(0))
    else:
        edges.append(_compute_bin_edges(outputs[:, 0], is_discrete=False))

    if class_count > 2:
        constant_outputs = np.bincount(rows.target, rows.weight, class_count) / rows.weight.sum()
    else:
        constant_outputs = np.array([np.average(rows.target, weights=rows.weight)])

    counts = count_drift_histograms(schema, edges, rows.features, outputs)
    histograms = tuple(column.histogram for column in (*counts.features, counts.output))
    return DriftReference(len(rows), tuple(edges), histograms, constant_outputs)


def _compute_bin_edges(values: np.ndarray, is_discrete: bool) -> np.ndarray:
    """Return an edge just below and just above each quantile of `values`.

    A value that many rows have thus gets a bin to itself. If `is_discrete`, every value does.
    """
    distinct_values, row_counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if not len(distinct_values):
        return np.empty(0)
    if not is_discrete and len(distinct_values) > QUANTILE_BIN_COUNT:
        # The mode counts for at most half of the rows, which leaves bins for the other values.
        row_counts[row_counts.argmax()] = min(row_counts.max(), row_counts.sum() - row_counts.max())
        quantile_ranks = np.linspace(0, row_counts.sum(), QUANTILE_BIN_COUNT + 1)
        quantile_indices = np.searchsorted(row_counts.cumsum(), quantile_ranks)
        frequent_indices = np.flatnonzero(row_counts > row_counts.sum() / 4)
        neighbour_indices = frequent_indices[:, None] + [-1, 1]
        indices = np.union1d(quantile_indices, neighbour_indices).clip(0, len(row_counts) - 1)
        distinct_values = distinct_values[indices]
    margin = 1e-6 * np.minimum(abs(distinct_values), np.ptp(distinct_values) or 1.0) + 1e-300
    return np.unique(np.concatenate([distinct_values - margin, distinct_values + margin]))
