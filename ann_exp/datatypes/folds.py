"""The encoded rows and cross-validation folds that estimators are fitted on."""

from dataclasses import dataclass

import numpy as np

from ann_exp.runtime.arrays import Task
from ann_exp.runtime.encoder import FeatureEncoder
from ann_exp.runtime.losses import Loss, get_default_loss


@dataclass(frozen=True)
class EncodedRows:
    """Labelled rows as arrays: scikit-learn's `X`, `y`, `sample_weight` and `groups`."""

    features: np.ndarray  # [rows, numeric features + category codes]
    target: np.ndarray  # Class indices or values.
    weight: np.ndarray  # Sample weights.
    group: np.ndarray  # Rows of one group are not independent, and stay together in any split.

    def __len__(self) -> int:
        return len(self.target)

    @property
    def relative_weight(self) -> np.ndarray:
        """The weights scaled to mean 1, so that penalties and learning rates ignore their unit."""
        return np.asarray(self.weight / self.weight.mean(), np.float32)

    def take(self, indices: np.ndarray | slice) -> EncodedRows:
        return EncodedRows(**{name: values[indices] for name, values in vars(self).items()})


@dataclass(frozen=True)
class Fold:
    """The row indices of one cross-validation split."""

    train: np.ndarray
    validation: np.ndarray


@dataclass(frozen=True)
class CrossValidationData:
    """The training rows, their folds and each fold's preprocessing. It excludes the holdout."""

    task: Task
    output_count: int  # The number of classes of a multiclass task, and otherwise 1.
    rows: EncodedRows
    splits: tuple[Fold, ...]
    encoder: FeatureEncoder
    # [folds, rows, inputs]: out-of-fold outputs of the feature-cross and text ridge models.
    cross_fitted_features: np.ndarray
    costs: tuple[float, ...] = ()  # Of a false positive and of a false negative.

    @property
    def loss(self) -> Loss:
        """The loss by which estimators are validated and compared."""
        return get_default_loss(self.task)

    @property
    def validation_indices(self) -> np.ndarray:
        """The index of the row that each out-of-fold prediction belongs to."""
        return np.concatenate([fold.validation for fold in self.splits])


def partition_by_group(groups: np.ndarray, part_count: int) -> np.ndarray:
    """Assign each row to one of `part_count` random parts for cross-fitting, reproducibly.

    `groups` holds a non-negative integer for each row. Rows of one group get the same part.
    """
    group_parts = np.random.default_rng(0).integers(part_count, size=groups.max() + 1)
    return np.asarray(group_parts[groups])
