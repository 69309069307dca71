"""Render the report of a training run as one self-contained HTML file, from a Jinja template."""

import html
import shlex
from collections.abc import Collection
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
from jinja2 import Environment, StrictUndefined

from ann_exp.datatypes.hyperparameters import HYPERPARAMETERS
from ann_exp.errors import quote_names
from ann_exp.evaluation.metric_definitions import METRICS
from ann_exp.evaluation.metrics import Predictions
from ann_exp.reporting import model_documentation, performance_summary
from ann_exp.reporting.classification_report import compute_class_scores
from ann_exp.reporting.dataset_summary import describe_column_decision
from ann_exp.reporting.number_formats import format_number
from ann_exp.reporting.period_summary import (
    format_time_range,
    list_period_warnings,
    make_period_table,
)
from ann_exp.reporting.recommendation import list_changes, make_recommendation
from ann_exp.reporting.report_figures import embed_plots
from ann_exp.reporting.report_records import ReportInput
from ann_exp.reporting.summary_lines import format_cost_lines, format_threshold_lines
from ann_exp.reporting.text_tables import make_segment_table
from ann_exp.reporting.training_summaries import format_predict_command, make_version_score_table
from ann_exp.results.jobs import TrainResult
from ann_exp.runtime.labels import predict_class_indices

MAX_LEADERBOARD_ROW_COUNT = 12
LEADERBOARD_HYPERPARAMETERS = ("widths", "dropout", "optimizer", "epochs")
UNFINISHED_STATES = ("pruned", "stopped", "failed")


def render_html_report(result: TrainResult, report_input: ReportInput) -> str:
    """Return the HTML page for `result`, with the plots of `report_input` inlined."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.globals.update(
        describe_column_decision=describe_column_decision,
        describe_worst_segment=performance_summary.describe_worst_segment,
        format_number=format_number,
        format_predict_command=format_predict_command,
        format_time_range=format_time_range,
        join_command=shlex.join,
        make_period_table=make_period_table,
        make_segment_table=make_segment_table,
    )
    template = environment.from_string(Path(__file__).with_name("report.html").read_text("utf-8"))
    return template.render(
        result=result,
        report=report_input,
        plots=embed_plots(report_input),
        **_make_overview_variables(result, report_input),
        **_make_score_variables(result, report_input),
        **_make_documentation_variables(result, report_input),
    )


def _make_overview_variables(result: TrainResult, report_input: ReportInput) -> dict[str, object]:
    """Return the template variables of the first screen, which is for a non-technical reader."""
    cautions = list_period_warnings(report_input.periods)
    if report_input.suspicious_columns:
        cautions.append(
            f"It relies on {quote_names(report_input.suspicious_columns)}, which may give the "
            "answer away. If that is not known at prediction time, the scores are too good."
        )
    member_names = [member.run_name for member in report_input.members]
    return {
        "trained_at": model_documentation.format_utc_minute(report_input.trained_at),
        "reported_at": model_documentation.format_utc_minute(
            report_input.registered_at or report_input.trained_at
        ),
        "target_description": performance_summary.describe_target(result),
        "recommendation": make_recommendation(result, report_input.gate, cautions),
        "cautions": cautions,
        "performance_summary": performance_summary.format_performance_summary(result),
        "scale": performance_summary.describe_scale(result, report_input.holdout_predictions),
        "comparison_lines": performance_summary.format_comparison_lines(
            result, report_input.baseline_names, member_names == ["linear baseline"]
        ),
        "changes": list_changes(result, report_input.gate, report_input.profile),
    }


def _make_score_variables(result: TrainResult, report_input: ReportInput) -> dict[str, object]:
    class_table = []
    class_confusions = {}
    if report_input.target.task == "multiclass":
        predictions = report_input.holdout_predictions
        class_table = _make_class_table(predictions, report_input.target.labels)
        class_confusions = _describe_class_confusions(predictions, report_input.target.labels)
    return {
        "score_table": make_version_score_table(result),
        "metric_descriptions": {name: metric.description for name, metric in METRICS.items()},
        "threshold_lines": format_threshold_lines(result.threshold, result.threshold_reason),
        "cost_lines": format_cost_lines(result.costs),
        "class_table": class_table,
        "class_confusions": class_confusions,
    }


def _make_documentation_variables(
    result: TrainResult, report_input: ReportInput
) -> dict[str, object]:
    member_names = [member.run_name for member in report_input.members]
    return {
        "limits": model_documentation.list_limits(result, report_input),
        "member_table": model_documentation.make_member_table(report_input.members),
        "leaderboard_table": make_leaderboard_table(
            result.leaderboard, result.metric, member_names
        ),
        "pruned_count": int((result.leaderboard["state"] == "pruned").sum()),
        "hyperparameters": [
            hyperparameter
            for hyperparameter in HYPERPARAMETERS
            if hyperparameter.param_name in result.leaderboard
        ],
        "provenance_facts": model_documentation.list_provenance_facts(result, report_input),
        "split_facts": model_documentation.list_split_facts(result, report_input),
    }


def wrap_in_iframe(page: str) -> str:
    """Embed `page` in a sandboxed iframe, so that its styles do not leak into a notebook."""
    style = "width: 100%; height: 640px; border: 1px solid #d8dce3"
    return f'<div><iframe sandbox style="{style}" srcdoc="{html.escape(page)}"></iframe></div>'


def make_leaderboard_table(
    leaderboard: pd.DataFrame, metric: str, member_names: Collection[str]
) -> list[list[str]]:
    """Return a header row, the first runs of `leaderboard` and those in `member_names`.

    The runs are sorted by `metric`, and unfinished trials come last.
    """
    score_column = f"cv_{metric}"
    header = ["run", "state", score_column, *LEADERBOARD_HYPERPARAMETERS]
    is_first = np.arange(len(leaderboard)) < MAX_LEADERBOARD_ROW_COUNT
    runs = leaderboard[is_first | leaderboard["run"].isin(member_names)].reindex(columns=header)
    is_ascending = not METRICS[metric].greater_is_better
    runs = runs.sort_values(score_column, ascending=is_ascending, kind="stable")
    runs = runs.sort_values(
        "state", key=lambda states: states.isin(UNFINISHED_STATES), kind="stable"
    )
    # Four significant digits tell close trials apart. The whole column gets the same decimals.
    median_score = np.nan_to_num(runs[score_column].abs().median()) or 1
    decimal_count = max(0, 3 - Decimal(median_score).adjusted())
    runs[score_column] = runs[score_column].map(
        lambda score: f"{score:,.{decimal_count}f}", na_action="ignore"
    )
    return [header, *([_format_cell(value) for value in run] for run in runs.to_numpy())]


def _format_cell(value: object) -> str:
    return "" if pd.isna(value) else model_documentation.format_param(value)


def _make_class_table(predictions: Predictions, labels: tuple[str, ...]) -> list[list[str]]:
    """Tabulate the scores of each class under its full label, which a plot has no room for."""
    class_indices = np.unique(predictions.target)
    scores = compute_class_scores(predictions, class_indices)
    table = [["label", "rows", "precision", "recall"]]
    for class_index, row_count, precision, recall in zip(
        class_indices, scores.row_counts, scores.precision, scores.recall, strict=True
    ):
        table.append([labels[class_index], f"{row_count:,}", f"{precision:.2f}", f"{recall:.2f}"])
    return table


def _describe_class_confusions(predictions: Predictions, labels: tuple[str, ...]) -> dict[str, str]:
    """Name the most frequent wrong prediction for each of `labels` that has one."""
    predicted_classes = predict_class_indices(predictions.outputs, predictions.threshold)
    is_wrong = predicted_classes != predictions.target
    confusions = {}
    for class_index in np.unique(predictions.target[is_wrong]):
        wrong_classes = predicted_classes[is_wrong & (predictions.target == class_index)]
        confused_label = labels[np.bincount(wrong_classes).argmax()]
        confusions[labels[class_index]] = f"Most often mistaken for “{confused_label}”."
    return confusions
