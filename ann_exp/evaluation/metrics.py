"""Classification and regression metrics, vectorized over many sets of sample weights.

A bootstrap resample is one row of a weight matrix, so a thousand resamples cost one matrix product.
The tests compare each metric with its counterpart in `sklearn.metrics`, which takes one set of
weights at a time.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ann_exp.datatypes.folds import EncodedRows
from ann_exp.evaluation.metric_definitions import METRICS, convert_to_loss, list_metric_names
from ann_exp.runtime.arrays import Task
from ann_exp.runtime.labels import predict_class_indices
from ann_exp.runtime.losses import get_default_loss

MAX_SIGNIFICANT_DIGITS = 6
MAX_DECIMAL_COUNT = 8


class Predictions(NamedTuple):
    """A model's outputs for labelled rows, with everything else that a metric needs."""

    task: Task
    rows: EncodedRows
    outputs: np.ndarray  # [rows, outputs]; a binary task has only the positive label's probability
    threshold: float = 0.5
    costs: tuple[float, ...] = ()  # of a false positive and of a false negative

    @property
    def are_labels(self) -> bool:
        """Whether the outputs are hard labels, as from an external model without probabilities.

        Their log loss would be unbounded.
        """
        return self.task != "regression" and not np.any(self.outputs % 1)

    @property
    def metric_names(self) -> list[str]:
        """The metrics that apply to these predictions. The first summarizes them best."""
        names = list(list_metric_names(self.task))
        if self.costs:
            names.append("cost")
        if not self.are_labels:
            return names
        names = list(dict.fromkeys(["balanced_accuracy", *names]))
        return [name for name in names if not METRICS[name].requires_probabilities]

    @property
    def target(self) -> np.ndarray:
        return self.rows.target

    def take(self, indices: np.ndarray | slice) -> Predictions:
        """Return the predictions for the rows that `indices` selects."""
        return self._replace(rows=self.rows.take(indices), outputs=self.outputs[indices])


class MetricEstimate(NamedTuple):
    """The value of a metric, with its 95% bootstrap confidence interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.format_value()} {self.format_interval()}"

    def format_value(self) -> str:
        """Format `value` alone, with no more digits than the interval supports."""
        return self._format_number(self.value)

    def format_interval(self) -> str:
        """Format `low` and `high` in brackets, with the same digits as `format_value`."""
        return f"[{self._format_number(self.low)}, {self._format_number(self.high)}]"

    def format_percentage(self) -> str:
        """Format `value` as a percentage, with the same digits as `format_value`."""
        decimal_count = self._count_decimals()
        shown_count = min(max(decimal_count, 2), MAX_DECIMAL_COUNT) - 2
        return f"{_round_number(self.value, decimal_count):.{shown_count}%}"

    def _format_number(self, number: float) -> str:
        decimal_count = self._count_decimals()
        shown_count = min(max(decimal_count, 0), MAX_DECIMAL_COUNT)
        return f"{_round_number(number, decimal_count):,.{shown_count}f}"

    def _count_decimals(self) -> int:
        """Return the `ndigits` for `round` that keeps two digits of the interval's width."""
        width = self.high - self.low
        magnitude = max(map(abs, self))
        if not magnitude:
            return 2
        if not width > 1e-6 * magnitude:  # The interval is a single point.
            return max(2, 2 - _count_integer_digits(magnitude))
        decimal_count = 2 - _count_integer_digits(width)
        if width >= 1:
            return decimal_count
        return min(max(decimal_count, 2), MAX_SIGNIFICANT_DIGITS - _count_integer_digits(magnitude))


type MetricEstimates = dict[str, MetricEstimate]


def _count_integer_digits(number: float) -> int:
    """Count the digits of `number` before the decimal point: 0 for 0.5, and -1 for 0.05."""
    return math.floor(math.log10(number)) + 1


def _round_number(number: float, decimal_count: int) -> float:
    """Round `number`, but keep one digit of a bound that a wide interval would round to 0."""
    if rounded := round(number, decimal_count):
        return rounded
    return float(f"{number:.1g}") if abs(number) >= 1 else 0


def get_ranking_key(scores: dict[str, float], metric: str) -> tuple[float, float]:
    """Return a key that sorts the `scores` that are best by `metric` first.

    The loss breaks ties, which metrics such as accuracy often have.
    """
    primary_key = convert_to_loss(metric, scores[metric]) if metric in scores else math.inf
    return primary_key, scores.get("loss", math.inf)


def compute_metrics(predictions: Predictions, names: Sequence[str] = ()) -> dict[str, float]:
    """Compute the metrics `names` of `predictions`, or all that apply if `names` is empty.

    A metric that is undefined on these rows, such as ROC AUC with one class, is omitted.
    """
    scores = compute_weighted_metrics(predictions, predictions.rows.weight[None], names)
    return {name: float(value[0]) for name, value in scores.items() if np.isfinite(value[0])}


def compute_row_losses(predictions: Predictions) -> np.ndarray:
    """Return the squared error or the cross-entropy of each row of `predictions`."""
    loss = get_default_loss(predictions.task)
    return loss.compute_row_losses(predictions.outputs, predictions.target)


@np.errstate(divide="ignore", invalid="ignore")
def compute_weighted_metrics(
    predictions: Predictions, weights: np.ndarray, names: Sequence[str] = ()
) -> dict[str, np.ndarray]:
    """Compute each metric in `names` once for each row of `weights`, a [resamples, rows] matrix.

    Multiclass metrics are macro averages. Binary metrics are those of the positive label.
    """
    names = names or predictions.metric_names
    mean_loss = weights @ compute_row_losses(predictions) / weights.sum(axis=1)
    if predictions.task == "regression":
        scores = _compute_regression_metrics(predictions, weights, mean_loss)
    else:
        scores = {"log_loss": mean_loss}
        if any(METRICS[name].input == "labels" for name in names):
            scores |= _compute_label_metrics(predictions, weights)
        if {"roc_auc", "pr_auc"} & set(names):
            scores |= _compute_ranking_metrics(predictions, weights)
    return {name: scores[name] for name in names}


def _compute_regression_metrics(
    predictions: Predictions, weights: np.ndarray, mean_squared_error: np.ndarray
) -> dict[str, np.ndarray]:
    target = predictions.target
    total_weight = weights.sum(axis=1)
    centered = target - target.mean()
    variance = weights @ centered**2 / total_weight - (weights @ centered / total_weight) ** 2
    has_variance = variance > 1e-12 * centered.var()
    return {
        "rmse": np.sqrt(mean_squared_error),
        "mae": weights @ abs(predictions.outputs[:, 0] - target) / total_weight,
        "r2": np.where(has_variance, 1 - mean_squared_error / variance, np.nan),
    }


def _compute_label_metrics(predictions: Predictions, weights: np.ndarray) -> dict[str, np.ndarray]:
    target = predictions.target
    class_count = max(predictions.outputs.shape[1], 2)
    predicted_classes = predict_class_indices(predictions.outputs, predictions.threshold)
    correct = _sum_weights_by_bin(weights * (predicted_classes == target), target, class_count)
    actual = _sum_weights_by_bin(weights, target, class_count)
    predicted = _sum_weights_by_bin(weights, predicted_classes, class_count)
    scores = compute_confusion_metrics(correct, actual, predicted)
    if predictions.costs:
        scores["cost"] = (actual - correct) @ predictions.costs / weights.sum(axis=1)
    return scores


def compute_confusion_metrics(
    correct: np.ndarray, actual: np.ndarray, predicted: np.ndarray
) -> dict[str, np.ndarray]:
    """Compute the metrics that derive from a confusion matrix.

    `correct` is its diagonal, `actual` its row sums and `predicted` its column sums. Each has the
    shape [resamples, classes].
    """
    total = actual.sum(axis=1)
    is_multiclass = correct.shape[1] > 2
    averaged_classes = (actual + predicted > 0) if is_multiclass else np.array([[False, True]])

    def average_classes(class_scores: np.ndarray, class_mask: np.ndarray) -> np.ndarray:
        score_sum = (np.nan_to_num(class_scores) * class_mask).sum(axis=1)
        return np.asarray(score_sum / class_mask.sum(axis=1))

    predicted_variance = total**2 - (predicted**2).sum(axis=1)
    actual_variance = total**2 - (actual**2).sum(axis=1)
    variance_product = predicted_variance * actual_variance
    covariance = correct.sum(axis=1) * total - (actual * predicted).sum(axis=1)
    return {
        "accuracy": correct.sum(axis=1) / total,
        "balanced_accuracy": average_classes(correct / actual, actual > 0),
        "precision": average_classes(correct / predicted, averaged_classes),
        "recall": average_classes(correct / actual, averaged_classes),
        "f1": average_classes(2 * correct / (actual + predicted), averaged_classes),
        "mcc": np.where(variance_product > 0, covariance / np.sqrt(variance_product), 0.0),
    }


def _compute_ranking_metrics(
    predictions: Predictions, weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Compute ROC AUC and average precision, one-vs-rest and macro-averaged for several classes."""
    target = predictions.target
    outputs = predictions.outputs
    if predictions.task == "binary":
        class_areas = [_compute_curve_areas(outputs[:, 0], target == 1, weights)]
    else:
        class_areas = [
            _compute_curve_areas(outputs[:, class_index], target == class_index, weights)
            for class_index in np.unique(target)
        ]
    areas = np.array(class_areas)
    roc_auc, pr_auc = np.nansum(areas, axis=0) / np.isfinite(areas).sum(axis=0)
    return {"roc_auc": roc_auc, "pr_auc": pr_auc}


def _compute_curve_areas(
    scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ROC AUC and the average precision of `scores` for each row of `weights`.

    Both areas grow only at the score of a positive row, so only those scores are thresholds.
    """
    thresholds = np.unique(scores[is_positive])
    # Bin 2i + 1 holds the rows at threshold i, and bin 2i those between it and the one below.
    bins = np.searchsorted(thresholds, scores, "left")
    bins += np.searchsorted(thresholds, scores, "right")
    bin_weights = _sum_weights_by_bin(weights, 2 * bins + is_positive, 4 * len(thresholds) + 2)
    negatives = bin_weights[:, ::2]
    positives = bin_weights[:, 3::4]  # at each threshold
    cumulative_negatives = negatives.cumsum(axis=1)
    negatives_below = cumulative_negatives[:, :-1:2]
    total_negatives = cumulative_negatives[:, -1:]
    total_positives = positives.sum(axis=1, keepdims=True)

    # The Mann-Whitney U statistic, in which a tie counts half.
    outranked_negatives = negatives_below + negatives[:, 1::2] / 2
    pair_weight = (total_positives * total_negatives)[:, 0]
    roc_auc = (positives * outranked_negatives).sum(axis=1) / pair_weight

    true_positives = positives[:, ::-1].cumsum(axis=1)[:, ::-1]
    precision = np.nan_to_num(true_positives / (true_positives + total_negatives - negatives_below))
    average_precision = (positives * precision).sum(axis=1) / total_positives[:, 0]
    return roc_auc, average_precision


def _sum_weights_by_bin(weights: np.ndarray, bins: np.ndarray, bin_count: int) -> np.ndarray:
    """Return a weighted `np.bincount` of `bins` for each row of `weights`."""
    row_count = len(bins)
    one_hot = csr_array((np.ones(row_count), (np.arange(row_count), bins)), (row_count, bin_count))
    return np.asarray(weights @ one_hot)
