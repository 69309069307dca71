"""Fit the one-hot encoding and the smoothed target encoding of a categorical feature.

The counterparts are scikit-learn's `OneHotEncoder(max_categories=...)` and `TargetEncoder`. Here
both are rows of one lookup table, which exports to Keras.
"""

import numpy as np

TARGET_SMOOTHING = 10  # A level's mean target is shrunk to the overall mean by this many rows.


def fit_category_table(
    codes: np.ndarray,
    target: np.ndarray,
    *,
    level_count: int,
    output_count: int,
    max_one_hot_levels: int,
    drop_first: bool,
) -> np.ndarray:
    """Return the inputs for each level and for an unseen one, as [level_count + 1, inputs].

    The `max_one_hot_levels` most frequent levels are one-hot encoded. If there are more levels,
    their target encoding is appended. A level that is not in `codes` is encoded as unseen.
    """
    counts = np.bincount(codes, minlength=level_count + 1)[:level_count]
    table = np.zeros((level_count + 1, min(level_count, max_one_hot_levels)))
    frequent_levels = np.sort(np.argsort(-counts, kind="stable")[:max_one_hot_levels])
    table[frequent_levels, np.arange(len(frequent_levels))] = counts[frequent_levels] > 0
    if drop_first:
        table = table[:, 1:]
    elif level_count == 2:
        table = table[:, 1:] - table[:, :1]  # One input of -1 or 1, and 0 for an unseen level.
    if level_count > max_one_hot_levels:
        table = np.hstack([table, fit_target_encoding(codes, target, level_count, output_count)])
    return table


def fit_target_encoding(
    codes: np.ndarray, target: np.ndarray, level_count: int, output_count: int
) -> np.ndarray:
    """Return each level's smoothed mean of the standardized `target`, as [levels + 1, outputs].

    A multiclass target is encoded one class against the rest. An unseen level is encoded as 0.
    """
    encoding = np.zeros((level_count + 1, output_count))
    if not len(codes):
        return encoding
    smoothed_counts = np.bincount(codes, minlength=level_count + 1) + TARGET_SMOOTHING
    for output_index in range(output_count):
        values = (target == output_index if output_count > 1 else target).astype(float)
        values = (values - values.mean()) / (values.std() or 1.0)
        encoding[:, output_index] = np.bincount(codes, values, level_count + 1) / smoothed_counts
    encoding[level_count] = 0
    return encoding
