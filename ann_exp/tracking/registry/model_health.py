"""Derive a champion's health from its jobs, and store it in the tags of the registered model.

The jobs' runs are the source of truth. The tags are a cache for the UI's list of models.
"""

from collections.abc import Sequence
from typing import Any

from ann_exp.datatypes.tags import (
    AWAITING_APPROVAL_TAG,
    CHAMPION,
    HEALTH_TAG,
    ROLE_TAG,
    VERDICT_TAG,
    ModelHealth,
    RunRole,
)
from ann_exp.monitoring.degradation import INCONCLUSIVE_VERDICT
from ann_exp.monitoring.job_record import JobRecord
from ann_exp.tracking.job_history import MODEL_VERSION_PARAM, list_job_experiments, search_jobs
from ann_exp.tracking.store import Store
from ann_exp.tracking.store_errors import (
    NOT_FOUND_CODE,
    suppress_mlflow_errors,
    suppress_permission_error,
)

MAX_EVALUATED_VERSION_COUNT = 10

# A killed job says nothing about the model, since it may have been interrupted on purpose.
_ENDED_FILTER = "attributes.status != 'RUNNING' AND attributes.status != 'KILLED'"
_PREDICT_FILTER = f"tags.{ROLE_TAG} = '{RunRole.PREDICT}'"
_CONCLUSIVE_EVALUATION_FILTER = (
    f"attributes.status = 'FINISHED' AND tags.{VERDICT_TAG} != '{INCONCLUSIVE_VERDICT}'"
)


def compute_health(store: Store, model: Any) -> ModelHealth:
    """Return the health of the champion of `model`, which is MLflow's entity."""
    if CHAMPION not in model.aliases:
        return ModelHealth.UNMONITORED
    experiment_ids = list_job_experiments(store, model.name)
    champion_filter = f"params.{MODEL_VERSION_PARAM} = '{model.aliases[CHAMPION]}'"

    def find_job(*filters: str) -> JobRecord | None:
        return _find_latest_job(store, model, experiment_ids, filters=[champion_filter, *filters])

    latest_job = find_job(_ENDED_FILTER)
    if not latest_job:
        return ModelHealth.UNMONITORED
    latest_prediction: JobRecord | None = latest_job
    if latest_job.kind != RunRole.PREDICT:
        latest_prediction = find_job(_ENDED_FILTER, _PREDICT_FILTER)
    if latest_job.is_failed or (latest_prediction and latest_prediction.is_failed):
        return ModelHealth.FAILING
    evaluation = find_job(_CONCLUSIVE_EVALUATION_FILTER)
    if evaluation and evaluation.is_degraded:
        return ModelHealth.DEGRADED
    return ModelHealth.DRIFTED if latest_job.drifted else ModelHealth.HEALTHY


def load_latest_evaluations(store: Store, model: Any) -> dict[int, JobRecord]:
    """Return the latest conclusive evaluation of each recently evaluated version of `model`."""
    experiment_ids = list_job_experiments(store, model.name)
    evaluations: dict[int, JobRecord] = {}
    filters = [_CONCLUSIVE_EVALUATION_FILTER]
    while len(evaluations) < MAX_EVALUATED_VERSION_COUNT:
        job = _find_latest_job(store, model, experiment_ids, filters=filters)
        if not job:
            break
        evaluations[job.version] = job
        filters.append(f"params.{MODEL_VERSION_PARAM} != '{job.version}'")
    return evaluations


def _find_latest_job(
    store: Store, model: Any, experiment_ids: Sequence[str], *, filters: Sequence[str]
) -> JobRecord | None:
    # Earlier jobs belong to a deleted model of this name, whose version numbers were the same.
    time_filter = f"attributes.start_time >= {model.creation_timestamp}"
    jobs = search_jobs(store, experiment_ids, max_count=1, filters=[time_filter, *filters])
    return jobs[0] if jobs else None


def list_outdated_tags(
    model: Any, health: ModelHealth, pending_versions: Sequence[int]
) -> dict[str, str]:
    """Return the new value of each tag of `model` that must change. An empty one means absent."""
    tags = {
        HEALTH_TAG: health.value,
        AWAITING_APPROVAL_TAG: ", ".join(map(str, pending_versions)),
    }
    return {key: value for key, value in tags.items() if model.tags.get(key, "") != value}


def write_model_tags(store: Store, name: str, tags: dict[str, str]) -> None:
    """Set the `tags` of the model `name`, and delete those whose value is empty."""
    for key, value in tags.items():
        if value or not _delete_model_tag(store, name, key):
            store.client.set_registered_model_tag(name, key, value)


def _delete_model_tag(store: Store, name: str, key: str) -> bool:
    """Delete the tag `key`, and return False if this account may not."""
    with suppress_permission_error():
        with suppress_mlflow_errors(NOT_FOUND_CODE):
            store.client.delete_registered_model_tag(name, key)
        return True
    return False
