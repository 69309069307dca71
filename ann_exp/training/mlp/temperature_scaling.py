"""Probability calibration by temperature scaling (Guo et al. 2017), fitted by Newton's method.

A network becomes overconfident long before its ranking of the rows stops improving. Calibrating
it after each epoch lets early stopping follow the ranking.
"""

from collections.abc import Callable

import numpy as np

MIN_INVERSE_TEMPERATURE = 0.1
# A few validation rows that are all correct would push the factor up without limit.
MAX_INVERSE_TEMPERATURE = 1.0
MIN_STEP_RATIO = 0.7  # One step keeps at least this fraction of the factor.
NEWTON_STEP_COUNT = 2  # Enough when they start from the previous epoch's result.

# Takes an inverse temperature. Returns each row's expected margin and expected squared margin under
# the predicted probabilities. A class's margin is the true class's logit minus its own.
type _MarginMoments = Callable[[float], tuple[np.ndarray, np.ndarray]]


def fit_inverse_temperature(
    logits: np.ndarray, target: np.ndarray, initial: float, weights: np.ndarray | None = None
) -> float:
    """Return the factor on `logits` [rows, outputs] that minimizes the log loss of `target`."""
    if logits.shape[1] == 1:
        compute_moments = _make_binary_moments(logits, target)
    else:
        compute_moments = _make_multiclass_moments(logits, target)
    factor = initial
    for _ in range(NEWTON_STEP_COUNT):
        mean, mean_square = compute_moments(factor)
        negative_gradient = np.average(mean, weights=weights)
        hessian = np.average(mean_square - mean * mean, weights=weights)
        step = float(negative_gradient / (hessian + 1e-15))
        factor = max(factor + step, factor * MIN_STEP_RATIO, MIN_INVERSE_TEMPERATURE)
        factor = min(factor, MAX_INVERSE_TEMPERATURE)
    return factor


def _make_binary_moments(logits: np.ndarray, target: np.ndarray) -> _MarginMoments:
    margins = logits[:, 0] * (2 * target - 1)

    def compute_moments(factor: float) -> tuple[np.ndarray, np.ndarray]:
        mean = margins / (1 + np.exp(factor * margins))
        return mean, mean * margins

    return compute_moments


def _make_multiclass_moments(logits: np.ndarray, target: np.ndarray) -> _MarginMoments:
    margins = np.take_along_axis(logits, target.astype(np.intp)[:, None], 1) - logits
    shifted_logits = margins.min(axis=1, keepdims=True) - margins

    def compute_moments(factor: float) -> tuple[np.ndarray, np.ndarray]:
        exponentials = np.exp(factor * shifted_logits)
        weighted_margins = exponentials / exponentials.sum(axis=1, keepdims=True) * margins
        return weighted_margins.sum(axis=1), (weighted_margins * margins).sum(axis=1)

    return compute_moments
