import numpy as np
import pytest

from ann_exp.evaluation.bootstrap import compute_bootstrap_intervals
from ann_exp.evaluation.metrics import compute_metrics
from tests.evaluation.synthetic_predictions import make_class_predictions


def test_intervals_cover_population_accuracy():
    sample_count = 60
    min_covered_count = 52  # 95% of 60 is 57, and the binomial standard deviation is 1.7.
    population_accuracy = compute_metrics(make_class_predictions(2, 200_000))["accuracy"]
    estimates = [
        compute_bootstrap_intervals(make_class_predictions(2, 150, seed))["accuracy"]
        for seed in range(sample_count)
    ]
    covered_count = sum(low <= population_accuracy <= high for _, low, high in estimates)
    assert covered_count >= min_covered_count


def test_duplicate_rows_of_one_group_do_not_narrow_intervals():
    predictions = make_class_predictions(2, 100)
    duplicated = predictions.take(np.tile(np.arange(100), 9))
    expected = compute_bootstrap_intervals(predictions)["accuracy"]
    assert compute_bootstrap_intervals(duplicated)["accuracy"] == pytest.approx(expected)
