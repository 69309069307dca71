"""The linear baseline: ridge or logistic regression with a cross-validated L2 penalty.

scikit-learn fits it, and it is stored as an MLP with no hidden layer.
"""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ann_exp.datatypes.folds import CrossValidationData, Fold
from ann_exp.datatypes.trials import FitResult
from ann_exp.features.encoder_fitting import (
    count_network_inputs,
    scale_targets,
    select_encoder_fold,
)
from ann_exp.features.training_inputs import encode_training_inputs
from ann_exp.runtime.encoder import SOFT_CLIP_LIMIT
from ann_exp.runtime.feature_transformers import encode_features
from ann_exp.runtime.links import DEFAULT_LINK, decode_outputs
from ann_exp.runtime.losses import Loss, RegressionLoss
from ann_exp.runtime.mlp import DenseLayer, MlpMember, apply_dense
from ann_exp.training.initial_bias import compute_initial_bias

PENALTIES = (100.0, 10.0, 1.0, 0.1, 0.03, 0.01)  # Descending, for warm starts.
DEFAULT_PENALTY = 1.0  # Used if there are no validation rows.
# A regression may be linear far into its tails. A looser soft clip lets an outlier do more harm,
# so it is used only if it brings the loss below this ratio.
LOOSE_SOFT_CLIP_LIMIT = 100.0
MAX_LOOSE_LOSS_RATIO = 0.98
# More input values barely change a linear model, once it has enough rows for each input.
MAX_INPUT_VALUE_COUNT = 2_000_000
MIN_ROWS_PER_INPUT = 20
UNSEEN_CLASS_LOGIT_GAP = 10  # The logit of a class that a fold lacks is this far below the others.


class _LinearFit(NamedTuple):
    layer: DenseLayer  # Its kernel has no rows for the bins, which the linear model does not use.
    soft_clip_limit: float
    validation_loss: float


def fit_linear(folds: CrossValidationData) -> FitResult:
    """Fit a linear model on each fold, with the penalty that has the lowest out-of-fold loss."""
    targets = scale_targets(folds.encoder, folds.rows.features, folds.rows.target)
    constant_bias = compute_initial_bias(folds, folds.loss, targets)
    sample = _subsample_rows(folds)
    best = _fit_best_penalty(sample, constant_bias, SOFT_CLIP_LIMIT)
    if isinstance(folds.loss, RegressionLoss) and folds.encoder.soft_clip:
        loose = _fit_best_penalty(sample, constant_bias, LOOSE_SOFT_CLIP_LIMIT)
        if loose.validation_loss < MAX_LOOSE_LOSS_RATIO * best.validation_loss:
            best = loose
    predictions = [_predict_validation_rows(folds, best, i) for i in range(len(folds.splits))]
    kernel = np.pad(best.layer.kernel, ((0, 0), (0, folds.encoder.bin_count), (0, 0)))
    member = MlpMember((DenseLayer(kernel, best.layer.bias),), soft_clip_limit=best.soft_clip_limit)
    return FitResult(member, np.concatenate(predictions))


def _predict_validation_rows(
    folds: CrossValidationData, fit: _LinearFit, fold_index: int
) -> np.ndarray:
    indices = folds.splits[fold_index].validation
    features = folds.rows.features[indices]
    encoder = select_encoder_fold(folds.encoder, fold_index)
    encoded = encode_features(np, encoder, features, fit.soft_clip_limit)
    inputs = np.concatenate([encoded, folds.cross_fitted_features[None, fold_index, indices]], -1)
    raw_outputs = MlpMember((fit.layer,)).select_fold(fold_index).predict_raw(inputs)
    predictions = decode_outputs(np, folds.task, encoder, raw_outputs, DEFAULT_LINK, features)
    return np.asarray(predictions[0], float)


def _fit_best_penalty(
    folds: CrossValidationData, constant_bias: np.ndarray, soft_clip_limit: float
) -> _LinearFit:
    """Fit all `PENALTIES`, and return the best. A fold with one target value stays constant."""
    inputs = encode_training_inputs(folds, soft_clip_limit)
    targets = scale_targets(folds.encoder, folds.rows.features, folds.rows.target)
    kernel_shape = (len(folds.splits), inputs.shape[-1], folds.output_count)
    layers = [
        DenseLayer(np.zeros(kernel_shape, np.float32), constant_bias.copy()) for _ in PENALTIES
    ]
    for fold_index, fold in enumerate(folds.splits):
        target = targets[fold_index, fold.train]
        if len(np.unique(target)) < 2:
            continue
        estimators = _iterate_regularization_path(
            folds.loss,
            inputs=inputs[fold_index, fold.train].astype(float),
            target=target,
            weights=folds.rows.relative_weight[fold.train],
        )
        for layer, estimator in zip(layers, estimators, strict=True):
            _copy_coefficients(estimator, layer.kernel[fold_index], layer.bias[fold_index, 0])
    losses = [_compute_validation_loss(folds, inputs, layer) for layer in layers]
    best_index = PENALTIES.index(DEFAULT_PENALTY)
    if len(folds.validation_indices):
        best_index = int(np.argmin(losses))
    return _LinearFit(layers[best_index], soft_clip_limit, losses[best_index])


def _iterate_regularization_path(
    loss: Loss, *, inputs: np.ndarray, target: np.ndarray, weights: np.ndarray
) -> Iterator[Any]:
    """Yield a fitted estimator for each of `PENALTIES`. It is valid only until the next one."""
    from sklearn.linear_model import LogisticRegression, Ridge  # Slow to import.

    classifier = LogisticRegression(max_iter=200, tol=1e-3, warm_start=True)
    for penalty in PENALTIES:
        if isinstance(loss, RegressionLoss):
            estimator = Ridge(penalty)
        else:
            estimator = classifier.set_params(C=1 / penalty)
        with warnings.catch_warnings(action="ignore"):  # A baseline need not converge fully.
            estimator.fit(inputs, target, weights)
        yield estimator


def _copy_coefficients(estimator: Any, kernel: np.ndarray, bias: np.ndarray) -> None:
    """Copy `estimator` into one fold's `kernel` [inputs, outputs] and `bias` [outputs]."""
    intercepts = np.atleast_1d(estimator.intercept_)
    output_indices = np.arange(1)
    if len(bias) > 1:
        class_indices = estimator.classes_.astype(int)
        bias[:] = intercepts.min() - UNSEEN_CLASS_LOGIT_GAP
        # With two classes, scikit-learn fits only the second logit, and the first is 0.
        bias[class_indices[0]] = 0
        output_indices = class_indices[-len(intercepts) :]
    kernel[:, output_indices] = np.atleast_2d(estimator.coef_).T
    bias[output_indices] = intercepts


def _compute_validation_loss(
    folds: CrossValidationData, inputs: np.ndarray, layer: DenseLayer
) -> float:
    """Return the weighted sum of the out-of-fold losses of `layer`."""
    rows = folds.rows
    raw_outputs = apply_dense(inputs, layer)
    by_fold = decode_outputs(
        np, folds.task, folds.encoder, raw_outputs, DEFAULT_LINK, rows.features
    )
    predictions = np.concatenate(
        [by_fold[index, fold.validation] for index, fold in enumerate(folds.splits)]
    )
    indices = folds.validation_indices
    row_losses = folds.loss.compute_row_losses(predictions, rows.target[indices])
    return float(rows.weight[indices] @ row_losses)


def _subsample_rows(folds: CrossValidationData) -> CrossValidationData:
    """Keep every nth row of a large table."""
    input_count = count_network_inputs(folds) - folds.encoder.bin_count
    max_value_count = max(MAX_INPUT_VALUE_COUNT, MIN_ROWS_PER_INPUT * input_count**2)
    stride = 1 + len(folds.rows) * input_count // max_value_count

    def subsample_indices(indices: np.ndarray) -> np.ndarray:
        return np.asarray(indices[indices % stride == 0] // stride)

    return replace(
        folds,
        rows=folds.rows.take(np.s_[::stride]),
        splits=tuple(
            Fold(subsample_indices(fold.train), subsample_indices(fold.validation))
            for fold in folds.splits
        ),
        cross_fitted_features=folds.cross_fitted_features[:, ::stride],
    )
