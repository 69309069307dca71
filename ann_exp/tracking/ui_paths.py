"""URLs of the MLflow UI's pages, relative to its root, for links in Markdown descriptions."""

import json
from collections.abc import Sequence
from urllib.parse import quote, urlencode

JOBS_VIEW = "jobs"


def get_view_path(experiment_id: str, view: str) -> str:
    """Return the URL of the saved `view` of the runs in `experiment_id`."""
    query = f"workflowType=machine_learning&viewStateShareKey={view}"
    return f"#/experiments/{experiment_id}/runs?{query}"


def get_run_path(experiment_id: str, run_id: str) -> str:
    return f"#/experiments/{experiment_id}/runs/{run_id}"


def get_artifact_path(experiment_id: str, run_id: str, artifact: str) -> str:
    return f"{get_run_path(experiment_id, run_id)}/artifacts/{artifact}"


def get_version_path(model_name: str, version: int) -> str:
    return f"#/models/{quote(model_name, safe='')}/versions/{version}"


def get_metric_chart_path(experiment_id: str, run_id: str, metrics: Sequence[str]) -> str:
    """Return the URL of one chart of the `metrics` of `run_id`, by step."""
    query = {
        "runs": json.dumps([run_id]),
        "metric": json.dumps(metrics[0]),
        "experiments": json.dumps([experiment_id]),
        "plot_metric_keys": json.dumps(list(metrics)),
        "plot_layout": "{}",
        "x_axis": "step",
    }
    return f"#/metric?{urlencode(query, quote_via=quote)}"
