"""scikit-learn's estimator checks."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from ann_exp import AnnClassifier, AnnRegressor

CHEAPEST_PARAMETERS = {
    "trials": 1,
    "folds": 2,
    "space": {"layers": 1, "width": 16, "batch_size": 32, "dropout": 0, "optimizer": "adam"},
}
WEIGHT_REASON = "Repeated rows give other folds and mini-batches than integer weights do."
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": WEIGHT_REASON,
    "check_sample_weight_equivalence_on_sparse_data": WEIGHT_REASON,
    "check_methods_sample_order_invariance": "The float32 rounding depends on a row's position.",
}


@pytest.mark.slow
@parametrize_with_checks(
    [AnnClassifier(**CHEAPEST_PARAMETERS), AnnRegressor(**CHEAPEST_PARAMETERS)],
    expected_failed_checks=lambda estimator: EXPECTED_FAILURES,
)
def test_estimator_passes_check(estimator, check):
    check(estimator)
