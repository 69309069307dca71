"""The `evaluate` command: score a model version on labelled rows to detect degradation and drift.

The scores, the verdict and the plots are logged to an MLflow run.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ann_exp.datatypes.tags import VERDICT_TAG, RunRole
from ann_exp.evaluation.bootstrap import compute_bootstrap_intervals
from ann_exp.evaluation.comparison import MIN_COMPARISON_ROWS
from ann_exp.evaluation.coverage import DEFAULT_CONFIDENCE_LEVEL, compute_interval_coverage
from ann_exp.evaluation.metrics import MetricEstimate, MetricEstimates, Predictions
from ann_exp.evaluation.periods import compute_bias
from ann_exp.evaluation.segments import read_segment_values
from ann_exp.monitoring.degradation import assess_health
from ann_exp.monitoring.drift_counts import count_drift_histograms
from ann_exp.progress import Progress
from ann_exp.reporting.classification_report import format_classification_report
from ann_exp.reporting.job_summaries import (
    format_evaluate_summary,
    format_health_verdict,
    format_notebook_html,
)
from ann_exp.reporting.plots.figures import make_plot_artifacts
from ann_exp.reporting.plots.job_timeline import render_job_timeline
from ann_exp.reporting.plots.performance_plots import render_performance_plots
from ann_exp.results.jobs import EvaluateResult, compute_decision_metrics
from ann_exp.runtime.predictive_model import PredictionOptions, PredictiveModel
from ann_exp.runtime.schema import Target
from ann_exp.tracking.job_history import load_job_history
from ann_exp.tracking.registry.versions import (
    load_row_index,
    read_test_scores,
    resolve_version,
)
from ann_exp.tracking.runs import RunUpdate, make_score_metrics, update_run
from ann_exp.tracking.store import open_store
from ann_exp.workflows.evaluate.evaluation_data import (
    EvaluationData,
    EvaluationInput,
    load_evaluation_data,
)
from ann_exp.workflows.evaluate.version_comparison import compare_with_version
from ann_exp.workflows.job_runs import (
    EXTERNAL_CODE_NOTE,
    NOT_LOGGED_NOTE,
    compute_drift_report,
    log_job_outcome,
)
from ann_exp.workflows.monitored_jobs import load_job_model, open_monitored_job


@dataclass(frozen=True)
class EvaluateRequest:
    """The arguments of `ann_exp.evaluate`."""

    reference: str  # of the model version
    evaluation_input: EvaluationInput
    against: str | None  # the reference of a version to compare it with
    by: Sequence[str]  # the columns whose values are scored as segments
    interval: float | None  # the confidence level at which conformal intervals are checked
    fail_on: Sequence[str]


class EvaluationScores(NamedTuple):
    """The scores on all rows, and on those that the degradation verdict is based on.

    Training rows inflate the scores, so the verdict excludes them if enough other rows remain.
    """

    all_rows: MetricEstimates
    verdict_rows: MetricEstimates
    verdict_predictions: Predictions
    training_row_count: int
    excludes_training_rows: bool


def run_evaluation(request: EvaluateRequest, progress: Progress) -> EvaluateResult:
    """Evaluate the model version of `request`, log the job, and print its summary."""
    source = request.evaluation_input.source
    with open_store() as store:
        version = resolve_version(store, request.reference)
        model = load_job_model(store, RunRole.EVALUATE, version, source)
        model.check_options(PredictionOptions(interval=request.interval))
        data = load_evaluation_data(model, load_row_index(store, version), request.evaluation_input)
        table, features, outputs = data.model_output
        segment_values = read_segment_values(table, request.by)
        comparison = None
        if request.against:
            comparison = compare_with_version(
                store, request.against, target=model.schema.target, data=data
            )

        with open_monitored_job(store, RunRole.EVALUATE, version, source) as run_id:
            scores = _compute_scores(data.predictions, data.is_new)
            holdout_scores = read_test_scores(store, version)
            health = assess_health(
                scores.verdict_predictions,
                scores.verdict_rows,
                model.drift_reference.constant_outputs,
                {} if data.lacks_weights else holdout_scores,
                len(table) - scores.training_row_count,
            )
            histograms = count_drift_histograms(
                model.schema, model.drift_reference.edges, features, outputs
            )
            drift = compute_drift_report(store, version, model, histograms)
            conditions = {"degraded": health.is_degraded, "drift": bool(drift.moved)}
            met_conditions = [name for name, is_met in conditions.items() if is_met]
            job_notes = _list_notes(scores, is_external=version.is_external, is_logged=bool(run_id))
            decision_metrics = compute_decision_metrics(data.predictions, segment_values)
            result = EvaluateResult(
                threshold=decision_metrics.threshold,
                costs=decision_metrics.costs,
                top=decision_metrics.top,
                segments=decision_metrics.segments,
                model=version.name,
                version=version.version,
                rows=len(table),
                run_id=run_id,
                verdict=health.verdict,
                reason=health.reason,
                degraded=health.is_degraded,
                metrics={name: score.value for name, score in scores.all_rows.items()},
                intervals=scores.all_rows,
                trained_rows=scores.training_row_count,
                bias=_compute_bias(scores.verdict_predictions),
                coverage=_compute_coverage(model, data, request.interval),
                against=comparison,
                labels=data.join_summary,
                drift=drift,
                notes=[*data.notes, *job_notes],
                failed_on=[name for name in met_conditions if name in request.fail_on],
            )
            if run_id:
                run_update = RunUpdate(
                    metrics=_name_run_metrics(result, scores),
                    tags={VERDICT_TAG: result.verdict},
                    files=_render_artifacts(result, data.predictions, model.schema.target),
                )
                description = format_health_verdict(result)
                log_job_outcome(store, run_id, len(table), drift, run_update, description)
        if run_id:  # The run has ended, so the timeline includes this job.
            jobs = load_job_history(store, version.name)
            timeline = render_job_timeline(version.name, jobs, {version.version: holdout_scores})
            update_run(store, run_id, RunUpdate(files=make_plot_artifacts({"over_time": timeline})))
    summary = format_evaluate_summary(result)
    progress.print_message(summary)
    return replace(result, html=format_notebook_html(summary))


def _compute_scores(predictions: Predictions, is_new: np.ndarray) -> EvaluationScores:
    """Score `predictions`. `is_new` masks the rows that the model was not trained on."""
    new_row_count = int(is_new.sum())
    training_row_count = len(is_new) - new_row_count
    excludes_training_rows = training_row_count > 0 and new_row_count >= MIN_COMPARISON_ROWS
    all_row_scores = compute_bootstrap_intervals(predictions)
    verdict_predictions = predictions
    verdict_scores = all_row_scores
    if excludes_training_rows:
        verdict_predictions = predictions.take(is_new)
        verdict_scores = compute_bootstrap_intervals(verdict_predictions)
    return EvaluationScores(
        all_rows=all_row_scores,
        verdict_rows=verdict_scores,
        verdict_predictions=verdict_predictions,
        training_row_count=training_row_count,
        excludes_training_rows=excludes_training_rows,
    )


def _list_notes(scores: EvaluationScores, *, is_external: bool, is_logged: bool) -> list[str]:
    notes = []
    if is_external:
        notes.append(EXTERNAL_CODE_NOTE)
    if not is_logged:
        notes.append(NOT_LOGGED_NOTE)
    if scores.training_row_count:
        warning = (
            f"Warning: the model was trained on {scores.training_row_count:,} of these rows, so "
            "the scores are optimistic."
        )
        if scores.excludes_training_rows:
            warning += " The verdict is based on the other rows."
        notes.append(warning)
    return notes


def _compute_bias(predictions: Predictions) -> MetricEstimate | None:
    """Return the mean signed error of regression `predictions`, and None for a classifier."""
    if predictions.task != "regression":
        return None
    return compute_bias(predictions)


def _compute_coverage(
    model: PredictiveModel, data: EvaluationData, confidence_level: float | None
) -> dict[str, float]:
    """Measure the coverage and mean width of the conformal intervals of `model` on `data`.

    The result is empty if `model` has no intervals at `confidence_level`.
    """
    rows = data.predictions.rows
    intervals = compute_interval_coverage(
        model, data.model_output, rows.target, confidence_level or DEFAULT_CONFIDENCE_LEVEL
    )
    if intervals is None:
        return {}
    return {
        "level": intervals.confidence_level,
        "coverage": float(np.average(intervals.is_covered, weights=rows.weight)),
        "width": float(np.average(intervals.widths, weights=rows.weight)),
    }


def _name_run_metrics(result: EvaluateResult, scores: EvaluationScores) -> dict[str, float]:
    """Return the run's MLflow metrics. Scores that include training rows are not named `test`."""
    metrics = make_score_metrics("seen" if result.trained_rows else "test", scores.all_rows)
    if scores.excludes_training_rows:
        metrics |= make_score_metrics("new", scores.verdict_rows)
    metrics["trained_rows"] = result.trained_rows
    metrics |= {f"interval_{name}": value for name, value in result.coverage.items()}
    if result.bias:
        metrics["bias"] = result.bias.value
    return metrics


def _render_artifacts(
    result: EvaluateResult, predictions: Predictions, target: Target
) -> dict[str, bytes | str]:
    """Return the summary, the plots and any classification report, keyed by artifact path."""
    files = make_plot_artifacts(render_performance_plots(predictions, target))
    files["summary.txt"] = format_evaluate_summary(replace(result, notes=[]))
    if target.labels:
        files["classification_report.txt"] = format_classification_report(
            predictions, target.labels
        )
    return files
