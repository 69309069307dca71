"""Format the results of `predict` and `evaluate`, with their drift reports, for the terminal."""

import html

import pandas as pd

from ann_exp.errors import pluralize, quote_names
from ann_exp.evaluation.metrics import MetricEstimate
from ann_exp.monitoring.degradation import describe_verdict
from ann_exp.monitoring.drift import OUTPUT_KEY, DriftReport
from ann_exp.reporting.summary_lines import (
    format_cost_lines,
    format_fail_on_lines,
    format_segment_lines,
)
from ann_exp.reporting.text_tables import format_text_table, make_score_table
from ann_exp.results.jobs import EvaluateResult, PredictResult, VersionComparison

MAX_LISTED_DRIFT_COUNT = 30


def format_drift_lines(drift: DriftReport) -> list[str]:
    """Describe the drifted columns of `drift`, most important first, and its anomalous values."""
    return [*_format_distribution_drift(drift), *_format_anomaly_counts(drift)]


def _format_distribution_drift(drift: DriftReport) -> list[str]:
    if not drift.moved:
        if drift.expected_changes:
            columns = quote_names(drift.expected_changes)
            return [f"No column has drifted, apart from the change over time in {columns}."]
        return ["No column has drifted from the training data."]
    lines = []
    for column, change in list(drift.moved.items())[:MAX_LISTED_DRIFT_COUNT]:
        if column == OUTPUT_KEY:
            line = f"Drift in the predictions: {change}."
        else:
            line = f"Drift in {drift.renamed.get(column, column)!r}: {change}."
        if column in drift.reliance:
            line += f" It has about {drift.reliance[column]:.0%} of the model's importance."
        lines.append(line)
    unlisted_count = len(drift.moved) - MAX_LISTED_DRIFT_COUNT
    if unlisted_count > 0:
        lines.append(f"{unlisted_count:,} more have drifted. See drift.json, or --json.")
    return lines


def _format_anomaly_counts(drift: DriftReport) -> list[str]:
    row_counts_by_anomaly = {
        "Categories unseen in training": drift.unseen_categories,
        "Missing values in columns that had none": drift.new_missing,
        "Values far outside the training range": drift.far_values,
    }
    lines = []
    for anomaly, row_counts in row_counts_by_anomaly.items():
        items = [f"{column!r} in {pluralize(count, 'row')}" for column, count in row_counts.items()]
        if items:
            lines.append(f"{anomaly}: {', '.join(items)}.")
    return lines


def format_predict_summary(result: PredictResult) -> str:
    """Format the terminal output of `predict`."""
    destination = f" into {result.output}" if result.output else ""
    if result.table:
        destination = f" into table {result.table!r} of {result.output}"
    lines = [
        f"Scored {pluralize(result.rows, 'row')} with {result.model} version {result.version}"
        f"{destination}.",
        *_format_reject_lines(result),
        *result.notes,
        *format_drift_lines(result.drift),
        *format_fail_on_lines(result.failed_on),
    ]
    return "\n".join(lines)


def _format_reject_lines(result: PredictResult) -> list[str]:
    if not result.rejects:
        return []
    if not result.rejected_rows:
        return [f"No row was rejected, so {result.rejects} has only a header."]
    return [f"Rejected {pluralize(result.rejected_rows, 'unreadable row')} into {result.rejects}."]


def format_health_verdict(result: EvaluateResult) -> str:
    """State whether the version that `result` evaluated has degraded, and why."""
    verdict = describe_verdict(result.verdict)
    return f"{result.model} version {result.version} is {verdict}. {result.reason}"


def format_evaluate_summary(result: EvaluateResult) -> str:
    """Format the terminal output of `evaluate`."""
    lines = [format_health_verdict(result)]
    if result.bias:
        lines.append(_describe_bias(result.bias))
    if result.coverage:
        lines.append(_describe_coverage(result.coverage))
    scores_by_heading = {f"version {result.version}": result.intervals}
    if result.against:
        lines.append(result.against.reason)
        heading = _format_comparison_heading(result.against, result.model, result.rows)
        scores_by_heading[heading] = result.against.intervals
    lines += [
        f"{result.model} on {result.rows:,} rows, with 95% intervals:",
        format_text_table(make_score_table(scores_by_heading)),
        *format_cost_lines(result.costs),
        *format_segment_lines(result.segments),
        *result.notes,
        *format_drift_lines(result.drift),
        *format_fail_on_lines(result.failed_on),
    ]
    return "\n".join(lines)


def _describe_bias(bias: MetricEstimate) -> str:
    if bias.low > 0:
        direction = "too high"
    elif bias.high < 0:
        direction = "too low"
    else:
        direction = "neither clearly high nor low"
    return f"Its bias, the mean of prediction minus actual, is {bias}: {direction}."


def _describe_coverage(coverage: dict[str, float]) -> str:
    return (
        f"Its {100 * coverage['level']:g}% intervals cover {coverage['coverage']:.1%} of the "
        f"rows, and are {coverage['width']:.4g} wide on average."
    )


def _format_comparison_heading(
    comparison: VersionComparison, model_name: str, row_count: int
) -> str:
    """Name the other version, with its model and row count where those differ."""
    heading = f"version {comparison.version}"
    if comparison.model != model_name:
        heading = f"{comparison.model} {heading}"
    if comparison.rows < row_count:
        heading += f" ({comparison.rows:,} of the rows)"
    # The space keeps the two headings distinct if a version is compared with itself.
    return heading + " "


def format_notebook_html(summary: str, rows: pd.DataFrame | None = None) -> str:
    """Render `summary` and the first `rows` as HTML for a Jupyter notebook.

    The CSS classes stop MathJax from reading dollar signs in the user's data as formulas.
    """
    table = "" if rows is None else rows.head().to_html()
    text = f'<pre style="white-space: pre-wrap">{html.escape(summary)}</pre>'
    return f'<div class="tex2jax_ignore mathjax_ignore">{text}{table}</div>'
