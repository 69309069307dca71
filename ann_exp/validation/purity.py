"""Measure class purity: how much of a class lies in a subset of rows that has no other class.

This is the recall of a one-rule classifier at about 100% precision. The subset may be a mask, a
set of levels or an interval of a number.
"""

import numpy as np
import pandas as pd

MAX_IMPURITY = 0.01  # Of a pure subset, relative to the fraction of the other classes.
MAX_P_VALUE = 1e-9  # The probability that a random subset of the same size is pure.
MAX_LEVEL_P_VALUE = 1e-3  # The same for each level of a set, so rare levels cannot add up.
MAX_CLASS_PRIOR = 0.75  # A class that most rows have is nearly pure in any subset.
IMPURITY_PENALTY = 20  # The rows of its class that an interval must gain for a row of another.
MIN_NEIGHBOUR_COUNT = 20
NEIGHBOUR_FRACTION = 0.1  # Of the rows in an interval.
MAX_NEIGHBOUR_LIFT = 0.25  # 0 is the class prior, and 1 is purity.


def compute_pure_coverage(classes: np.ndarray, *masks: np.ndarray) -> float:
    """Return the largest fraction of a class that one of `masks` covers while being pure."""
    class_sizes = np.bincount(classes)
    coverage = 0.0
    for mask in masks:
        if mask.all() or not mask.any():
            continue
        counts = np.bincount(classes[mask], minlength=len(class_sizes))
        label = counts.argmax()
        prior = class_sizes[label] / len(classes)
        is_pure = counts.sum() - counts[label] <= MAX_IMPURITY * (1 - prior) * counts.sum()
        if is_pure and prior ** counts[label] < MAX_P_VALUE and prior < MAX_CLASS_PRIOR:
            coverage = max(coverage, counts[label] / class_sizes[label])
    return coverage


def compute_pure_level_coverage(values: np.ndarray, classes: np.ndarray) -> float:
    """Return the largest fraction of one of two `classes` that its pure `values` cover together."""
    codes = pd.factorize(values, use_na_sentinel=False)[0]
    level_sizes = np.bincount(codes)
    masks = []
    for label in (0, 1):
        is_member = classes == label
        prior = is_member.mean()
        member_counts = np.bincount(codes, is_member)
        is_pure = level_sizes - member_counts <= MAX_IMPURITY * (1 - prior) * level_sizes
        is_pure &= prior**member_counts < MAX_LEVEL_P_VALUE
        masks.append(is_pure[codes] & ~np.isnan(values))
    return compute_pure_coverage(classes, *masks)


def compute_pure_interval_coverage(values: np.ndarray, classes: np.ndarray) -> float:
    """Return the largest fraction of one of two `classes` in a pure interval of `values`.

    The interval must end abruptly. A strong legitimate feature has pure tails too, but its class
    rate falls gradually, so the rows next to the tail are still mostly of that class.
    """
    order = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
    # An interval starts and ends between distinct values.
    boundaries = np.concatenate([[0], np.flatnonzero(np.diff(values[order])) + 1, [len(order)]])
    masks = []
    for label in (0, 1):
        is_member = classes[order] == label
        start, end = _find_purest_interval(is_member, boundaries)
        window = max(MIN_NEIGHBOUR_COUNT, int(NEIGHBOUR_FRACTION * (end - start)))
        prior = np.mean(classes == label)
        max_rate = prior + MAX_NEIGHBOUR_LIFT * (1 - prior)
        # Extending a window to a boundary keeps the order of tied rows from mattering.
        window_start = boundaries[boundaries <= max(start - window, 0)][-1]
        window_end = boundaries[boundaries >= min(end + window, len(order))][0]
        neighbours = (is_member[window_start:start], is_member[end:window_end])
        if any(len(side) >= MIN_NEIGHBOUR_COUNT and side.mean() <= max_rate for side in neighbours):
            mask = np.zeros(len(values), bool)
            mask[order[start:end]] = True
            masks.append(mask)
    return compute_pure_coverage(classes, *masks)


def _find_purest_interval(is_member: np.ndarray, boundaries: np.ndarray) -> tuple[int, int]:
    """Return the two `boundaries` with the most members between them, net of `IMPURITY_PENALTY`.

    This is the maximum subarray problem, solved with prefix sums.
    """
    gains = np.where(is_member, 1, -IMPURITY_PENALTY)
    prefix_sums = np.concatenate([[0], np.cumsum(gains)])[boundaries]
    end = int(np.argmax(prefix_sums - np.minimum.accumulate(prefix_sums)))
    start = int(np.argmin(prefix_sums[: end + 1]))
    return int(boundaries[start]), int(boundaries[end])
