"""The Newton-Schulz orthogonalization of Muon."""

import numpy as np
import pytest

from ann_exp.training.mlp.muon import compute_newton_schulz_orthogonalizer, orthogonalize_update

SINGULAR_VALUES = np.geomspace(1, 0.05, 8)

pytestmark = pytest.mark.parametrize("shape", [(40, 8), (8, 40)])


def make_singular_vectors(shape):
    left, _, right = np.linalg.svd(np.random.default_rng(0).normal(size=shape), full_matrices=False)
    return left, right


def orthogonalize(*updates):
    stacked = np.stack(updates).astype(np.float32)
    return np.asarray(orthogonalize_update(stacked, compute_newton_schulz_orthogonalizer(stacked)))


def test_singular_values_are_equalized_at_constant_norm(shape):
    left, right = make_singular_vectors(shape)
    (result,) = orthogonalize(left * SINGULAR_VALUES @ right)
    singular_values = np.diag(left.T @ result @ right.T)
    np.testing.assert_allclose(left * singular_values @ right, result, atol=1e-4)
    assert np.linalg.norm(singular_values) == pytest.approx(
        np.linalg.norm(SINGULAR_VALUES), rel=1e-4
    )
    assert singular_values.min() > singular_values.max() / 4


def test_result_is_proportional_to_each_folds_update(shape):
    left, right = make_singular_vectors(shape)
    update = left * SINGULAR_VALUES @ right
    small, large, zero = orthogonalize(1e-5 * update, update, 0 * update)
    np.testing.assert_allclose(small * 1e5, large, atol=1e-4)
    assert not zero.any()
