"""The constant baseline, like scikit-learn's `DummyClassifier` and `DummyRegressor`."""

import numpy as np

from ann_exp.datatypes.folds import CrossValidationData
from ann_exp.datatypes.trials import FitResult
from ann_exp.evaluation.constant_predictions import compute_best_constant
from ann_exp.features.encoder_fitting import count_network_inputs, scale_targets
from ann_exp.runtime.links import NO_TREND_LINK, decode_outputs
from ann_exp.runtime.losses import RegressionLoss
from ann_exp.runtime.mlp import DenseLayer, MlpMember
from ann_exp.training.initial_bias import compute_initial_bias


def fit_constant(folds: CrossValidationData, metric: str) -> FitResult:
    """Fit the constant that is best for `metric` on the training rows of each fold."""
    if isinstance(folds.loss, RegressionLoss):
        bias = _fit_regression_bias(folds, metric)
    else:
        targets = scale_targets(folds.encoder, folds.rows.features, folds.rows.target)
        bias = compute_initial_bias(folds, folds.loss, targets)
    kernel_shape = (len(folds.splits), count_network_inputs(folds), folds.output_count)
    member = MlpMember((DenseLayer(np.zeros(kernel_shape, np.float32), bias),), link=NO_TREND_LINK)
    constants = decode_outputs(np, folds.task, folds.encoder, bias, member.link, features=None)
    validation_counts = [len(fold.validation) for fold in folds.splits]
    return FitResult(member, np.repeat(constants[:, 0], validation_counts, axis=0))


def _fit_regression_bias(folds: CrossValidationData, metric: str) -> np.ndarray:
    """Standardize the best constant for `metric`, which ignores any trend of the target."""
    encoder = folds.encoder
    rows = folds.rows
    bias = np.zeros((len(folds.splits), 1, 1), np.float32)
    for index, fold in enumerate(folds.splits):
        value = compute_best_constant(rows.target[fold.train], rows.weight[fold.train], metric)
        bias[index] = (value - encoder.target_center[index]) / encoder.target_scale[index]
    return bias
