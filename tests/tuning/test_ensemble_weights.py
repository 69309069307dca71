"""Greedy selection of ensemble weights from out-of-fold predictions."""

import numpy as np
import pytest

from ann_exp.tuning.ensemble_selection import MAX_ENSEMBLE_PARAMETER_COUNT, select_ensemble_weights
from tests.support import make_predictions


@pytest.fixture
def biased_predictions():
    """Three members with constant errors, of which the first two nearly cancel."""
    return [
        make_predictions("regression", np.zeros(10), np.full((10, 1), bias))
        for bias in (1.0, -1.1, 5.0)
    ]


def test_members_with_cancelling_errors_are_averaged(biased_predictions):
    weights = select_ensemble_weights(biased_predictions, [1, 1, 1])
    assert weights == pytest.approx({0: 0.5, 1: 0.5})


def test_parameter_limit_restricts_ensemble_size(biased_predictions):
    weights = select_ensemble_weights(biased_predictions, [MAX_ENSEMBLE_PARAMETER_COUNT] * 3)
    assert weights == {0: 1.0}
