"""The empirical coverage of a model's conformal prediction intervals."""

from typing import NamedTuple

import numpy as np

from ann_exp.runtime.predictive_model import ModelOutput, PredictiveModel
from ann_exp.runtime.trained_model import TrainedModel

DEFAULT_CONFIDENCE_LEVEL = 0.9


class IntervalCoverage(NamedTuple):
    """For each row, whether its interval at `confidence_level` holds its target, and its width."""

    confidence_level: float
    is_covered: np.ndarray
    widths: np.ndarray


def compute_interval_coverage(
    model: PredictiveModel,
    model_output: ModelOutput,
    target: np.ndarray,
    confidence_level: float = DEFAULT_CONFIDENCE_LEVEL,
) -> IntervalCoverage | None:
    """Compare the intervals around `model_output` with `target`.

    Return None if `model` has no intervals at `confidence_level`.
    """
    if not isinstance(model, TrainedModel) or not model.conformal_calibration:
        return None
    if confidence_level > model.conformal_calibration.max_confidence_level:
        return None
    lower, upper = model.compute_intervals(model_output, confidence_level)
    is_covered = (lower <= target) & (target <= upper)
    return IntervalCoverage(confidence_level, is_covered, widths=upper - lower)
