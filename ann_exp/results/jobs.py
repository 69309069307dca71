"""The result objects that the Python API returns, and that the CLI prints with `--json`.

The field names of `TrainResult`, `ChallengeResult`, `PredictResult` and `EvaluateResult` are
public: they are also the JSON keys. `_repr_html_` is the rich display protocol of Jupyter.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from ann_exp.evaluation.lift import LiftRow, compute_lift_table
from ann_exp.evaluation.metrics import MetricEstimate, MetricEstimates, Predictions
from ann_exp.evaluation.segments import Segments, score_segments
from ann_exp.evaluation.thresholds import compute_policy_costs
from ann_exp.monitoring.drift import DriftReport
from ann_exp.schema_inference.feature_types import ColumnDecision
from ann_exp.validation.label_join import LabelJoinSummary

type VersionStanding = Literal["new model", "challenger", "unchanged"]

_NOT_IN_JSON = {"is_table": True}


@dataclass(frozen=True, kw_only=True)
class GateOutcome:
    """What the promotion gate decided for a version. The results copy these fields."""

    model: str
    version: int
    promoted: bool
    passed: bool  # It passed the gate, now or when the identical model was first judged.
    # It waits for manual approval: because of `hold` if it passed, and else of a safeguard.
    held: bool
    reason: str
    standing: VersionStanding
    champion: int | None  # the champion's version number after this command
    failed_on: list[str]  # the conditions of `fail_on` that are met


@dataclass(frozen=True, kw_only=True)
class DecisionMetrics:
    """The scores of decisions that are based on the predictions. The results copy these fields.

    All but `segments` are empty unless the task is binary.
    """

    threshold: float | None
    costs: dict[str, float]  # the mean cost per row of "model", "flag_everyone" and "flag_no_one"
    top: list[LiftRow]
    segments: Segments


@dataclass(frozen=True, kw_only=True)
class TrainResult:
    """The result of `train`."""

    # The promotion gate; see `GateOutcome`. With --no-register, it has not judged the model.
    model: str
    version: int | None
    promoted: bool
    passed: bool
    held: bool
    reason: str
    standing: VersionStanding | Literal["unregistered"]
    champion: int | None
    failed_on: list[str]

    # The scores on the holdout.
    metric: str
    test_rows: int
    test: dict[str, float]
    test_intervals: MetricEstimates = field(repr=False)
    rivals: dict[str, MetricEstimates] = field(repr=False)  # any champion, and the baselines

    # See `DecisionMetrics`.
    threshold: float | None
    costs: dict[str, float] = field(repr=False)
    top: list[LiftRow] = field(repr=False)
    segments: Segments = field(repr=False)

    # The dataset.
    task: str
    target: str
    positive: str | None  # the positive label of a binary task
    source: str
    train_rows: int
    columns: list[ColumnDecision] = field(repr=False)
    notes: list[str]
    warnings: list[str]

    # The search and its winner.
    threshold_reason: str
    naive_forecast: str  # what the naive baseline repeats, if the split is by time
    refit: bool  # If true, the holdout scores are those of the model before the refit.
    run_id: str
    run_name: str | None
    description: str = field(repr=False)
    tags: dict[str, str] = field(repr=False)
    report: str  # the URI of report.html
    trials: int
    search_seconds: float
    winner: str
    leaderboard: pd.DataFrame = field(repr=False, compare=False, metadata=_NOT_IN_JSON)
    out_of_fold: pd.DataFrame = field(repr=False, compare=False, metadata=_NOT_IN_JSON)
    html: str = field(default="", repr=False, compare=False, metadata=_NOT_IN_JSON)

    def _repr_html_(self) -> str:
        return self.html


@dataclass(frozen=True, kw_only=True)
class ChallengeResult:
    """The result of `challenge`."""

    # The promotion gate; see `GateOutcome`.
    model: str
    version: int
    promoted: bool
    passed: bool
    held: bool
    reason: str
    standing: VersionStanding
    champion: int | None
    failed_on: list[str]

    # The scores on the labelled table.
    metric: str
    test_rows: int
    test: dict[str, float]
    test_intervals: MetricEstimates = field(repr=False)
    rivals: dict[str, MetricEstimates] = field(repr=False)  # the champion, if there is one

    run_id: str
    notes: list[str]
    html: str = field(default="", repr=False, compare=False, metadata=_NOT_IN_JSON)

    def _repr_html_(self) -> str:
        return self.html


@dataclass(frozen=True)
class PredictResult:
    """The result of `predict`."""

    model: str
    version: int
    rows: int  # the scored rows, without the rejected ones
    output: Path | str | None  # A database is its URL, without credentials.
    run_id: str | None  # None if the store could not be written
    drift: DriftReport
    notes: list[str]
    failed_on: list[str]
    predictions: pd.DataFrame | None = field(default=None, repr=False)  # if there is no `output`
    table: str | None = field(default=None, kw_only=True)  # if `output` is a database
    rejects: Path | None = field(default=None, kw_only=True)
    rejected_rows: int = field(default=0, kw_only=True)
    html: str = field(default="", repr=False, compare=False, kw_only=True, metadata=_NOT_IN_JSON)

    def _repr_html_(self) -> str:
        return self.html


@dataclass(frozen=True, kw_only=True)
class VersionComparison:
    """A paired bootstrap against another version, on the rows that neither was trained on."""

    model: str
    version: int  # the other version
    rows: int
    metric: str
    difference: MetricEstimate  # the evaluated version's score minus the other version's
    win_share: float  # the fraction of resamples in which the evaluated version is better
    reason: str
    intervals: MetricEstimates = field(repr=False)  # the other version's scores


@dataclass(frozen=True, kw_only=True)
class EvaluateResult:
    """The result of `evaluate`."""

    # See `DecisionMetrics`.
    threshold: float | None
    costs: dict[str, float] = field(repr=False)
    top: list[LiftRow] = field(repr=False)
    segments: Segments = field(repr=False)

    model: str
    version: int
    rows: int
    run_id: str | None  # None if the store could not be written
    verdict: str
    reason: str
    degraded: bool
    metrics: dict[str, float]
    intervals: MetricEstimates = field(repr=False)
    trained_rows: int  # how many of the rows were in the model's training data
    bias: MetricEstimate | None  # of a regression: the mean of prediction minus actual
    coverage: dict[str, float]  # the "level", "coverage" and mean "width" of conformal intervals
    against: VersionComparison | None
    labels: LabelJoinSummary | None
    drift: DriftReport
    notes: list[str]
    failed_on: list[str]
    html: str = field(default="", repr=False, compare=False, metadata=_NOT_IN_JSON)

    def _repr_html_(self) -> str:
        return self.html


def compute_decision_metrics(
    predictions: Predictions, segment_values: dict[str, np.ndarray]
) -> DecisionMetrics:
    """Compute the costs and lift of `predictions`, and their scores by `segment_values`."""
    return DecisionMetrics(
        threshold=predictions.threshold if predictions.task == "binary" else None,
        costs=compute_policy_costs(predictions),
        top=compute_lift_table(predictions),
        segments=score_segments(predictions, segment_values),
    )
