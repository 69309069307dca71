"""Saved views of the MLflow UI's run table: a search's leaderboard, and a model's scoring jobs.

A saved view selects, orders and filters the table's columns and rows. It is stored as an
experiment tag in the UI's undocumented JSON format.
"""

import json
import time
from collections.abc import Iterable
from typing import Any

from ann_exp.datatypes.hyperparameters import HYPERPARAMETERS
from ann_exp.datatypes.tags import DRIFTED_TAG, ERROR_TAG, ROLE_TAG, VERDICT_TAG, RunRole
from ann_exp.evaluation.metric_definitions import METRICS, list_leaderboard_metrics
from ann_exp.evaluation.metrics import MetricEstimates
from ann_exp.runtime.arrays import Task
from ann_exp.tracking.job_history import (
    INPUT_PARAM,
    ROW_COUNT_METRIC,
)
from ann_exp.tracking.run_names import round_score
from ann_exp.tracking.runs import make_score_metrics
from ann_exp.tracking.searches.search_runs import SEARCH_LABEL_TAG
from ann_exp.tracking.store import Store, fetch_all_pages
from ann_exp.tracking.ui_paths import JOBS_VIEW, get_view_path

LEARNING_CURVE_METRICS = ("loss", "val_loss")

_VIEW_TAG_PREFIX = "mlflow.sharedViewState."
_LEADERBOARD_VIEW = "leaderboard"
# Column widths in pixels.
_BASELINE_COLUMN_WIDTH = 185  # enough for the long metric names
_NUMBER_COLUMN_WIDTH = 140
_TEXT_COLUMN_WIDTH = 300
_LEADERBOARD_NAME_WIDTH = 260
_JOB_NAME_WIDTH = 400
_NAME_COLUMN = "attributes.`Run Name`"
_DATE_COLUMN = "runDateAndNestInfo"


def list_leaderboard_paths(store: Store) -> dict[str, str]:
    """Return the relative URL of each experiment's leaderboard by name, newest search first."""
    tag = _VIEW_TAG_PREFIX + _LEADERBOARD_VIEW
    experiments = [
        experiment
        for experiment in fetch_all_pages(store.client.search_experiments)
        if tag in experiment.tags
    ]
    experiments.sort(key=lambda experiment: -json.loads(experiment.tags[tag])["createdAt"])
    return {
        experiment.name: get_view_path(experiment.experiment_id, _LEADERBOARD_VIEW)
        for experiment in experiments
    }


def make_baseline_metrics(task: Task, baselines: dict[str, MetricEstimates]) -> dict[str, float]:
    """Return one test score of each of `baselines`, as metrics to log on the winning run.

    A saved view cannot pin the baselines' rows next to the winner's row.
    """
    metric, _ = list_leaderboard_metrics(task)
    return {
        f"test_{metric}_of_{name}": round_score(scores[metric].value)
        for name, scores in baselines.items()
    }


def make_leaderboard_metrics(scores: MetricEstimates) -> dict[str, float]:
    """Return `scores` as rounded metrics for the leaderboard. The parent run has exact ones."""
    return {name: round_score(value) for name, value in make_score_metrics("test", scores).items()}


def save_leaderboard_view(
    store: Store,
    experiment_id: str,
    search_label: str,
    task: Task,
    metric: str,
    baseline_metrics: Iterable[str] = (),
) -> None:
    """Save the view that ranks the runs of `search_label` by their cross-validated `metric`.

    `baseline_metrics` are the names from `make_baseline_metrics`. Until the search ends there are
    none, and no run has test scores, so those columns are left out.
    """
    baseline_metrics = list(baseline_metrics)
    primary_metric, secondary_metric = list_leaderboard_metrics(task)
    metrics = [f"cv_{metric}", f"cv_{primary_metric}"]
    if baseline_metrics:
        metrics += [f"test_{primary_metric}", *baseline_metrics]
    metrics.append(f"cv_{secondary_metric}")
    params = [
        hyperparameter.param_name
        for hyperparameter in HYPERPARAMETERS
        if hyperparameter.is_in_saved_view
    ]
    columns = _name_columns("metrics", dict.fromkeys(metrics)) + _name_columns("params", params)
    widths = dict.fromkeys(_name_columns("metrics", baseline_metrics), _BASELINE_COLUMN_WIDTH)
    widths[_NAME_COLUMN] = _LEADERBOARD_NAME_WIDTH
    line_chart = {
        "uuid": "learning_curves",
        "type": "LINE",
        "metricKey": LEARNING_CURVE_METRICS[0],
        "selectedMetricKeys": LEARNING_CURVE_METRICS,
        "xAxisKey": "step",
        "xAxisScaleType": "linear",
        "scaleType": "linear",
        "yAxisKey": "metric",
        "lineSmoothness": 0,
        "metricSectionId": "search",
        "isGenerated": False,
        "deleted": False,
    }
    state = {
        "orderByKey": f"metrics.`cv_{metric}`",
        "orderByAsc": not METRICS[metric].greater_is_better,
        **_build_column_state(columns, widths),
        # Sorted runs are not grouped by parent, and scores on other datasets are not comparable.
        # The parent run has the winner's scores, and would be ranked beside it.
        "searchFilter": f"tags.{SEARCH_LABEL_TAG} = '{search_label}' "
        f"AND tags.{ROLE_TAG} != '{RunRole.SEARCH}'",
        "runsHiddenMode": "FIRST_10_RUNS",
        "compareRunSections": [{"uuid": "search", "name": "Search", "display": True, "columns": 1}],
        "compareRunCharts": [line_chart],
    }
    _save_view(store, experiment_id, view=_LEADERBOARD_VIEW, state=state)


def save_jobs_view(store: Store, experiment_id: str) -> bool:
    """Save the view of scoring jobs unless it is up to date, and return whether it was saved."""
    widths = {
        **dict.fromkeys(_name_columns("params", [INPUT_PARAM]), _TEXT_COLUMN_WIDTH),
        **dict.fromkeys(_name_columns("tags", [VERDICT_TAG]), _BASELINE_COLUMN_WIDTH),
        **dict.fromkeys(_name_columns("tags", [DRIFTED_TAG, ERROR_TAG]), _TEXT_COLUMN_WIDTH),
        **dict.fromkeys(_name_columns("metrics", [ROW_COUNT_METRIC]), _NUMBER_COLUMN_WIDTH),
    }
    state = {
        "orderByKey": "attributes.start_time",
        "orderByAsc": False,
        **_build_column_state(list(widths), widths | {_NAME_COLUMN: _JOB_NAME_WIDTH}),
    }
    saved_view = store.client.get_experiment(experiment_id).tags.get(_VIEW_TAG_PREFIX + JOBS_VIEW)
    if saved_view and json.loads(saved_view).get("state") == json.dumps(state):
        return False
    _save_view(store, experiment_id, view=JOBS_VIEW, state=state)
    return True


def _name_columns(kind: str, names: Iterable[str]) -> list[str]:
    """Return the UI's column keys for `names`. `kind` is "metrics", "params" or "tags"."""
    return [f"{kind}.`{name}`" for name in names]


def _build_column_state(columns: list[str], widths: dict[str, int]) -> dict[str, Any]:
    # The UI ignores the widths unless the view also has a column order.
    column_order = [_NAME_COLUMN, _DATE_COLUMN, *columns]
    return {"selectedColumns": columns, "columnOrder": column_order, "columnWidths": widths}


def _save_view(store: Store, experiment_id: str, *, view: str, state: dict[str, Any]) -> None:
    saved_view = {
        "name": view.capitalize(),
        "createdAt": int(time.time() * 1000),
        "state": json.dumps(state),
    }
    store.client.set_experiment_tag(experiment_id, _VIEW_TAG_PREFIX + view, json.dumps(saved_view))
