"""Publish the outcome of each scoring job and evaluation, and the champion's resulting health."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ann_exp.datatypes.tags import HEALTH_TAG, RunRole
from ann_exp.errors import CorruptArtifactError
from ann_exp.io.reading import Source
from ann_exp.results.registry import ModelVersion
from ann_exp.runtime.predictive_model import PredictiveModel
from ann_exp.tracking.environment import limit_http_retries
from ann_exp.tracking.job_descriptions import describe_job
from ann_exp.tracking.registry.alias_history import refresh_version_descriptions
from ann_exp.tracking.registry.model_health import compute_health
from ann_exp.tracking.registry.versions import get_registered_model, load_model
from ann_exp.tracking.store import Store
from ann_exp.tracking.store_errors import suppress_permission_error
from ann_exp.workflows.job_runs import open_job_run


@contextmanager
def open_monitored_job(
    store: Store, role: RunRole, version: ModelVersion, source: Source
) -> Iterator[str | None]:
    """Yield the run ID of `open_job_run`, and publish the job's outcome once that run has ended."""
    run_id = None
    try:
        with open_job_run(store, role, version, source) as run_id:
            yield run_id
    except Exception:
        if run_id:
            # The store itself may have failed, and that must not mask the job's error.
            with suppress(Exception), limit_http_retries():
                _publish_job(store, run_id, role=role, name=version.name)
        raise
    if run_id:
        _publish_job(store, run_id, role=role, name=version.name)


def load_job_model(
    store: Store, role: RunRole, version: ModelVersion, source: Source
) -> PredictiveModel:
    """Load `version`. If its artifacts are corrupt, record a failed job on `source`."""
    try:
        return load_model(store, version)
    except CorruptArtifactError:
        with open_monitored_job(store, role, version, source):
            raise


def _publish_job(store: Store, run_id: str, *, role: RunRole, name: str) -> None:
    with suppress_permission_error():  # The account may log jobs, but not edit the model `name`.
        describe_job(store, run_id)
        model = get_registered_model(store, name)
        # The descriptions mention evaluations. A scoring job can change only the health.
        if role == RunRole.EVALUATE or compute_health(store, model) != model.tags.get(HEALTH_TAG):
            refresh_version_descriptions(store, name)
