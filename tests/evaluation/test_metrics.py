from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from ann_exp.evaluation.metrics import MetricEstimate, compute_metrics, compute_weighted_metrics
from tests.evaluation.synthetic_predictions import make_class_predictions
from tests.support import make_predictions

ROW_COUNT = 300


@pytest.fixture
def weights():
    """Integer sample weights, including zeros."""
    return np.random.default_rng(99).integers(0, 4, ROW_COUNT).astype(float)


def compute_scores(predictions, weights):
    scores = compute_weighted_metrics(predictions, weights[None])
    return {name: values[0] for name, values in scores.items()}


@pytest.mark.parametrize("class_count", [2, 4])
def test_classification_metrics_match_scikit_learn(class_count, weights):
    predictions = make_class_predictions(class_count, ROW_COUNT)
    target = predictions.target
    if class_count == 2:
        scores = predictions.outputs[:, 0]
        labels = scores >= 0.5
        average = "binary"
    else:
        scores = predictions.outputs
        labels = scores.argmax(axis=1)
        average = "macro"
    weighted = {"sample_weight": weights}
    expected = {
        "log_loss": metrics.log_loss(target, scores, **weighted),
        "accuracy": metrics.accuracy_score(target, labels, **weighted),
        "balanced_accuracy": metrics.balanced_accuracy_score(target, labels, **weighted),
        "precision": metrics.precision_score(target, labels, average=average, **weighted),
        "recall": metrics.recall_score(target, labels, average=average, **weighted),
        "f1": metrics.f1_score(target, labels, average=average, **weighted),
        "mcc": metrics.matthews_corrcoef(target, labels, **weighted),
        "roc_auc": metrics.roc_auc_score(target, scores, multi_class="ovr", **weighted),
        "pr_auc": metrics.average_precision_score(target, scores, **weighted),
    }
    assert compute_scores(predictions, weights) == pytest.approx(expected)


def test_regression_metrics_match_scikit_learn_at_large_offset(weights):
    target, outputs = 1e9 + np.random.default_rng(0).normal(size=(2, ROW_COUNT))
    predictions = make_predictions("regression", target, outputs[:, None])
    expected = {
        "rmse": metrics.root_mean_squared_error(target, outputs, sample_weight=weights),
        "mae": metrics.mean_absolute_error(target, outputs, sample_weight=weights),
        "r2": metrics.r2_score(target, outputs, sample_weight=weights),
    }
    assert compute_scores(predictions, weights) == pytest.approx(expected)


def test_integer_weights_equal_repeated_rows(weights):
    predictions = make_class_predictions(4, ROW_COUNT)
    weighted = predictions._replace(rows=replace(predictions.rows, weight=weights))
    repeated = predictions.take(np.repeat(np.arange(ROW_COUNT), weights.astype(int)))
    assert compute_metrics(weighted) == pytest.approx(compute_metrics(repeated))


def test_undefined_metric_is_omitted():
    single_class = make_predictions("binary", np.ones(5, int), np.full((5, 1), 0.7))
    assert "roc_auc" not in compute_metrics(single_class)


@pytest.mark.parametrize(
    ("estimate", "expected"),
    [
        (MetricEstimate(0.78333, 0.6712, 0.8834), "0.78 [0.67, 0.88]"),
        (MetricEstimate(0.86349, 0.8562, 0.8704), "0.863 [0.856, 0.870]"),
        (MetricEstimate(4312.7, 3411.0, 5233.9), "4,300 [3,400, 5,200]"),
        (MetricEstimate(706_000.0, 3208.6, 1_223_000.0), "700,000 [3,000, 1,200,000]"),
        (MetricEstimate(-0.0001, -0.3, 0.3), "0.00 [-0.30, 0.30]"),
    ],
)
def test_estimate_is_rounded_to_interval_width(estimate, expected):
    assert str(estimate) == expected


@pytest.mark.parametrize(
    ("estimate", "expected"),
    [
        (MetricEstimate(0.78333, 0.6712, 0.8834), "78%"),
        (MetricEstimate(0.86349, 0.8562, 0.8704), "86.3%"),
    ],
)
def test_percentage_has_same_digits_as_value(estimate, expected):
    assert estimate.format_percentage() == expected
