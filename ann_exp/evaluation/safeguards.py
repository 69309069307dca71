"""Find reasons for which a version that passed the gate needs a person's approval.

A challenger also wins when its table leaks the target, or when the export is corrupted in a way
that it has learned and the champion has not. Both end with the next correct table, and the rows
alone cannot tell either from a real change.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ann_exp.evaluation.comparison import CLEAR_WIN_RATE, MAX_TARGET_SCALE_RATIO, PairedComparison
from ann_exp.evaluation.metrics import MetricEstimates, Predictions, compute_metrics
from ann_exp.runtime.labels import expand_class_probabilities
from ann_exp.runtime.parsing.column import Column
from ann_exp.runtime.predictive_model import PredictiveModel

NEAR_PERFECT_SCORES = {"r2": 0.98, "roc_auc": 0.995, "balanced_accuracy": 0.98}
MIN_JUMP_FACTOR = 5  # by which the distance to a perfect score must shrink
MIN_IMPORTANCE_FRACTION = 0.05
MIN_CORRUPTED_FRACTION = 0.9
MAX_FEATURE_SCALE_RATIO = 10
MIN_EXPECTED_LABEL_COUNT = 20
MIN_EXPECTED_LEVEL_COUNT = 5
MIN_CHECKED_ROWS = 10
MAX_UNRELATED_SLOPE = 1 / 3
MIN_Z_SCORE = 3


class ConcernKind(Enum):
    LEAKAGE = auto()
    SUSPECTED_LEAKAGE = auto()
    DROPPED_COLUMN = auto()
    NEAR_PERFECT_SCORE = auto()
    CORRUPTED_FEATURE = auto()
    NARROWED_FEATURE = auto()
    CORRUPTED_TARGET = auto()


@dataclass(frozen=True)
class Concern:
    kind: ConcernKind
    columns: tuple[str, ...] = ()


def is_near_perfect_jump(
    comparison: PairedComparison, champion_test_scores: MetricEstimates
) -> bool:
    """Tell whether the challenger is near perfect, where the champion is not and never was."""
    challenger, champion = comparison.predictions
    if challenger.task == "regression":
        metric = "r2"
    elif challenger.are_labels or champion.are_labels:
        metric = "balanced_accuracy"
    else:
        metric = "roc_auc"
    challenger_score = compute_metrics(challenger, [metric]).get(metric)
    champion_score = compute_metrics(champion, [metric]).get(metric)
    if challenger_score is None or champion_score is None:
        return False
    if metric in champion_test_scores:  # Returning to the champion's old score is no jump.
        champion_score = max(champion_score, champion_test_scores[metric].value)
    return (
        comparison.win_rate >= CLEAR_WIN_RATE
        and champion_score < NEAR_PERFECT_SCORES[metric] <= challenger_score
        and MIN_JUMP_FACTOR * (1 - challenger_score) <= 1 - champion_score
    )


def find_corrupted_features(
    champion: PredictiveModel, features: np.ndarray, importances: Mapping[str, float]
) -> tuple[str, ...]:
    """Return the columns that `champion` relies on, and that are blank, recoded or rescaled.

    `features` are new rows as it reads them, and `importances` its permutation importances.
    """
    if len(features) < MIN_CHECKED_ROWS:
        return ()
    return tuple(
        feature.column.name
        for feature in _list_important_features(champion, features, importances)
        if _is_corrupted(feature)
    )


def find_narrowed_features(
    champion: PredictiveModel, features: np.ndarray, importances: Mapping[str, float]
) -> tuple[str, ...]:
    """Return the columns that `champion` relies on, and that have lost most of their values.

    `features` is a sample of the challenger's whole table, as `champion` reads it. A challenger
    that trained on one store of four wins on that store's rows, and fails on the others.
    """
    return tuple(
        feature.column.name
        for feature in _list_important_features(champion, features, importances)
        if _is_narrowed(feature)
    )


class _FeatureSample(NamedTuple):
    """New values of a column, and the histogram of its training values."""

    column: Column
    values: np.ndarray
    edges: np.ndarray
    training_counts: np.ndarray  # The last count is that of unseen levels or of missing values.


def _list_important_features(
    champion: PredictiveModel, features: np.ndarray, importances: Mapping[str, float]
) -> list[_FeatureSample]:
    """Return the columns with enough of `importances`, apart from those that count time."""
    schema = champion.schema
    reference = champion.drift_reference
    total_importance = sum(max(importance, 0) for importance in importances.values())
    samples = []
    for index, column in enumerate(schema.features):
        importance = importances.get(column.name, 0)
        is_time = column.kind != "category" and column.name in reference.nonstationary_columns
        if not is_time and importance >= MIN_IMPORTANCE_FRACTION * total_importance:
            values = features[:, schema.feature_slices[index].start]
            samples.append(
                _FeatureSample(column, values, reference.edges[index], reference.counts[index])
            )
    return samples


def _is_narrowed(feature: _FeatureSample) -> bool:
    training_fractions = feature.training_counts / feature.training_counts.sum()
    expected_counts = training_fractions * len(feature.values)
    if feature.column.kind == "category":
        counts = np.bincount(feature.values.astype(np.intp), minlength=len(expected_counts))
        is_absent = (counts == 0) & (expected_counts >= MIN_EXPECTED_LEVEL_COUNT)
        return bool(training_fractions[is_absent].sum() > 0.5)
    expected_other_count = expected_counts.sum() - expected_counts.max()
    return bool(np.ptp(feature.values) == 0 and expected_other_count >= MIN_EXPECTED_LEVEL_COUNT)


def _is_corrupted(feature: _FeatureSample) -> bool:
    column, values, edges, training_counts = feature
    was_mostly_usable = training_counts[-1] < training_counts.sum() / 2
    is_unusable = values >= len(column.levels) if column.kind == "category" else np.isnan(values)
    if is_unusable.mean() >= MIN_CORRUPTED_FRACTION:
        return bool(was_mostly_usable)
    if column.kind != "number" or not len(edges):
        return False
    values = values[~is_unusable]
    range_width = edges[-1] - edges[0]
    is_far = (values < edges[0] - range_width) | (values > edges[-1] + range_width)
    if is_far.mean() > 0.5:
        return True
    # Values in a larger unit, or a column of zeros, can stay inside the training range.
    magnitudes = abs(edges)
    order = np.argsort(magnitudes)
    cumulative_counts = training_counts[: len(edges)][order].cumsum()
    lower_quartile = magnitudes[order][
        np.searchsorted(cumulative_counts, cumulative_counts[-1] / 4)
    ]
    is_nonzero = lower_quartile > 1e-9 * magnitudes.max()
    return bool(
        is_nonzero and MAX_FEATURE_SCALE_RATIO * np.quantile(abs(values), 0.9) < lower_quartile
    )


def is_target_corrupted(
    champion: Predictions, challenger: Predictions, champion_test_scores: MetricEstimates
) -> bool:
    """Tell whether the targets of new rows look rescaled, absent, inverted or misaligned.

    `champion` and `challenger` hold predictions for such rows, though not always the same ones.
    """
    if len(champion.rows) < MIN_CHECKED_ROWS:
        return False
    if champion.task == "regression" and _is_target_rescaled(champion, champion_test_scores):
        return True
    if champion.task != "regression" and _is_label_absent(champion):
        return True
    # A change of level keeps the champion's slope, and a challenger can learn a new relation.
    # Targets that were attached to the wrong rows are unrelated to the predictions of both.
    slope, standard_error = _fit_calibration_slope(champion)
    if slope < min(-MAX_UNRELATED_SLOPE, -MIN_Z_SCORE * standard_error):  # as with swapped labels
        return True
    if abs(slope) >= min(MAX_UNRELATED_SLOPE, 1 - MIN_Z_SCORE * standard_error):
        return False
    challenger_slope, challenger_error = _fit_calibration_slope(challenger)
    return challenger_slope < MIN_Z_SCORE * challenger_error


def _fit_calibration_slope(predictions: Predictions) -> tuple[float, float]:
    """Regress the targets on `predictions`, and return the slope and its standard error."""
    outputs = predictions.outputs.astype(float)
    targets = predictions.target[:, None].astype(float)
    if outputs.shape[1] > 1:
        targets = np.eye(outputs.shape[1])[predictions.target]
    outputs = outputs - outputs.mean(axis=0)
    products = np.sum(outputs * (targets - targets.mean(axis=0)), axis=1)
    total_variation = float(np.sum(outputs**2))
    if not total_variation:
        return 0.0, np.inf
    standard_error = products.std() * np.sqrt(len(products)) / total_variation
    return float(products.sum() / total_variation), float(standard_error)


def _is_target_rescaled(champion: Predictions, champion_test_scores: MetricEstimates) -> bool:
    if "mae" not in champion_test_scores:
        return False
    predicted = champion.outputs[:, 0]
    smaller, larger = sorted([np.median(abs(champion.target)), np.median(abs(predicted))])
    typical_error = np.median(abs(champion.target - predicted))
    is_far_off = typical_error > 2 * champion_test_scores["mae"].value
    return bool(is_far_off and larger > MAX_TARGET_SCALE_RATIO * smaller)


def _is_label_absent(champion: Predictions) -> bool:
    """Outcomes that have not arrived yet are often exported as the negative label."""
    expected_counts = expand_class_probabilities(champion.outputs).sum(axis=0)
    counts = np.bincount(champion.target, minlength=len(expected_counts))
    is_absent = MAX_TARGET_SCALE_RATIO * counts < expected_counts
    return bool(np.any(is_absent & (expected_counts >= MIN_EXPECTED_LABEL_COUNT)))
