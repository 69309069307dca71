"""The opening paragraph of the HTML report: holdout performance for a non-technical reader.

Each number has the same digits as in the report's tables.
"""

from collections.abc import Collection
from typing import cast

import numpy as np

from ann_exp.evaluation.metric_definitions import convert_to_loss, list_metric_names
from ann_exp.evaluation.metrics import MetricEstimate, MetricEstimates, Predictions
from ann_exp.evaluation.segments import find_worst_segment
from ann_exp.evaluation.thresholds import DEFAULT_THRESHOLD
from ann_exp.reporting.number_formats import format_number, format_percentage
from ann_exp.results.jobs import TrainResult
from ann_exp.runtime.arrays import Task

BASELINE_DESCRIPTIONS = {
    "constant": "which ignores every column",
    "linear": "a simple statistical model",
    "naive": "which repeats the past of each series",
}
# Two losses count as equal within the larger of these two tolerances.
RELATIVE_LOSS_TOLERANCE = 0.02
INTERVAL_WIDTH_TOLERANCE = 1 / 8


def describe_target(result: TrainResult) -> str:
    """Complete the sentence "This model predicts ..." for `result`."""
    if result.positive is not None:
        return f"whether “{result.target}” is “{result.positive}”"
    noun = "value" if result.task == "regression" else "label"
    return f"the {noun} of “{result.target}”"


def format_performance_summary(result: TrainResult) -> str:
    """Describe the holdout scores of the version in `result`."""
    scores = result.test_intervals
    summary = (
        f"On {result.test_rows:,} rows that it had never seen, it "
        f"{_describe_scores(result, scores)}."
    )
    if result.positive is not None and not _is_summarized_by_recall(result, scores):
        summary += f" It {_describe_recall_and_precision(scores, result.positive)}."
    return summary


def describe_scale(result: TrainResult, predictions: Predictions) -> str:
    """Give the typical target of the holdout `predictions`, against which to read their error."""
    weights = predictions.rows.weight
    if result.task == "multiclass":
        fraction = np.bincount(predictions.target, weights).max() / weights.sum()
        return f"The most common label makes up {format_percentage(fraction)} of those rows."
    mean = float(np.average(predictions.target, weights=weights))
    if result.task == "binary":
        return f"{format_percentage(mean)} of all the test rows are “{result.positive}”."
    opening = f"The average value in those rows is {format_number(mean)}"
    if mean > 0 and predictions.target.min() >= 0:
        return f"{opening}, so the error is {format_percentage(result.test['mae'] / mean)} of it."
    low, high = np.quantile(predictions.target, [0.1, 0.9])
    return f"{opening}, and most lie between {format_number(low)} and {format_number(high)}."


def describe_worst_segment(result: TrainResult, column: str) -> str:
    """Name the segment of `column` in which the model of `result` has the highest loss."""
    loss_name = list_metric_names(cast(Task, result.task))[0]
    worst = find_worst_segment(result.segments[column], loss_name)
    if worst is None:
        return "Too few segments are large enough to name the worst."
    loss = worst.scores[loss_name]
    overall_loss = result.test_intervals[loss_name]
    sentence = (
        f"It does worst where “{column}” is “{worst.value}”: on those {worst.rows:,} rows its "
        f"{loss_name} is {loss.format_value()}, against {overall_loss.format_value()} on all rows."
    )
    if loss.low <= overall_loss.value:
        sentence += " That difference could be chance."
    return sentence


def format_comparison_lines(
    result: TrainResult, baseline_names: Collection[str], is_linear_winner: bool
) -> list[str]:
    """Describe each model in `result.rivals`: one of `baseline_names`, or else the champion.

    `is_linear_winner` is true if the winner is the linear baseline itself.
    """
    lines = []
    for name, scores in result.rivals.items():
        if name not in baseline_names:
            lines.append(
                f"The model in use at the time, {name}, {_describe_scores(result, scores)}."
            )
        elif name == "linear" and is_linear_winner:
            lines.append("No network beat the linear baseline, so this is that simple model.")
        else:
            lines.append(_describe_baseline(result, name, scores))
    return lines


def _describe_baseline(result: TrainResult, name: str, scores: MetricEstimates) -> str:
    subject = f"The {name} baseline"
    if name in BASELINE_DESCRIPTIONS:
        subject += f", {BASELINE_DESCRIPTIONS[name]},"
    loss_name = list_metric_names(cast(Task, result.task))[0]
    comparison = _compare_losses(result.test_intervals[loss_name], scores[loss_name], loss_name)
    criterion = "Judged by its probabilities"
    if result.task == "regression":
        criterion = "Counting large errors more"
    return (
        f"{subject} {_describe_scores(result, scores)}. {criterion}, this model is "
        f"{comparison} on the test rows."
    )


def _describe_scores(result: TrainResult, scores: MetricEstimates) -> str:
    """Return a verb phrase with the most intuitive metric in `scores`."""
    if _is_summarized_by_recall(result, scores):
        return _describe_recall_and_precision(scores, result.positive)
    if "mae" in scores:
        return f"is off by {scores['mae'].format_value()} on average"
    if "cost" in scores:
        return f"makes mistakes that cost {scores['cost'].format_value()} for each row"
    return f"gets {scores['accuracy'].format_percentage()} right"


def _is_summarized_by_recall(result: TrainResult, scores: MetricEstimates) -> bool:
    """Tell whether `result` has a tuned threshold, which trades accuracy for recall on purpose."""
    return "cost" not in scores and result.threshold not in (None, DEFAULT_THRESHOLD)


def _describe_recall_and_precision(scores: MetricEstimates, positive_label: str | None) -> str:
    if "recall" not in scores or "precision" not in scores or not scores["recall"].value:
        return f"finds no row that is “{positive_label}”"
    return (
        f"finds {scores['recall'].format_percentage()} of the rows that are “{positive_label}”, "
        f"and {scores['precision'].format_percentage()} of the rows that it flags really are"
    )


def _compare_losses(model: MetricEstimate, baseline: MetricEstimate, loss_name: str) -> str:
    """Rate the loss of `model` against that of `baseline`, clearly if no intervals overlap."""
    difference = model.value - baseline.value
    # Near a loss of 0, the relative tolerance is finer than the holdout can resolve.
    tolerance = max(
        RELATIVE_LOSS_TOLERANCE * baseline.value,
        INTERVAL_WIDTH_TOLERANCE * (model.high - model.low),
    )
    if abs(difference) <= tolerance:
        return "about as good"
    are_disjoint = model.high < baseline.low or baseline.high < model.low
    direction = "better" if convert_to_loss(loss_name, difference) < 0 else "worse"
    return f"clearly {direction}" if are_disjoint else f"somewhat {direction}"
