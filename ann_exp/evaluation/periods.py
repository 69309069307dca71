"""The error, bias and interval coverage of a model in each period of a holdout by time."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ann_exp.evaluation.bootstrap import compute_mean_interval
from ann_exp.evaluation.coverage import IntervalCoverage
from ann_exp.evaluation.metrics import MetricEstimate, Predictions, compute_metrics
from ann_exp.runtime.arrays import Task
from ann_exp.runtime.parsing.column import Column

MAX_PERIOD_COUNT = 8
MIN_PERIOD_ROW_COUNT = 30
# A large holdout makes any bias significant, so a warning also needs one of these sizes.
MIN_BIAS_TO_ERROR_RATIO = 0.5  # of a regression's mean absolute error
MIN_BIAS_TO_DEVIATION_RATIO = 0.05  # of its target's standard deviation
MIN_BIAS_TO_PREVALENCE_RATIO = 0.2  # of the prevalence of a binary task's rarer label
MIN_COVERAGE_SHORTFALL = 0.05


class TimeRange(NamedTuple):
    """The first and the last time of some rows. A date is in days since 1970."""

    start: float
    end: float


@dataclass(frozen=True, kw_only=True)
class PeriodScores:
    """The weighted scores of the holdout rows in `time_range`."""

    time_range: TimeRange
    row_count: int
    error: float  # the mean absolute error, or the fraction of misclassified rows
    mean_actual: float | None  # None for a multiclass task, and a prevalence for a binary one
    bias: float | None  # the mean of prediction minus actual
    coverage: float | None  # None if the model has no prediction intervals


@dataclass(frozen=True, kw_only=True)
class PeriodEvaluation:
    """The scores of each of `periods`, and of the whole holdout."""

    task: Task
    time_column: Column
    periods: list[PeriodScores]
    overall: PeriodScores
    # The whole holdout if it is clearly biased, or else its later half if that is.
    biased_period: PeriodScores | None
    confidence_level: float | None
    is_undercovered: bool


def evaluate_periods(
    predictions: Predictions,
    times: np.ndarray,
    *,
    time_column: Column,
    intervals: IntervalCoverage | None,
) -> PeriodEvaluation:
    """Score `predictions` in consecutive periods of `times`, which has one time for each row."""

    def score_period(row_indices: np.ndarray) -> PeriodScores:
        is_covered = intervals.is_covered[row_indices] if intervals else None
        return _score_period(predictions.take(row_indices), times[row_indices], is_covered)

    # A bias that grows with time is diluted in the whole holdout, and matters most at its end.
    all_indices = np.arange(len(times))
    later_indices = np.flatnonzero(times >= np.median(times))
    biased_period = None
    for row_indices in (all_indices, later_indices):
        scores = score_period(row_indices)
        if _is_biased(predictions.take(row_indices), scores):
            biased_period = scores
            break
    return PeriodEvaluation(
        task=predictions.task,
        time_column=time_column,
        periods=[score_period(row_indices) for row_indices in _split_into_periods(times)],
        overall=score_period(all_indices),
        biased_period=biased_period,
        confidence_level=intervals.confidence_level if intervals else None,
        is_undercovered=intervals is not None and _is_undercovered(predictions, intervals),
    )


def compute_bias(predictions: Predictions) -> MetricEstimate:
    """Return the mean of prediction minus actual, for regression or binary `predictions`."""
    return compute_mean_interval(predictions.rows, predictions.outputs[:, 0] - predictions.target)


def _split_into_periods(times: np.ndarray) -> list[np.ndarray]:
    """Return the row indices of periods with about equally many distinct `times`."""
    distinct_times = np.unique(times)
    period_count = min(MAX_PERIOD_COUNT, len(distinct_times), len(times) // MIN_PERIOD_ROW_COUNT)
    return [
        np.flatnonzero((period[0] <= times) & (times <= period[-1]))
        for period in np.array_split(distinct_times, max(period_count, 1))
    ]


def _score_period(
    predictions: Predictions, times: np.ndarray, is_covered: np.ndarray | None
) -> PeriodScores:
    def compute_mean(values: np.ndarray) -> float:
        return float(np.average(values, weights=predictions.rows.weight))

    if predictions.task == "regression":
        error = compute_metrics(predictions, ["mae"])["mae"]
    else:
        error = 1 - compute_metrics(predictions, ["accuracy"])["accuracy"]
    mean_actual = None
    bias = None
    if predictions.task != "multiclass":
        mean_actual = compute_mean(predictions.target)
        bias = compute_mean(predictions.outputs[:, 0]) - mean_actual
    return PeriodScores(
        time_range=TimeRange(float(times.min()), float(times.max())),
        row_count=len(times),
        error=error,
        mean_actual=mean_actual,
        bias=bias,
        coverage=None if is_covered is None else compute_mean(is_covered),
    )


def _is_biased(predictions: Predictions, scores: PeriodScores) -> bool:
    """Tell whether the bias in `scores` is large, and its 95% interval excludes 0."""
    if scores.bias is None or scores.mean_actual is None:
        return False
    if predictions.task == "regression":
        min_bias = max(
            MIN_BIAS_TO_ERROR_RATIO * scores.error,
            MIN_BIAS_TO_DEVIATION_RATIO * float(predictions.target.std()),
        )
    else:
        min_bias = MIN_BIAS_TO_PREVALENCE_RATIO * min(scores.mean_actual, 1 - scores.mean_actual)
    if abs(scores.bias) <= min_bias:
        return False
    bias = compute_bias(predictions)
    return bias.low > 0 or bias.high < 0


def _is_undercovered(predictions: Predictions, intervals: IntervalCoverage) -> bool:
    """Tell whether the coverage of `intervals` is far and significantly below their level."""
    coverage = np.average(intervals.is_covered, weights=predictions.rows.weight)
    if coverage > intervals.confidence_level - MIN_COVERAGE_SHORTFALL:
        return False
    estimate = compute_mean_interval(predictions.rows, intervals.is_covered.astype(float))
    return estimate.high < intervals.confidence_level
