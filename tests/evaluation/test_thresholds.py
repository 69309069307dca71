import numpy as np
import pytest

from ann_exp.evaluation.metrics import compute_metrics
from ann_exp.evaluation.thresholds import choose_threshold
from tests.evaluation.synthetic_predictions import make_class_predictions


@pytest.mark.parametrize("metric", ["f1", "balanced_accuracy", "mcc"])
def test_tuned_threshold_maximizes_metric(metric):
    predictions = make_class_predictions(2)

    def compute_score(threshold):
        return compute_metrics(predictions._replace(threshold=threshold))[metric]

    best_score = max(map(compute_score, np.unique(predictions.outputs)[1:]))
    assert compute_score(choose_threshold(predictions, metric).value) >= best_score


@pytest.mark.parametrize("metric", ["accuracy", "log_loss"])
def test_balanced_classes_keep_default_threshold(metric):
    assert choose_threshold(make_class_predictions(2), metric).value == 0.5
