"""The output bias at which an estimator predicts the best constant, as `DummyRegressor` does."""

import numpy as np

from ann_exp.datatypes.folds import CrossValidationData
from ann_exp.runtime.losses import Loss


def compute_initial_bias(folds: CrossValidationData, loss: Loss, targets: np.ndarray) -> np.ndarray:
    """Return each fold's constant raw outputs that minimize `loss`, as [folds, 1, outputs].

    `targets` is the result of `scale_targets` for the rows of `folds`.
    """
    output_count = loss.count_outputs(folds.output_count, folds.encoder)
    weights = folds.rows.relative_weight
    bias = np.zeros((len(folds.splits), 1, output_count), np.float32)
    for fold_index, fold in enumerate(folds.splits):
        bias[fold_index] = loss.compute_best_constant(
            target=targets[fold_index, fold.train],
            weights=weights[fold.train],
            output_count=output_count,
            target_edges=folds.encoder.target_edges[fold_index],
        )
    return bias
