"""Define the training-data histograms that a model stores as the reference for drift detection."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class DriftReference:
    """The distribution of each feature, and of the predictions, over the training rows."""

    row_count: int
    # The histogram bin edges of each feature, followed by those of the predictions.
    edges: tuple[np.ndarray, ...]
    # The row count of each bin, level or class, in the same order as `edges`.
    counts: tuple[np.ndarray, ...]
    # The outputs of the constant baseline, which ignores all features.
    constant_outputs: np.ndarray
    # The number of independent groups divided by `row_count`, for the effective sample size.
    groups_per_row: float = 1.0
    # The time and entity columns, in which new rows are expected to have new values.
    nonstationary_columns: tuple[str, ...] = ()
    # Its shape is [features, 2] for a time split, else [0, 2]. See `monitoring.time_variation`.
    time_variation: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    # The time and entity columns that identify a row.
    row_keys: tuple[str, ...] = ()
