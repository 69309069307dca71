"""The XLA program that trains the networks of all folds for one epoch of mini-batch steps.

Only the task, the array shapes and the use of Muon select a program. Learning rates, dropout, the
head and the update rule are inputs. A narrow layer is a padded one whose spare weights start at
zero and stay there. Validation and early stopping run in NumPy, because inside the program they
would triple its compilation time.
"""

import threading
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python.xla import optimization_barrier

from ann_exp.runtime.arrays import Task, Tensor
from ann_exp.runtime.encoder import PiecewiseLinearBins
from ann_exp.runtime.feature_transformers import append_bin_features
from ann_exp.runtime.mlp import run_forward_pass
from ann_exp.training.mlp.heads import HeadTensors, compute_head_gradient
from ann_exp.training.mlp.muon import (
    ORTHOGONALIZER_REUSE_STEPS,
    compute_newton_schulz_orthogonalizer,
    orthogonalize_update,
)
from ann_exp.training.mlp.optimizers import UpdateCoefficients, compute_update
from ann_exp.training.mlp.parameters import (
    MlpParameters,
    make_dense_layers,
    pack_parameters,
    unpack_parameters,
)

INPUT_SCALE_RATE_MULTIPLIER = 5.0  # The input scale learns this many times faster than the layers.

# The array module `xp` for training: TensorFlow's operations under the names of `keras.ops`.
TENSORFLOW_OPS = SimpleNamespace(
    add=tf.add,
    cast=tf.cast,
    clip=tf.clip_by_value,
    concatenate=tf.concat,
    divide_no_nan=tf.math.divide_no_nan,
    exp=tf.exp,
    matmul=tf.matmul,
    maximum=tf.maximum,
    minimum=tf.minimum,
    one_hot=tf.one_hot,
    reshape=tf.reshape,
    sigmoid=tf.sigmoid,
    softmax=tf.nn.softmax,
)

type CompiledEpoch = Callable[..., list[Any]]

_program_cache: dict[str, CompiledEpoch] = {}
_tracing_lock = threading.Lock()


class ProgramVariant(NamedTuple):
    """The static arguments of the program. Each distinct value is compiled separately."""

    task: Task
    uses_muon: bool
    shapes: MlpParameters  # The shape of each parameter array.


class TrainingTensors(NamedTuple):
    """The inputs that are the same in every epoch."""

    inputs: Tensor  # [folds * rows, inputs]: every row as each fold encodes it.
    target: Tensor  # [folds * rows]
    sample_weights: list[Tensor]  # One [folds * rows] tensor, or none if all weights are equal.
    bins: PiecewiseLinearBins
    head: HeadTensors
    dropout_masks: list[Tensor]  # For each hidden layer, [masks, batch, width]; none at rate 0.


class EpochPlan(NamedTuple):
    """The random draws and optimizer coefficients of each step of one epoch."""

    batches: Tensor  # [steps, folds, batch]: indices into `TrainingTensors.inputs`.
    mask_indices: Tensor  # [steps, hidden layers]: indices into the dropout masks.
    coefficients: Tensor  # [steps, coefficients]


class OptimizerState(NamedTuple):
    """The parameters and their gradients' moments, each in the layout of `pack_parameters`."""

    parameters: list[Tensor]
    first_moments: list[Tensor]
    second_moments: list[Tensor]


def compile_epoch(
    variant: ProgramVariant, example: tuple[TrainingTensors, OptimizerState, EpochPlan]
) -> CompiledEpoch:
    """Return `run_epoch`, compiled for arguments with the shapes and dtypes of `example`.

    It takes and returns flat lists of tensors, which TensorFlow checks faster than nested ones.
    """
    specs = [tf.TensorSpec(array.shape, array.dtype) for array in tf.nest.flatten(example)]
    structure = tf.nest.map_structure(lambda _: None, example)

    def run_flattened_epoch(*tensors: Any) -> list[Any]:
        arguments = tf.nest.pack_sequence_as(structure, tensors)
        return list(tf.nest.flatten(run_epoch(variant, *arguments)))

    cache_key = repr((variant, specs))
    with _tracing_lock:
        if cache_key not in _program_cache:
            function = tf.function(run_flattened_epoch, jit_compile=True, autograph=False)
            _program_cache[cache_key] = function.get_concrete_function(*specs)
    return _program_cache[cache_key]


def run_epoch(
    variant: ProgramVariant, data: TrainingTensors, state: OptimizerState, plan: EpochPlan
) -> tuple[OptimizerState, Tensor]:
    """Run the steps of `plan`, and return the new state and the raw outputs of each batch.

    The outputs are [steps, folds, batch, outputs], and precede the update of their step.
    """
    step_count = plan.batches.shape[0]

    def run_step(
        step_index: Tensor, state: OptimizerState, orthogonalizers: list[Tensor], outputs: Any
    ) -> tuple[Any, ...]:
        # Slicing by a tensor would recompile for each of its values. `tf.gather` does not.
        row_indices, mask_indices, coefficients = (tf.gather(array, step_index) for array in plan)
        batch_outputs, gradients = _compute_gradients(
            variant, data, state.parameters, row_indices=row_indices, mask_indices=mask_indices
        )
        rules = _expand_coefficients(UpdateCoefficients(*tf.unstack(coefficients)), variant.shapes)
        results = map(
            compute_update, rules, state.first_moments, state.second_moments, gradients, strict=True
        )
        updates, first_moments, second_moments = map(list, zip(*results, strict=True))
        if variant.uses_muon:
            kernel_updates = updates[:-1]
            orthogonalizers = tf.cond(
                step_index % ORTHOGONALIZER_REUSE_STEPS == 0,
                lambda: list(map(compute_newton_schulz_orthogonalizer, kernel_updates)),
                lambda: orthogonalizers,
            )
            updates[:-1] = map(orthogonalize_update, kernel_updates, orthogonalizers, strict=True)
        parameters = [
            array - rule.weight_decay * array - update
            for array, rule, update in zip(state.parameters, rules, updates, strict=True)
        ]
        state = OptimizerState(parameters, first_moments, second_moments)
        return step_index + 1, state, orthogonalizers, outputs.write(step_index, batch_outputs)

    orthogonalizers = []
    if variant.uses_muon:
        for fold_count, *sides in variant.shapes.kernels[:-1]:
            orthogonalizers.append(tf.zeros((fold_count, min(sides), min(sides))))
    _, state, _, outputs = tf.while_loop(
        cond=lambda step_index, *_: step_index < step_count,
        body=run_step,
        loop_vars=(0, state, orthogonalizers, tf.TensorArray(tf.float32, step_count)),
    )
    return state, outputs.stack()


def _compute_gradients(
    variant: ProgramVariant,
    data: TrainingTensors,
    packed_parameters: list[Tensor],
    *,
    row_indices: Tensor,
    mask_indices: Tensor,
) -> tuple[Tensor, list[Tensor]]:
    """Return a batch's raw outputs, and the packed gradients of its mean loss."""

    def apply_relu_and_dropout(values: Tensor, layer_index: int) -> Tensor:
        values = tf.nn.relu(values)
        if not data.dropout_masks:
            return values
        # The masks are precomputed. Drawing them in the loop would make a step ten times slower.
        return values * tf.gather(data.dropout_masks[layer_index], mask_indices[layer_index])

    inputs = tf.cast(tf.gather(data.inputs, row_indices), tf.float32)
    inputs = append_bin_features(TENSORFLOW_OPS, data.bins, inputs)
    # Without the barriers, XLA would slice the parameters and compute the outputs at each use.
    parameters = unpack_parameters(TENSORFLOW_OPS, packed_parameters, variant.shapes)
    materialized_arrays = optimization_barrier(*tf.nest.flatten(parameters))
    parameters = tf.nest.pack_sequence_as(parameters, materialized_arrays)
    with tf.GradientTape() as tape:
        tape.watch(parameters)
        outputs = run_forward_pass(inputs, make_dense_layers(parameters), apply_relu_and_dropout)
    (materialized_outputs,) = optimization_barrier(outputs)
    output_gradients = compute_head_gradient(
        TENSORFLOW_OPS,
        variant.task,
        data.head,
        raw_outputs=materialized_outputs,
        target=tf.gather(data.target, row_indices),
    )
    for sample_weights in data.sample_weights:
        output_gradients *= tf.gather(sample_weights, row_indices)[:, :, None]
    gradients = tape.gradient(outputs, parameters, output_gradients / row_indices.shape[-1])
    return materialized_outputs, pack_parameters(TENSORFLOW_OPS, gradients)


def _expand_coefficients(
    coefficients: UpdateCoefficients, shapes: MlpParameters
) -> list[UpdateCoefficients]:
    """Return the coefficients for each packed array. Only kernels have weight decay."""
    ones = shapes.map_arrays(lambda shape: np.ones(shape, np.float32))
    rate_multipliers = ones._replace(
        input_scales=[INPUT_SCALE_RATE_MULTIPLIER * array for array in ones.input_scales]
    )
    decay_masks = ones.map_arrays(np.zeros_like)._replace(kernels=ones.kernels)
    vector_coefficients = coefficients._replace(
        step_size=coefficients.step_size * pack_parameters(np, rate_multipliers)[-1],
        weight_decay=coefficients.weight_decay * pack_parameters(np, decay_masks)[-1],
    )
    hidden_layer_count = len(shapes.kernels) - 1
    return [coefficients] * hidden_layer_count + [vector_coefficients]
