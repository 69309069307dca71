"""Per-class precision, recall and F1, computed by scikit-learn with the rows' sample weights."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import classification_report, precision_recall_fscore_support

from ann_exp.evaluation.metrics import Predictions
from ann_exp.runtime.labels import predict_class_indices


class ClassScores(NamedTuple):
    """Arrays with one value for each class."""

    precision: np.ndarray
    recall: np.ndarray
    f1: np.ndarray
    row_counts: np.ndarray  # unweighted


def get_sample_weight(predictions: Predictions) -> np.ndarray | None:
    """Return the `sample_weight` of `predictions`, or None if all rows have the same weight."""
    return predictions.rows.weight if np.ptp(predictions.rows.weight) else None


def format_classification_report(predictions: Predictions, labels: Sequence[str]) -> str:
    """Return scikit-learn's text report for those `labels` that occur in `predictions`."""
    predicted_classes = predict_class_indices(predictions.outputs, predictions.threshold)
    class_indices = np.union1d(predictions.target, predicted_classes)
    report = classification_report(
        predictions.target,
        predicted_classes,
        labels=class_indices,
        target_names=[labels[class_index] for class_index in class_indices],
        zero_division=0,
        sample_weight=get_sample_weight(predictions),
    )
    return str(report)


def compute_class_scores(predictions: Predictions, class_indices: np.ndarray) -> ClassScores:
    """Score `predictions` for each class in `class_indices`."""
    precision, recall, f1, _ = precision_recall_fscore_support(
        predictions.target,
        predict_class_indices(predictions.outputs, predictions.threshold),
        labels=class_indices,
        average=None,
        zero_division=0,
        sample_weight=get_sample_weight(predictions),
    )
    row_counts = np.bincount(predictions.target, minlength=class_indices.max() + 1)[class_indices]
    return ClassScores(precision=precision, recall=recall, f1=f1, row_counts=row_counts)
