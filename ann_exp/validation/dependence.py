"""Measure how strongly one column determines the target.

The measures are the leave-one-out R² of target encoding, a test for a monotonic or one-to-one
mapping, and a test for complete separation of the classes.
"""

import numpy as np
import pandas as pd

from ann_exp.validation.leakage_findings import TargetSample

MIN_SUSPICIOUS_R2 = 0.9
MIN_DETERMINING_R2 = 0.98
MIN_ROW_COUNT = 10
MAX_BIN_COUNT = 32
MIN_BIN_SIZE = 8
MAX_CLASS_COUNT = 20
ROUNDING_TOLERANCE = 1e-3  # Relative to the target's scale, to allow for rounded cells.


def compute_leave_one_out_r2(codes: np.ndarray, target: np.ndarray, is_regression: bool) -> float:
    """Return the R² of predicting each row's `target` by the mean of the others with its code.

    A classification target is one-hot encoded, for its `MAX_CLASS_COUNT` largest classes.
    """
    other_counts = np.maximum(np.bincount(codes)[codes] - 1, 1)
    if is_regression:
        outputs = [target]
    else:
        labels = np.argsort(-np.bincount(target.astype(np.intp)))[:MAX_CLASS_COUNT]
        outputs = [(target == label).astype(float) for label in labels]
    residual_sum = 0.0
    total_sum = 0.0
    for output in outputs:
        centred = output - output.mean()
        predictions = (np.bincount(codes, centred)[codes] - centred) / other_counts
        residual_sum += np.sum((centred - predictions) ** 2)
        total_sum += np.sum(centred**2)
    return 1 - residual_sum / total_sum if total_sum else 0.0


def compute_column_r2(
    values: np.ndarray, target: np.ndarray, *, is_category: bool, is_regression: bool
) -> float:
    """Return `compute_leave_one_out_r2` for the levels or the quantile bins of `values`."""
    if not is_category and len(pd.unique(values)) > MAX_BIN_COUNT:
        bin_count = min(MAX_BIN_COUNT, len(values) // MIN_BIN_SIZE)
        values = np.floor(pd.Series(values).rank(pct=True).to_numpy() * bin_count)
    codes = pd.factorize(values, use_na_sentinel=False)[0]
    return compute_leave_one_out_r2(codes, target, is_regression)


def is_target_copy(values: np.ndarray, target: np.ndarray, *, is_ordered: bool) -> bool:
    """Return whether `values` relabel `target` one to one, or if `is_ordered`, monotonically."""
    is_present = ~np.isnan(values)
    if is_present.sum() < max(len(values) / 2, MIN_ROW_COUNT):
        return False
    values = values[is_present]
    target = target[is_present]
    distinct_count = len(pd.unique(target))
    if distinct_count < 2:
        return False
    if is_ordered and _is_monotonic_transform(values, target):
        return True
    pair_count = len(np.unique(values + 1j * target))
    is_one_to_one = len(pd.unique(values)) == distinct_count == pair_count
    # Any two columns without repeats are one to one.
    return is_one_to_one and 2 * distinct_count <= len(target)


def _is_monotonic_transform(values: np.ndarray, target: np.ndarray) -> bool:
    """Return whether `values` are `target` in other units, perhaps rounded, or have its ranks."""
    if values.std() and 1 - abs(np.corrcoef(values, target)[0, 1]) < ROUNDING_TOLERANCE**2:
        return True
    target_ranks = np.unique(target, return_inverse=True)[1]
    return any(
        np.array_equal(target_ranks, np.unique(signed_values, return_inverse=True)[1])
        for signed_values in (values, -values)
    )


def has_complete_separation(values: np.ndarray, classes: np.ndarray) -> bool:
    """Return whether each of the `classes` occupies one interval of `values`, with no overlap."""
    is_present = ~np.isnan(values)
    order = np.argsort(values[is_present])
    sorted_values = values[is_present][order]
    sorted_classes = classes[is_present][order]
    transitions = np.flatnonzero(np.diff(sorted_classes))
    class_sizes = np.unique(sorted_classes, return_counts=True)[1]
    if not 0 < len(transitions) == len(class_sizes) - 1:
        return False
    return bool(
        np.all(np.diff(sorted_values)[transitions] > 0)
        and is_present.mean() > 0.5
        and class_sizes.sum() - class_sizes.max() >= MIN_ROW_COUNT
    )


def is_target_determined(values: np.ndarray, sample: TargetSample) -> bool:
    """Return whether the derived numbers `values` copy the target, or alone give its classes."""
    values = values[sample.independent_rows]
    target = sample.independent_target
    if is_target_copy(values, target, is_ordered=sample.is_regression):
        return True
    if sample.is_regression:
        return False
    if has_complete_separation(values, sample.independent_classes):
        return True
    r2 = compute_column_r2(values, target, is_category=False, is_regression=False)
    return r2 >= MIN_DETERMINING_R2
