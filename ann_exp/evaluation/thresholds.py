"""Choose the decision threshold of a binary classifier, from costs or out-of-fold predictions.

The counterpart in scikit-learn is `TunedThresholdClassifierCV`.
"""

from typing import NamedTuple

import numpy as np

from ann_exp.evaluation.metric_definitions import METRICS
from ann_exp.evaluation.metrics import Predictions, compute_confusion_metrics, compute_metrics

DEFAULT_THRESHOLD = 0.5
MAX_RARE_LABEL_FRACTION = 0.1
# A more frequent label also counts as rare if the default threshold hardly ever predicts it.
MAX_UNDERPREDICTED_LABEL_FRACTION = 3 * MAX_RARE_LABEL_FRACTION
MAX_UNDERPREDICTED_RATIO = 0.2  # of its predicted frequency to its actual frequency


class DecisionThreshold(NamedTuple):
    """The lowest probability at which the positive label is predicted, and why it was chosen."""

    value: float = DEFAULT_THRESHOLD
    reason: str = ""  # empty for the default


def compute_cost_threshold(costs: tuple[float, ...]) -> float:
    """Return the threshold with the lowest expected cost (the Bayes decision rule).

    `costs` are those of a false positive and of a false negative.
    """
    return costs[0] / sum(costs)


def choose_threshold(predictions: Predictions, metric: str) -> DecisionThreshold:
    """Choose the threshold for a model with these out-of-fold `predictions`.

    Misclassification costs take precedence, and then a `metric` that the threshold is tuned for. A
    metric of probabilities ignores the threshold, so it is tuned for the F1 of a rare label.
    """
    if predictions.costs:
        false_positive_cost, false_negative_cost = predictions.costs
        return DecisionThreshold(
            compute_cost_threshold(predictions.costs),
            f"at which a false positive ({false_positive_cost:g}) and a false negative "
            f"({false_negative_cost:g}) are expected to cost the same",
        )
    if predictions.task != "binary" or len(np.unique(predictions.outputs)) < 2:
        return DecisionThreshold()
    if METRICS[metric].tunes_threshold:
        threshold = _tune_threshold(predictions, metric, positive_class=1)
        return DecisionThreshold(threshold, f"chosen out of fold for {metric}")
    if METRICS[metric].requires_probabilities:
        return _choose_rare_label_threshold(predictions)
    return DecisionThreshold()


def _choose_rare_label_threshold(predictions: Predictions) -> DecisionThreshold:
    """Tune the threshold for the F1 of the minority label if that label is rare."""
    rows = predictions.rows
    class_fractions = np.bincount(rows.target, rows.weight, 2) / rows.weight.sum()
    minority_class = int(class_fractions.argmin())
    actual_fraction = class_fractions[minority_class]
    predicted_classes = predictions.outputs[:, 0] >= DEFAULT_THRESHOLD
    predicted_fraction = np.average(predicted_classes == minority_class, weights=rows.weight)
    is_underpredicted = (
        actual_fraction < MAX_UNDERPREDICTED_LABEL_FRACTION
        and predicted_fraction < MAX_UNDERPREDICTED_RATIO * actual_fraction
    )
    if actual_fraction < MAX_RARE_LABEL_FRACTION or is_underpredicted:
        return DecisionThreshold(
            _tune_threshold(predictions, "f1", positive_class=minority_class),
            f"chosen out of fold for the best F1 of the rare label ({actual_fraction:.1%} of rows)",
        )
    return DecisionThreshold()


@np.errstate(divide="ignore", invalid="ignore")
def _tune_threshold(predictions: Predictions, metric: str, positive_class: int) -> float:
    """Return the midpoint of two adjacent probabilities that maximizes `metric`.

    `sklearn.metrics.confusion_matrix_at_thresholds` sums the weights in the opposite order, and its
    rounding would break ties between thresholds differently.
    """
    probabilities, ranks = np.unique(predictions.outputs[:, 0], return_inverse=True)
    weights = predictions.rows.weight
    # The weight of each class that a threshold just above each probability predicts negative.
    true_negatives = np.bincount(ranks, weights * (predictions.target == 0)).cumsum()
    false_negatives = np.bincount(ranks, weights * (predictions.target == 1)).cumsum()
    negative_total = true_negatives[-1]
    positive_total = false_negatives[-1]
    correct = np.column_stack([true_negatives, positive_total - false_negatives])[:-1]
    actual = np.broadcast_to([negative_total, positive_total], correct.shape)
    predicted = correct + (actual - correct)[:, ::-1]
    if positive_class == 1:
        scores = compute_confusion_metrics(correct, actual, predicted)
    else:
        scores = compute_confusion_metrics(correct[:, ::-1], actual[:, ::-1], predicted[:, ::-1])
    best_index = int(np.argmax(scores[metric]))
    return float(probabilities[best_index : best_index + 2].astype(float).mean())


def compute_policy_costs(predictions: Predictions) -> dict[str, float]:
    """Return the mean cost per row of `predictions`, and of both constant decisions."""
    if not predictions.costs:
        return {}
    thresholds = {"model": predictions.threshold, "flag_everyone": -1.0, "flag_no_one": 2.0}
    return {
        policy: compute_metrics(predictions._replace(threshold=threshold), ["cost"])["cost"]
        for policy, threshold in thresholds.items()
    }
