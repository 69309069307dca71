"""Adam, AdamW, RMSprop and SGD as one update rule, so that one compiled program serves them all.

An optimizer is a table of coefficients with a row for each step, and matches its namesake in
`keras.optimizers`. Muon is AdamW whose hidden-kernel updates are orthogonalized by `muon.py`.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ann_exp.datatypes.trials import TrainingConfig
from ann_exp.runtime.arrays import Tensor

EPSILON = 1e-7  # As in Keras.
WARM_UP_FRACTION = 0.05  # Of the steps, on the cosine schedule.
SGD_MOMENTUM = 0.9
RMSPROP_RHO = 0.9
ADAM_BETA_1 = 0.9
KERAS_ADAM_BETA_2 = 0.999
ADAM_BETA_2 = 0.99  # A faster decay than that of Keras suits runs of a few thousand steps.


class UpdateCoefficients(NamedTuple):
    """The coefficients of `compute_update`. With the defaults, the update is the gradient."""

    first_moment_decay: Tensor = 0
    first_moment_gain: Tensor = 1
    second_moment_decay: Tensor = 0
    second_moment_gain: Tensor = 0
    inner_epsilon: Tensor = 0  # Added inside the square root.
    outer_epsilon: Tensor = 1  # Added to the square root.
    step_size: Tensor = 1
    weight_decay: Tensor = 0  # Decoupled: the fraction by which a kernel shrinks in this step.


def compute_update(
    coefficients: UpdateCoefficients, first_moment: Tensor, second_moment: Tensor, gradient: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the update to subtract from the weights, and the new first and second moments."""
    first_moment = (
        coefficients.first_moment_decay * first_moment + coefficients.first_moment_gain * gradient
    )
    second_moment = (
        coefficients.second_moment_decay * second_moment
        + coefficients.second_moment_gain * gradient * gradient
    )
    denominator = tf.sqrt(second_moment + coefficients.inner_epsilon) + coefficients.outer_epsilon
    return coefficients.step_size * first_moment / denominator, first_moment, second_moment


def compute_learning_rates(training: TrainingConfig, steps: np.ndarray) -> np.ndarray:
    """Return the rate at each of `steps`: constant, or cosine decay with a linear warm-up."""
    if training.schedule == "constant":
        return np.full(steps.shape, training.learning_rate)
    progress = (steps + 0.5) / steps.size
    factors = np.minimum(progress / WARM_UP_FRACTION, 1) * (1 + np.cos(np.pi * progress)) / 2
    return np.asarray(training.learning_rate * factors)


def compute_update_coefficients(
    training: TrainingConfig, steps_per_epoch: int, *, use_keras_defaults: bool
) -> np.ndarray:
    """Return the `UpdateCoefficients` of every step, as [epochs, steps, coefficients]."""
    steps = np.arange(training.epochs * steps_per_epoch).reshape(training.epochs, -1)
    learning_rates = compute_learning_rates(training, steps)
    if training.optimizer == "sgd":
        coefficients = UpdateCoefficients(
            first_moment_decay=0.0 if use_keras_defaults else SGD_MOMENTUM,
            first_moment_gain=learning_rates,
        )
    elif training.optimizer == "rmsprop":
        coefficients = UpdateCoefficients(
            second_moment_decay=RMSPROP_RHO,
            second_moment_gain=1 - RMSPROP_RHO,
            inner_epsilon=EPSILON,
            outer_epsilon=0,
            step_size=learning_rates,
        )
    else:
        beta_2 = KERAS_ADAM_BETA_2 if use_keras_defaults else ADAM_BETA_2
        bias_corrected_rates = (
            learning_rates * np.sqrt(1 - beta_2 ** (steps + 1)) / (1 - ADAM_BETA_1 ** (steps + 1))
        )
        coefficients = UpdateCoefficients(
            first_moment_decay=ADAM_BETA_1,
            first_moment_gain=1 - ADAM_BETA_1,
            second_moment_decay=beta_2,
            second_moment_gain=1 - beta_2,
            outer_epsilon=EPSILON,
            step_size=bias_corrected_rates,
        )
    coefficients = coefficients._replace(weight_decay=learning_rates * training.weight_decay)
    return np.stack(np.broadcast_arrays(*coefficients), axis=-1).astype(np.float32)
