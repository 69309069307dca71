"""Detect performance degradation: compare a model's score on new labels with its holdout score.

The comparison is a one-sided test of the difference of two independent estimates, from their
bootstrap confidence intervals. The model is also compared with the constant baseline.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from ann_exp.evaluation.comparison import MIN_COMPARISON_ROWS
from ann_exp.evaluation.metric_definitions import convert_to_loss
from ann_exp.evaluation.metrics import (
    MetricEstimate,
    MetricEstimates,
    Predictions,
    compute_metrics,
)

type HealthVerdict = Literal[
    "as at training", "not judged", "worse", "no better than a constant", "better than a constant"
]

DEGRADED_VERDICTS: tuple[HealthVerdict, ...] = ("worse", "no better than a constant")
INCONCLUSIVE_VERDICT: HealthVerdict = "not judged"

# The ratio of z-scores that turns a two-sided 95% margin of error into a one-sided 99% margin.
ONE_SIDED_99_PERCENT_FACTOR = 2.33 / 1.96
# On many rows a smaller relative increase of the loss is significant, but it seldom matters.
MIN_RELATIVE_DEGRADATION = 0.05
# A larger relative increase is pointed out even if it is not significant.
MIN_NOTABLE_DEGRADATION = 0.1


class HealthAssessment(NamedTuple):
    """A `verdict` on a model's performance, and the `reason` that gives its scores."""

    verdict: HealthVerdict
    reason: str

    @property
    def is_degraded(self) -> bool:
        return self.verdict in DEGRADED_VERDICTS


def describe_verdict(verdict: str) -> str:
    """Return the `HealthVerdict` `verdict` as a phrase that can follow "the version is"."""
    return "worse than at training" if verdict == "worse" else verdict


def assess_health(
    predictions: Predictions,
    scores: MetricEstimates,
    constant_outputs: np.ndarray,
    holdout_scores: MetricEstimates,
    new_row_count: int,
) -> HealthAssessment:
    """Decide whether the model that made `predictions` has degraded.

    Args:
        predictions: The model's outputs for labelled rows.
        scores: The metrics of `predictions`, with their confidence intervals.
        constant_outputs: The outputs of the constant baseline, for one row.
        holdout_scores: The model's scores at training. Empty if they are not comparable.
        new_row_count: How many of the rows the model was not trained on.
    """
    metric = predictions.metric_names[0]
    score = scores[metric]
    holdout_score = holdout_scores.get(metric)
    loss_sign = convert_to_loss(metric, 1)
    row_count = len(predictions.rows)
    baseline = predictions._replace(outputs=np.tile(constant_outputs, (row_count, 1)))
    baseline_score = compute_metrics(baseline, [metric])[metric]

    summary = f"On {row_count:,} rows its {metric} is {score}"
    if holdout_score is not None:
        summary += f", against {holdout_score} at training"
    summary += f". A constant gets {baseline_score:.4g}."

    if loss_sign * score.value >= loss_sign * baseline_score:
        return HealthAssessment("no better than a constant", summary)
    if holdout_score is None:
        reason = f"{summary} There are no scores from training to compare with."
        return HealthAssessment("better than a constant", reason)

    loss_increase = loss_sign * (score.value - holdout_score.value)
    margin = _compute_margin_of_error(score, holdout_score, is_lower_better=loss_sign > 0)
    min_loss_increase = max(
        ONE_SIDED_99_PERCENT_FACTOR * margin, MIN_RELATIVE_DEGRADATION * abs(holdout_score.value)
    )
    if loss_increase > min_loss_increase:
        return HealthAssessment("worse", summary)
    if new_row_count < MIN_COMPARISON_ROWS:
        reason = f"Only {new_row_count} of the rows are new to it. {summary}"
        return HealthAssessment(INCONCLUSIVE_VERDICT, reason)
    if loss_increase > MIN_NOTABLE_DEGRADATION * abs(holdout_score.value):
        summary += " The difference may be chance."
    return HealthAssessment("as at training", summary)


def _compute_margin_of_error(
    score: MetricEstimate, holdout_score: MetricEstimate, *, is_lower_better: bool
) -> float:
    """Return the 95% margin of error of the amount by which `score` is worse than `holdout_score`.

    The intervals are asymmetric, so this combines the side of each that faces the other.
    """
    if is_lower_better:
        return math.hypot(score.value - score.low, holdout_score.value - holdout_score.high)
    return math.hypot(score.value - score.high, holdout_score.value - holdout_score.low)
