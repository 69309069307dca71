"""Seeded classifier outputs for the tests of metrics, intervals and thresholds."""

import numpy as np

from tests.support import make_predictions


def make_class_predictions(class_count, row_count=300, seed=0):
    """Return better-than-chance predictions, with many tied probabilities."""
    rng = np.random.default_rng(seed)
    target = rng.integers(class_count, size=row_count)
    votes = rng.integers(1, 5, (row_count, class_count)) + 2 * np.eye(class_count)[target]
    probabilities = votes / votes.sum(axis=1, keepdims=True)
    if class_count == 2:
        return make_predictions("binary", target, probabilities[:, 1:])
    return make_predictions("multiclass", target, probabilities)
