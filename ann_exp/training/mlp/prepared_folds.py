"""The encoded training and validation arrays of all folds, built once and shared by all trials."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from ann_exp.datatypes.folds import CrossValidationData
from ann_exp.features.encoder_fitting import scale_targets
from ann_exp.features.training_inputs import encode_training_inputs
from ann_exp.runtime.arrays import Tensor
from ann_exp.runtime.encoder import PiecewiseLinearBins
from ann_exp.runtime.feature_transformers import append_bin_features

# Validation inputs of at most this many values are binned once, and not in every epoch.
MAX_CACHED_VALUE_COUNT = 32 << 20


@dataclass(frozen=True)
class PreparedFolds:
    folds: CrossValidationData
    inputs: np.ndarray  # [folds, rows, inputs], without the bins.
    target: np.ndarray  # [folds, rows]
    sample_weights: np.ndarray | None  # [folds, rows], or None if all weights are equal.
    # The same three arrays as tensors, with the fold and row axes merged.
    input_tensor: Tensor
    target_tensor: Tensor
    sample_weight_tensors: list[Tensor]
    padded_validation_indices: np.ndarray  # [folds, rows of the largest validation set]
    validation_mask: np.ndarray  # False for the padding.
    cached_validation_inputs: np.ndarray | None

    def get_sample_weights(self, indices: np.ndarray) -> np.ndarray | None:
        """Return the weights at `indices` into the merged fold and row axes."""
        return None if self.sample_weights is None else self.sample_weights.ravel()[indices]

    def get_validation_inputs(self, batch: slice) -> np.ndarray:
        """Return the inputs and bins of a `batch` of each fold's padded validation rows."""
        if self.cached_validation_inputs is not None:
            return self.cached_validation_inputs[:, batch]
        row_indices = self.padded_validation_indices[:, batch]
        return _gather_binned_inputs(self.folds.encoder.bins, self.inputs, row_indices)


def prepare_folds(folds: CrossValidationData) -> PreparedFolds:
    inputs = encode_training_inputs(folds)
    target = scale_targets(folds.encoder, folds.rows.features, folds.rows.target)

    validation_counts = np.array([len(fold.validation) for fold in folds.splits])
    validation_mask = np.arange(validation_counts.max()) < validation_counts[:, None]
    validation_indices = np.zeros(validation_mask.shape, np.intp)
    validation_indices[validation_mask] = folds.validation_indices
    validation_inputs = None
    input_count = inputs.shape[-1] + folds.encoder.bin_count
    if validation_indices.size * input_count <= MAX_CACHED_VALUE_COUNT:
        validation_inputs = _gather_binned_inputs(folds.encoder.bins, inputs, validation_indices)

    sample_weights = None
    sample_weight_tensors = []
    if np.ptp(folds.rows.weight):
        sample_weights = np.tile(folds.rows.relative_weight, (len(folds.splits), 1))
        sample_weight_tensors.append(tf.constant(sample_weights.ravel()))

    # DLPack lets TensorFlow share the array's memory.
    input_capsule = inputs.reshape(-1, inputs.shape[-1]).__dlpack__()
    return PreparedFolds(
        folds=folds,
        inputs=inputs,
        target=target,
        sample_weights=sample_weights,
        input_tensor=tf.experimental.dlpack.from_dlpack(input_capsule),
        target_tensor=tf.constant(target.ravel()),
        sample_weight_tensors=sample_weight_tensors,
        padded_validation_indices=validation_indices,
        validation_mask=validation_mask,
        cached_validation_inputs=validation_inputs,
    )


def _gather_binned_inputs(
    bins: PiecewiseLinearBins, inputs: np.ndarray, row_indices: np.ndarray
) -> np.ndarray:
    """Select each fold's `row_indices` [folds, rows] from `inputs`, and append their `bins`."""
    fold_indices = np.arange(len(row_indices))[:, None]
    selected = inputs[fold_indices, row_indices].astype(np.float32, copy=False)
    return np.asarray(append_bin_features(np, bins, selected))
