"""Holdout and cross-validation splitters that never divide a group of rows.

Their scikit-learn counterparts are `StratifiedGroupKFold`, `TimeSeriesSplit` and
`GroupShuffleSplit`. Those give other folds, which would invalidate stored searches.
"""

from itertools import pairwise

import numpy as np

from ann_exp.datatypes.folds import Fold
from ann_exp.splitting.row_index import TEST, TRAIN, UNKNOWN

DEFAULT_FOLD_COUNT = 5
MIN_LARGE_ROW_COUNT = 10_000
MIN_VERY_LARGE_ROW_COUNT = 100_000
LARGE_PARTITION_COUNT = 8
REGRESSION_STRATUM_COUNT = 10


def select_stable_holdout(
    groups: np.ndarray, strata: np.ndarray, holdout_fraction: float, previous_labels: np.ndarray
) -> np.ndarray:
    """Return a mask of `holdout_fraction` of each stratum, taking the lowest `groups` first.

    Rows whose `previous_labels` are `TRAIN` or `TEST` keep them, unless that would leave almost no
    rows in the holdout or in the training set.
    """
    group_sizes = np.bincount(groups)
    group_strata = strata[np.unique(groups, return_index=True)[1]]
    group_labels = np.full(len(group_sizes), UNKNOWN)
    for label in (TEST, TRAIN):
        group_labels[groups[previous_labels == label]] = label
    for stratum in np.unique(group_strata):
        in_stratum = group_strata == stratum
        unassigned = np.flatnonzero(in_stratum & (group_labels == UNKNOWN))
        if not np.any(in_stratum & (group_labels == TRAIN)):
            unassigned = unassigned[:-1]  # Every class keeps at least one group for training.
        holdout_size = group_sizes[in_stratum & (group_labels == TEST)].sum()
        deficit = holdout_fraction * group_sizes[in_stratum].sum() - holdout_size
        unassigned = unassigned[group_sizes[unassigned] <= 2 * deficit]
        midpoints = np.cumsum(group_sizes[unassigned]) - group_sizes[unassigned] / 2
        group_labels[unassigned[midpoints <= deficit]] = TEST
    is_holdout = np.asarray(group_labels[groups] == TEST)
    has_usable_size = holdout_fraction / 4 <= is_holdout.mean() <= (1 + holdout_fraction) / 2
    if np.any(previous_labels != UNKNOWN) and not has_usable_size:
        no_labels = np.full(len(groups), UNKNOWN)
        return select_stable_holdout(groups, strata, holdout_fraction, no_labels)
    return is_holdout


def split_random_holdout(
    groups: np.ndarray, holdout_fraction: float, random_state: int
) -> tuple[np.ndarray, np.ndarray]:
    """Apply `train_test_split` to `groups`, and return both sets' row indices in its order."""
    from sklearn.model_selection import train_test_split  # It is slow to import.

    train_groups, test_groups = train_test_split(
        np.unique(groups), test_size=holdout_fraction, random_state=random_state
    )
    ranks = np.argsort(np.concatenate([train_groups, test_groups]))[groups]
    order = np.argsort(ranks, kind="stable")
    is_training = ranks[order] < len(train_groups)
    return order[is_training], order[~is_training]


def make_strata(target: np.ndarray) -> np.ndarray:
    """Return the class indices in `target`, or each row's decile if it is a regression target."""
    if target.dtype.kind != "f":
        return target
    return np.argsort(np.argsort(target, kind="stable")) * REGRESSION_STRATUM_COUNT // len(target)


def make_stratified_group_folds(
    groups: np.ndarray, strata: np.ndarray, fold_count: int, seed: int
) -> tuple[Fold, ...]:
    """Assign `groups` to `fold_count` folds round-robin, by stratum and then by descending size.

    `seed` breaks ties. A group's stratum is that of its first row in `strata`.
    """
    _, first_rows, group_indices, group_sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    tie_breakers = np.random.default_rng(seed).permutation(len(first_rows))
    group_ranks = np.argsort(np.lexsort((tie_breakers, -group_sizes, strata[first_rows])))
    row_folds = group_ranks[group_indices] % fold_count
    return tuple(
        Fold(np.flatnonzero(row_folds != fold_index), np.flatnonzero(row_folds == fold_index))
        for fold_index in range(fold_count)
    )


def choose_fold_counts(requested_count: int | None, row_count: int, effort: str) -> tuple[int, int]:
    """Return the number of partitions of the rows, and how many of them are validation folds.

    On a large table a small partition validates well enough, and averaging the networks of more
    folds gains little. `requested_count` is `split.folds`.
    """
    if requested_count or effort == "high" or row_count < MIN_LARGE_ROW_COUNT:
        fold_count = requested_count or DEFAULT_FOLD_COUNT
        return fold_count, fold_count
    fold_count = 3 if row_count < MIN_VERY_LARGE_ROW_COUNT else 2
    if effort == "low":
        fold_count -= 1
    return LARGE_PARTITION_COUNT, fold_count


def find_time_cutoff(groups: np.ndarray, tail_fraction: float) -> int:
    """Return the boundary in sorted `groups` nearest the start of their last `tail_fraction`."""
    boundaries = np.flatnonzero(np.diff(groups)) + 1
    if tail_fraction == 0 or not len(boundaries):
        return len(groups)
    exact_cutoff = int(len(groups) * (1 - tail_fraction))
    return int(boundaries[np.argmin(abs(boundaries - exact_cutoff))])


def make_forward_folds(
    groups: np.ndarray, fold_count: int, validation_fraction: float
) -> tuple[Fold, ...]:
    """Return expanding-window folds, each of which trains on all rows before its validation block.

    The last `validation_fraction` of the sorted `groups` is cut into up to `fold_count` blocks.
    """
    cutoffs = [
        find_time_cutoff(groups, validation_fraction * remaining_count / fold_count)
        for remaining_count in range(fold_count, -1, -1)
    ]
    if validation_fraction:
        cutoffs = sorted(set(cutoffs))
    return tuple(Fold(np.arange(start), np.arange(start, end)) for start, end in pairwise(cutoffs))
