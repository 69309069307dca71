"""Find the test rows that several stored predictions have in common, and that are new to all."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import reduce

import numpy as np
import pyarrow as pa

from ann_exp.evaluation.holdout_predictions import HoldoutPredictions
from ann_exp.runtime.schema import UNKNOWN_LABEL, Target, encode_labels
from ann_exp.schema_inference.entities import NO_ID
from ann_exp.splitting.comparison_keys import ComparisonKeys
from ann_exp.splitting.hashing import (
    enumerate_duplicates,
    find_duplicated_keys,
    hash_array,
    hash_numbers,
)


class RowMatching(Enum):
    """What makes the rows of two tables the same row."""

    CONTENT_AND_ID = auto()
    CONTENT = auto()
    ID = auto()  # The tables have other columns, but the same ids.
    IMPOSSIBLE = auto()


@dataclass(frozen=True)
class SharedRows:
    """The rows that are new to several models, with the same target and weight for each."""

    indices: list[np.ndarray]  # For each model, in one order of the rows.
    matching: RowMatching
    changed_count: int  # The rows that are not shared only because their target or weight differs.

    def __len__(self) -> int:
        return len(self.indices[0])


def find_shared_rows(predictions: Sequence[HoldoutPredictions]) -> SharedRows:
    """Pair the rows of `predictions`, which must have one task.

    Equal rows are interchangeable, so as many of them are shared as each of `predictions` has.
    """
    matching = _choose_matching([item.keys for item in predictions])
    if matching is RowMatching.IMPOSSIBLE:
        return SharedRows([np.zeros(0, int) for _ in predictions], matching, 0)
    new_indices = []
    row_keys = []
    labelled_keys = []
    for item in predictions:
        keys, is_usable = _select_row_keys(item.keys, matching)
        indices = np.flatnonzero(item.unseen_mask & is_usable)
        label_keys = _hash_targets_and_weights(item, predictions[0].target)
        new_indices.append(indices)
        row_keys.append(enumerate_duplicates(hash_array(keys[indices])))
        labelled_keys.append(enumerate_duplicates(hash_array((keys + label_keys)[indices])))
    shared_keys = reduce(np.intersect1d, labelled_keys)
    return SharedRows(
        indices=[
            indices[np.intersect1d(keys, shared_keys, return_indices=True)[1]]
            for indices, keys in zip(new_indices, labelled_keys, strict=True)
        ],
        matching=matching,
        changed_count=len(reduce(np.intersect1d, row_keys)) - len(shared_keys),
    )


def find_label_indices(target: Target, baseline_target: Target) -> np.ndarray:
    """Return the index in `baseline_target` of each label of `target`, or `UNKNOWN_LABEL`."""
    indices = encode_labels(baseline_target, pa.array(target.labels))
    return np.where(np.isnan(indices), UNKNOWN_LABEL, indices)


def _choose_matching(keys: Sequence[ComparisonKeys]) -> RowMatching:
    have_same_ids = bool(keys[0].id_columns) and len({item.id_columns for item in keys}) == 1
    if len({item.content_columns for item in keys}) == 1:
        return RowMatching.CONTENT_AND_ID if have_same_ids else RowMatching.CONTENT
    return RowMatching.ID if have_same_ids else RowMatching.IMPOSSIBLE


def _select_row_keys(keys: ComparisonKeys, matching: RowMatching) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's key for `matching`, and a mask of the rows that it identifies."""
    if matching is RowMatching.ID:
        return keys.id_hashes, (keys.id_hashes != NO_ID) & ~find_duplicated_keys(keys.id_hashes)
    is_usable = np.ones(len(keys.content_hashes), bool)
    if matching is RowMatching.CONTENT:
        return keys.content_hashes, is_usable
    return keys.content_hashes + keys.id_hashes, is_usable


def _hash_targets_and_weights(
    predictions: HoldoutPredictions, baseline_target: Target
) -> np.ndarray:
    """Hash the rows' targets and weights, with classes numbered as in `baseline_target`."""
    values = predictions.target_values
    if baseline_target.labels:
        values = find_label_indices(predictions.target, baseline_target)[values]
    target_hashes = hash_numbers(values.astype(float), single_precision=True)
    weight_hashes = hash_numbers(predictions.weights.astype(float), single_precision=True)
    return hash_array(target_hashes + hash_array(weight_hashes))
