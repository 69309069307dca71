"""Muon (Jordan et al. 2024): orthogonalize a kernel's update by Newton-Schulz iteration.

Neighbouring bins are nearly collinear inputs, so a plain update hardly separates them.
Orthogonalization equalizes the update's singular values. The counterpart is
`keras.optimizers.Muon`. Updates are [folds, inputs, units].
"""

import tensorflow as tf

from ann_exp.runtime.arrays import Tensor

# Updates follow a running mean and rotate slowly. One orthogonalizer therefore serves this many
# steps as well as one for each step would, in two thirds of the time.
ORTHOGONALIZER_REUSE_STEPS = 4

# The coefficients of a * x + b * x**3 + c * x**5 for two iterations. Together they map singular
# values between 0.02 and 1 as close to 1 as two quintics can.
NEWTON_SCHULZ_COEFFICIENTS = ((7.642, -21.491, 15.482), (3.200, -2.356, 0.480))
NORM_EPSILON = 1e-30


def compute_newton_schulz_orthogonalizer(update: Tensor) -> Tensor:
    """Return each fold's square matrix whose product with `update` is nearly orthogonal.

    The iterations run on the Gram matrix of the shorter side.
    """
    normalized = update / _compute_frobenius_norm(update)
    is_tall = _is_tall(update)
    gram = tf.matmul(normalized, normalized, transpose_a=is_tall, transpose_b=not is_tall)
    identity = tf.eye(gram.shape[-1])
    gram_squared = gram @ gram
    # This bounds the largest eigenvalue of `gram` more tightly than its Frobenius norm does.
    bound = tf.sqrt(_compute_frobenius_norm(gram_squared))
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS[0]
    first_factor = a * identity + b / bound * gram + c / bound**2 * gram_squared
    first_factor *= tf.math.rsqrt(bound)
    gram = first_factor @ gram @ first_factor
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS[1]
    return first_factor @ (a * identity + b * gram + c * (gram @ gram))


def orthogonalize_update(update: Tensor, orthogonalizer: Tensor) -> Tensor:
    """Apply `orthogonalizer` to `update`, and restore each fold's Frobenius norm."""
    orthogonal = update @ orthogonalizer if _is_tall(update) else orthogonalizer @ update
    return orthogonal * (_compute_frobenius_norm(update) / _compute_frobenius_norm(orthogonal))


def _is_tall(matrices: Tensor) -> bool:
    return bool(matrices.shape[1] >= matrices.shape[2])


def _compute_frobenius_norm(matrices: Tensor) -> Tensor:
    return tf.sqrt(tf.reduce_sum(matrices * matrices, (1, 2), keepdims=True) + NORM_EPSILON)
