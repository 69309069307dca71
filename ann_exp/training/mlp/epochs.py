"""Drive the compiled training program: initialize weights, shuffle mini-batches and run epochs."""

import math
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

import numpy as np
import tensorflow as tf

from ann_exp.datatypes.folds import CrossValidationData
from ann_exp.datatypes.trials import ArchitectureConfig, TrialConfig
from ann_exp.runtime.encoder import PiecewiseLinearBins
from ann_exp.runtime.losses import get_head_loss
from ann_exp.training.initial_bias import compute_initial_bias
from ann_exp.training.mlp.epoch_metrics import compute_epoch_metrics
from ann_exp.training.mlp.heads import count_head_outputs, count_padded_outputs, make_head_tensors
from ann_exp.training.mlp.optimizers import compute_update_coefficients
from ann_exp.training.mlp.parameters import MlpParameters, pack_parameters, unpack_parameters
from ann_exp.training.mlp.prepared_folds import PreparedFolds
from ann_exp.training.mlp.train_step import (
    EpochPlan,
    OptimizerState,
    ProgramVariant,
    TrainingTensors,
    compile_epoch,
)

# The precomputed dropout masks have about this many rows. Shuffling pairs them with other
# training rows in each epoch.
DROPOUT_MASK_ROW_COUNT = 512
MIN_DROPOUT_MASK_COUNT = 4
UNIFORM_INITIALIZER_LIMIT = 0.05  # As in Keras's `RandomUniform`.
OUTPUT_KERNEL_INITIAL_SCALE = 0.1


def initialize_parameters(
    prepared: PreparedFolds, architecture: ArchitectureConfig, rng: np.random.Generator
) -> MlpParameters:
    """Draw Glorot-uniform or uniform kernels for each fold, padded with zeros."""
    folds = prepared.folds
    fold_count = len(folds.splits)
    input_count = prepared.inputs.shape[-1] + folds.encoder.bin_count
    output_count = count_head_outputs(folds, architecture)
    sizes = [input_count, *architecture.widths, output_count]
    padded_widths = [architecture.padded_width] * len(architecture.widths)
    padded_sizes = [input_count, *padded_widths, count_padded_outputs(folds, architecture)]
    kernels = [np.zeros((fold_count, *shape), np.float32) for shape in pairwise(padded_sizes)]
    biases = [np.zeros((fold_count, 1, size), np.float32) for size in padded_sizes[1:]]
    for kernel, (fan_in, fan_out) in zip(kernels, pairwise(sizes), strict=True):
        limit = math.sqrt(6 / (fan_in + fan_out))
        if architecture.initializer == "uniform":
            limit = UNIFORM_INITIALIZER_LIMIT
        kernel[:, :fan_in, :fan_out] = rng.uniform(-limit, limit, (fold_count, fan_in, fan_out))
    if architecture.plain:
        return MlpParameters(kernels, biases, input_scales=[])
    # Start near the constant baseline, so that training need not first remove random outputs.
    kernels[-1] *= OUTPUT_KERNEL_INITIAL_SCALE
    loss = get_head_loss(folds.task, architecture.head)
    biases[-1][..., :output_count] = compute_initial_bias(folds, loss, prepared.target)
    return MlpParameters(kernels, biases, [np.ones((fold_count, input_count, 1), np.float32)])


def plan_epochs(
    folds: CrossValidationData, config: TrialConfig, rng: np.random.Generator
) -> Iterator[EpochPlan]:
    """Yield the shuffled batches, dropout mask indices and optimizer coefficients of each epoch."""
    batch_size = _get_batch_size(folds, config)
    step_count = math.ceil(max(len(fold.train) for fold in folds.splits) / batch_size)
    coefficients = compute_update_coefficients(
        config.training, step_count, use_keras_defaults=config.architecture.plain
    )
    for epoch_coefficients in coefficients:
        batches = np.empty((step_count, len(folds.splits), batch_size), np.int32)
        for fold_index, fold in enumerate(folds.splits):
            row_indices = rng.permutation(fold.train) + fold_index * len(folds.rows)
            # The last batch wraps around to the first rows, so that all batches have one shape.
            batches[:, fold_index] = np.resize(row_indices, (step_count, batch_size))
        mask_indices = rng.integers(
            _count_dropout_masks(batch_size),
            size=(step_count, len(config.architecture.widths)),
            dtype=np.int32,
        )
        yield EpochPlan(batches, mask_indices, epoch_coefficients)


def iterate_epochs(
    prepared: PreparedFolds,
    config: TrialConfig,
    parameters: MlpParameters,
    plans: Iterator[EpochPlan],
) -> Iterator[tuple[MlpParameters, dict[str, float]]]:
    """Train from `parameters`. After each epoch, yield the padded parameters and training metrics.

    As in Keras, the metrics average over the epoch's batches, each before its update.
    """
    folds = prepared.folds
    head_loss = get_head_loss(folds.task, config.architecture.head)
    output_count = count_head_outputs(folds, config.architecture)
    shapes = parameters.map_arrays(np.shape)
    variant = ProgramVariant(folds.task, config.training.optimizer == "muon", shapes)
    data = _make_training_tensors(prepared, config)
    packed = pack_parameters(np, parameters)
    zeros = [np.zeros_like(array) for array in packed]
    initial_state = OptimizerState(packed, first_moments=zeros, second_moments=zeros)
    data_tensors = list(map(tf.convert_to_tensor, tf.nest.flatten(data)))
    state_tensors = list(map(tf.convert_to_tensor, tf.nest.flatten(initial_state)))
    program = None
    for plan in plans:
        if program is None:
            program = compile_epoch(variant, (data, initial_state, plan))
        plan_tensors = map(tf.convert_to_tensor, plan)
        *state_tensors, raw_outputs = program(*data_tensors, *state_tensors, *plan_tensors)
        raw_outputs = np.asarray(raw_outputs)[..., :output_count]
        metrics = compute_epoch_metrics(
            folds.loss,
            outputs=head_loss.convert_for_monitoring(folds.encoder, raw_outputs),
            target=prepared.target.ravel()[plan.batches],
            weights=prepared.get_sample_weights(plan.batches),
        )
        packed = [np.asarray(tensor) for tensor in state_tensors[: len(packed)]]
        yield unpack_parameters(np, packed, shapes), metrics


@cache
def make_dropout_noise(batch_size: int, width: int) -> np.ndarray:
    """Return stratified uniform noise [masks, batch_size, width] to threshold at a dropout rate.

    Each unit's values are evenly spaced, so every unit is dropped at exactly that rate.
    """
    row_count = _count_dropout_masks(batch_size) * batch_size
    grid = np.tile((np.arange(row_count)[:, None] + 0.5) / row_count, (1, width))
    return np.random.default_rng(0).permuted(grid, axis=0).reshape(-1, batch_size, width)


def _make_training_tensors(prepared: PreparedFolds, config: TrialConfig) -> TrainingTensors:
    folds = prepared.folds
    architecture = config.architecture
    dropout_masks = []
    if any(architecture.dropout):
        noise = make_dropout_noise(_get_batch_size(folds, config), architecture.padded_width)
        for rate in architecture.dropout:  # Inverted dropout, which preserves the mean.
            dropout_masks.append(((noise >= rate) / (1 - rate)).astype(np.float32))
    bin_gain = np.float32(architecture.bin_gain)
    return TrainingTensors(
        inputs=prepared.input_tensor,
        target=prepared.target_tensor,
        sample_weights=prepared.sample_weight_tensors,
        bins=PiecewiseLinearBins(*(array * bin_gain for array in folds.encoder.bins)),
        head=make_head_tensors(folds, architecture),
        dropout_masks=dropout_masks,
    )


def _get_batch_size(folds: CrossValidationData, config: TrialConfig) -> int:
    return min(config.training.batch_size, max(len(fold.train) for fold in folds.splits))


def _count_dropout_masks(batch_size: int) -> int:
    return max(DROPOUT_MASK_ROW_COUNT // batch_size, MIN_DROPOUT_MASK_COUNT)
