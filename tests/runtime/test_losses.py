"""The contract that every loss in `LOSSES` meets, with scikit-learn as the reference."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import log_loss, mean_poisson_deviance, mean_squared_error

from ann_exp.features.encoder_fitting import scale_targets
from ann_exp.runtime.losses import LOSSES, TargetStatistics, get_default_loss, get_head_loss
from tests.support import make_cross_validation_data, make_customers

# NumPy under the names of `keras.ops`.
NUMPY_OPS = SimpleNamespace(
    cast=np.astype,
    clip=np.clip,
    divide_no_nan=np.divide,
    exp=np.exp,
    minimum=np.minimum,
    one_hot=lambda indices, count: np.eye(count)[indices],
    sigmoid=expit,
    softmax=lambda logits: softmax(logits, axis=-1),
)


@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: type(loss).__name__)
def test_gradient_vanishes_at_best_constant(loss):
    folds = make_cross_validation_data(make_customers(task=loss.task))
    encoder = folds.encoder
    target = scale_targets(encoder, folds.rows.features, folds.rows.target)[
        0, folds.splits[0].train
    ]
    output_count = loss.count_outputs(folds.output_count, encoder)
    constant = loss.compute_best_constant(
        target, np.ones(len(target)), output_count, encoder.target_edges[0]
    )
    center = encoder.target_center[:1]
    statistics = TargetStatistics(
        encoder.target_edges[:1], encoder.target_scale[:1] / center.clip(1)
    )

    def compute_mean_gradient(raw_output):
        raw_outputs = np.tile(raw_output, (1, len(target), 1))
        return loss.compute_gradient(NUMPY_OPS, raw_outputs, target[None], statistics).mean(axis=1)

    # The steps head estimates its constant from interpolated quantiles.
    np.testing.assert_allclose(compute_mean_gradient(constant), 0, atol=5e-3)
    first_output_step = np.eye(output_count)[0]
    assert compute_mean_gradient(constant - first_output_step)[0, 0] < -5e-3


@pytest.mark.parametrize(
    ("head", "reference", "factor"),
    [
        ("linear", mean_squared_error, 1),
        ("steps", mean_squared_error, 1),
        ("log", mean_poisson_deviance, 0.5),
    ],
)
def test_regression_row_losses_match_scikit_learn(head, reference, factor):
    rng = np.random.default_rng(0)
    predictions = rng.gamma(2, size=(200, 1))
    target = rng.poisson(predictions[:, 0])
    row_losses = get_head_loss("regression", head).compute_row_losses(predictions, target)
    assert row_losses.mean() == pytest.approx(factor * reference(target, predictions[:, 0]))


@pytest.mark.parametrize(("task", "class_count"), [("binary", 2), ("multiclass", 4)])
def test_classification_row_losses_match_scikit_learn(task, class_count):
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.ones(class_count), 200)
    target = rng.integers(class_count, size=200)
    predictions = probabilities[:, 1:] if task == "binary" else probabilities
    row_losses = get_default_loss(task).compute_row_losses(predictions, target)
    assert row_losses.mean() == pytest.approx(log_loss(target, probabilities))


def test_head_of_another_task_is_rejected():
    with pytest.raises(ValueError, match="head='log'"):
        get_head_loss("binary", "log")
