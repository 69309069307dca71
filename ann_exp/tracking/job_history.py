"""Load a model's monitoring history: its scoring jobs and evaluations, from their MLflow runs."""

from collections.abc import Sequence
from typing import Any

from ann_exp.datatypes.tags import DRIFTED_TAG, ERROR_TAG, ROLE_TAG, VERDICT_TAG
from ann_exp.evaluation.metric_definitions import list_job_history_metrics
from ann_exp.monitoring.job_record import JobRecord
from ann_exp.tracking.runs import (
    format_timestamp,
    get_scoring_experiment_name,
    parse_logged_scores,
)
from ann_exp.tracking.store import Store, get_fallback_experiment_name
from ann_exp.tracking.store_errors import suppress_permission_error

MAX_JOB_COUNT = 1_000

# The params and metrics of a job's run.
MODEL_VERSION_PARAM = "model_version"
INPUT_PARAM = "input"
ROW_COUNT_METRIC = "rows"
DRIFTED_COUNT_METRIC = "drifted_columns"


def load_job_history(store: Store, name: str) -> list[JobRecord]:
    """Return the latest `MAX_JOB_COUNT` jobs of the registered model `name`, oldest first."""
    return search_jobs(store, list_job_experiments(store, name), max_count=MAX_JOB_COUNT)[::-1]


def list_job_experiments(store: Store, name: str) -> list[str]:
    """Return the IDs of the readable experiments that hold jobs of the registered model `name`."""
    scoring_name = get_scoring_experiment_name(name)
    experiment_ids = []
    for experiment_name in (scoring_name, get_fallback_experiment_name(scoring_name)):
        with suppress_permission_error():
            experiment = store.client.get_experiment_by_name(experiment_name)
            if experiment and experiment.lifecycle_stage == "active":
                experiment_ids.append(experiment.experiment_id)
    return experiment_ids


def search_jobs(
    store: Store, experiment_ids: Sequence[str], *, max_count: int, filters: Sequence[str] = ()
) -> list[JobRecord]:
    """Return the latest `max_count` jobs that match all MLflow search `filters`, newest first."""
    if not experiment_ids:
        return []
    query = " AND ".join([f"params.{MODEL_VERSION_PARAM} != ''", *filters])
    runs = store.client.search_runs(list(experiment_ids), query, max_results=max_count)
    return [build_job_record(run) for run in runs]


def build_job_record(run: Any) -> JobRecord:
    """Summarize the MLflow `run` of a job."""
    tags = run.data.tags
    metrics = run.data.metrics
    # The prefix "new" marks scores on those input rows that the model was not trained on.
    scores = parse_logged_scores(metrics, "test") or parse_logged_scores(metrics, "new")
    metric = next((name for name in list_job_history_metrics() if name in scores), None)
    verdict = tags.get(VERDICT_TAG, "")
    if run.info.status != "FINISHED":
        verdict = run.info.status.lower()
        if tags.get(ERROR_TAG):
            verdict += f": {tags[ERROR_TAG]}"
    return JobRecord(
        at=format_timestamp(run.info.start_time),
        kind=tags.get(ROLE_TAG, ""),
        version=int(run.data.params[MODEL_VERSION_PARAM]),
        input=run.data.params.get(INPUT_PARAM, ""),
        rows=int(metrics[ROW_COUNT_METRIC]) if ROW_COUNT_METRIC in metrics else None,
        drifted=tags[DRIFTED_TAG].split(", ") if tags.get(DRIFTED_TAG) else [],
        verdict=verdict,
        metric=metric,
        score=scores[metric] if metric else None,
        run_id=run.info.run_id,
        status=run.info.status.lower(),
    )
