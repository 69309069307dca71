"""The constant prediction, and the constant decision, that are best for a metric.

They are the baseline that a model must beat, like scikit-learn's `DummyRegressor` and
`DummyClassifier`.
"""

import numpy as np

from ann_exp.evaluation.metric_definitions import METRICS
from ann_exp.evaluation.metrics import Predictions
from ann_exp.evaluation.thresholds import DEFAULT_THRESHOLD, compute_cost_threshold


def compute_best_constant(target: np.ndarray, weights: np.ndarray, metric: str) -> float:
    """Return the weighted median of a numeric `target` for `mae`, and else its weighted mean."""
    if metric == "mae":
        return float(np.quantile(target, 0.5, weights=weights, method="inverted_cdf"))
    return float(np.average(target, weights=weights))


def choose_constant_threshold(metric: str, costs: tuple[float, ...]) -> float:
    """Return the threshold at which the class frequencies give the best decision for `metric`."""
    if costs:
        return compute_cost_threshold(costs)
    if METRICS[metric].requires_predicted_positives:
        return 0.0  # Predict the positive label for every row.
    return DEFAULT_THRESHOLD


def make_constant_predictions(predictions: Predictions, metric: str) -> Predictions:
    """Return the constant that is best for `metric` on the rows of `predictions` themselves."""
    rows = predictions.rows
    if predictions.task == "multiclass":
        class_weights = np.bincount(rows.target, rows.weight, predictions.outputs.shape[1])
        constant = class_weights / rows.weight.sum()
    else:
        constant = np.array([compute_best_constant(rows.target, rows.weight, metric)])
    return predictions._replace(
        outputs=np.tile(constant, (len(rows), 1)),
        threshold=choose_constant_threshold(metric, predictions.costs),
    )
