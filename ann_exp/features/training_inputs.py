"""Encode all training rows for each fold, with cross-fitted target encoding to prevent leakage."""

import numpy as np

from ann_exp.datatypes.folds import CrossValidationData, partition_by_group
from ann_exp.features.category_encoding import fit_target_encoding
from ann_exp.features.encoder_fitting import scale_targets
from ann_exp.runtime.encoder import SOFT_CLIP_LIMIT
from ann_exp.runtime.feature_transformers import encode_features, list_source_features

CROSS_FIT_PART_COUNT = 5
MAX_FLOAT32_VALUE_COUNT = 100_000_000  # Larger inputs are held as float16, if they are bounded.
CHUNK_ROW_COUNT = 16_384
# TensorFlow shares an array's memory, and does not copy it, if it is aligned to this many bytes.
ALIGNMENT_BYTES = 64


def encode_training_inputs(
    folds: CrossValidationData, soft_clip_limit: float = SOFT_CLIP_LIMIT
) -> np.ndarray:
    """Return the inputs of all rows of `folds` as [folds, rows, inputs], without the bins.

    Validation rows are encoded as at inference. Training rows get cross-fitted target encodings
    and ridge outputs, because values that depend on a row's own target would leak it.
    """
    encoder = folds.encoder
    features = folds.rows.features
    fold_count, _, width = encode_features(np, encoder, features[:1]).shape
    is_large = fold_count * len(features) * width > MAX_FLOAT32_VALUE_COUNT
    dtype = np.float16 if encoder.soft_clip and is_large else np.float32
    shape = (fold_count, len(features), width + folds.cross_fitted_features.shape[-1])
    inputs = _allocate_aligned(shape, dtype)
    inputs[:, :, width:] = folds.cross_fitted_features
    for start in range(0, len(features), CHUNK_ROW_COUNT):
        chunk = slice(start, start + CHUNK_ROW_COUNT)
        inputs[:, chunk, :width] = encode_features(np, encoder, features[chunk], soft_clip_limit)
    _cross_fit_target_encodings(folds, inputs)
    return inputs


def _cross_fit_target_encodings(folds: CrossValidationData, inputs: np.ndarray) -> None:
    """Overwrite the target encodings in `inputs` of each part with those of the other parts."""
    encoder = folds.encoder
    targets = scale_targets(encoder, folds.rows.features, folds.rows.target)
    parts = partition_by_group(folds.rows.group, CROSS_FIT_PART_COUNT)
    source_features = list_source_features(encoder)
    for feature_index, table in enumerate(encoder.category_tables, encoder.numeric_feature_count):
        level_count = table.shape[1] - 1
        if level_count <= encoder.max_one_hot_levels:
            continue
        stop = np.flatnonzero(source_features == feature_index)[-1] + 1
        encoding_inputs = slice(stop - folds.output_count, stop)
        codes = folds.rows.features[:, feature_index].astype(np.intp)
        for fold_index, fold in enumerate(folds.splits):
            for part in range(CROSS_FIT_PART_COUNT):
                is_in_part = parts[fold.train] == part
                part_indices = fold.train[is_in_part]
                other_indices = fold.train[~is_in_part]
                encoding = fit_target_encoding(
                    codes[other_indices],
                    targets[fold_index, other_indices],
                    level_count=level_count,
                    output_count=folds.output_count,
                )
                inputs[fold_index, part_indices, encoding_inputs] = encoding[codes[part_indices]]


def _allocate_aligned(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    size = int(np.prod(shape))
    buffer: np.ndarray = np.empty(size + ALIGNMENT_BYTES, dtype)
    start = -buffer.ctypes.data % ALIGNMENT_BYTES // buffer.itemsize
    return buffer[start : start + size].reshape(shape)
