"""Cross-fitted ridge regression on a sparse design matrix, solved by conjugate gradients.

A ridge model's predictions are an input of the networks. With cross-fitting, as in scikit-learn's
`TargetEncoder`, each row's prediction comes from a fit that excludes the row, so the input does not
leak its target. That takes many fits, which are solved together.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ann_exp.datatypes.folds import EncodedRows, Fold, partition_by_group
from ann_exp.runtime.text_features import SparseMatrix

MAX_ITERATION_COUNT = 40
RELATIVE_TOLERANCE = 0.01  # A smaller residual norm changes no prediction noticeably.
INNER_FOLD_COUNT = 5
TIME_BLOCK_COUNT = 10
MAX_TARGET_Z_SCORE = 6  # Clipping keeps one outlier from deciding its level's weight alone.


class CrossFitPlan(NamedTuple):
    """The training rows of each ridge fit, and the fit that predicts each row.

    Attributes:
        training_masks: [rows, fits]: whether the fit trains on the row.
        out_of_fold_fits: [folds, rows]: a fit that excludes both the row and the fold's
            validation rows.
        serving_fits: For each fold, the fit on all its training rows, which the model stores.
        sample_weights: [rows, 1]: the weight of each row.
    """

    training_masks: np.ndarray
    out_of_fold_fits: np.ndarray
    serving_fits: list[int]
    sample_weights: np.ndarray


def plan_cross_fits(rows: EncodedRows, splits: Sequence[Fold], by_time: bool) -> CrossFitPlan:
    """Plan the inner folds of `rows` within each of `splits`. Equal training sets are fitted once.

    If `by_time`, `rows` must be in time order, and each is predicted from earlier rows only.
    """
    fit_index_by_mask: dict[bytes, int] = {}

    def register_fit(training_mask: np.ndarray) -> int:
        return fit_index_by_mask.setdefault(training_mask.tobytes(), len(fit_index_by_mask))

    inner_folds = _assign_inner_folds(rows, splits, by_time)
    out_of_fold_fits = np.empty((len(splits), len(rows)), np.intp)
    serving_fits = []
    for fold_index, fold in enumerate(splits):
        is_training = np.isin(np.arange(len(rows)), fold.train)
        if by_time and len(fold.validation) and fold.validation[0] < fold.train[-1]:
            # This is a refit, whose validation score is unused. The latest rows matter most.
            is_training[:] = True
        serving_fits.append(register_fit(is_training))
        out_of_fold_fits[fold_index] = serving_fits[-1]
        for inner_fold in np.unique(inner_folds[is_training]):
            is_predicted = is_training & (inner_folds == inner_fold)
            is_usable = inner_folds < inner_fold if by_time else inner_folds != inner_fold
            out_of_fold_fits[fold_index, is_predicted] = register_fit(is_training & is_usable)
    return CrossFitPlan(
        training_masks=np.array([np.frombuffer(mask, bool) for mask in fit_index_by_mask]).T,
        out_of_fold_fits=out_of_fold_fits,
        serving_fits=serving_fits,
        sample_weights=rows.relative_weight[:, None],
    )


def _assign_inner_folds(rows: EncodedRows, splits: Sequence[Fold], by_time: bool) -> np.ndarray:
    """Return the inner fold of each of `rows`. The rows of a group stay together."""
    if by_time:
        return np.searchsorted(rows.group, rows.group) * TIME_BLOCK_COUNT // len(rows)
    inner_folds = partition_by_group(rows.group, INNER_FOLD_COUNT)
    validates_every_row = sum(len(fold.validation) for fold in splits) == len(rows)
    if validates_every_row and len(splits) > 2:
        # With the outer folds as inner folds, each pair of folds needs just one fit.
        for fold_index, fold in enumerate(splits):
            inner_folds[fold.validation] = fold_index
    return inner_folds


def standardize_targets(target: np.ndarray, output_count: int) -> np.ndarray:
    """Return `target` as z-scores of shape [outputs, rows].

    With an `output_count` above 1, `target` holds class indices, which are one-hot encoded first.
    """
    values = target[None]
    if output_count > 1:
        values = values == np.arange(output_count)[:, None]
    centered = values - values.mean(axis=1, keepdims=True)
    z_scores = centered / (centered.std() or 1.0)
    limit = MAX_TARGET_Z_SCORE if target.dtype.kind == "f" else np.inf
    return np.asarray(z_scores.clip(-limit, limit), np.float32)


def cross_fit_ridge(
    design: SparseMatrix, targets: np.ndarray, *, plan: CrossFitPlan, penalties: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Run every fit of `plan` for each of `targets`, with a penalty for each column of `design`.

    Return the weights of the serving fits, of shape [columns, folds * outputs], and the
    cross-fitted predictions, of shape [folds, rows, outputs].
    """
    sample_weights = plan.training_masks * plan.sample_weights
    row_indices = np.arange(targets.shape[1])
    serving_weights = []
    predictions = []
    for target in targets:
        weights = solve_ridge(design, target[:, None], sample_weights, penalties[:, None])
        serving_weights.append(weights[:, plan.serving_fits])
        predictions.append((design @ weights)[row_indices, plan.out_of_fold_fits])
    stacked_weights = np.stack(serving_weights, axis=-1).reshape(len(penalties), -1)
    return stacked_weights, np.stack(predictions, axis=-1)


def solve_ridge(
    design: SparseMatrix, targets: np.ndarray, sample_weights: np.ndarray, penalties: np.ndarray
) -> np.ndarray:
    """Solve weighted ridge regressions by conjugate gradients with a Jacobi preconditioner.

    This is `Ridge(solver="sparse_cg")` of scikit-learn on centered targets, for many fits at once.
    SciPy's solvers take one fit at a time, whereas here each pass over `design` serves all of them.

    Args:
        design: The matrix [rows, columns].
        targets: [rows, 1] or [rows, fits]. Each fit subtracts its weighted mean.
        sample_weights: [rows, fits]. A weight of 0 excludes the row from that fit.
        penalties: The L2 penalties, which must broadcast to [columns, fits].

    Returns:
        The coefficients, of shape [columns, fits].
    """
    sample_weights = np.ascontiguousarray(sample_weights, np.float32)
    penalties = penalties.astype(np.float32)
    transposed = design.T
    means = (targets * sample_weights).sum(axis=0) / sample_weights.sum(axis=0).clip(1)
    residual = transposed @ ((targets - means) * sample_weights).astype(np.float32)
    preconditioner = 1 / (transposed.power(2) @ sample_weights + penalties)
    coefficients = np.zeros_like(residual)
    direction = residual * preconditioner
    squared_norm = _dot_columns(residual, direction)
    initial_squared_norm = squared_norm
    for _ in range(MAX_ITERATION_COUNT):
        is_active = squared_norm > RELATIVE_TOLERANCE**2 * initial_squared_norm
        if not is_active.any():
            break
        hessian_product = (
            transposed @ (sample_weights * (design @ direction)) + penalties * direction
        )
        curvature = _dot_columns(direction, hessian_product).clip(1e-30)
        step_size = is_active * squared_norm / curvature
        coefficients += step_size * direction
        residual -= step_size * hessian_product
        preconditioned_residual = residual * preconditioner
        previous_squared_norm = squared_norm
        squared_norm = _dot_columns(residual, preconditioned_residual)
        beta = squared_norm / previous_squared_norm.clip(1e-30)
        direction = preconditioned_residual + beta * direction
    return np.asarray(coefficients)


def _dot_columns(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the dot product of each column of `first` with the same column of `second`."""
    return np.asarray(np.einsum("ij,ij->j", first, second))
