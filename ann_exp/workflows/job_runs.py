"""Record a batch scoring job or an evaluation as an MLflow run, for model monitoring.

The run holds the model version, a hash of the input and the drift report. It never holds any rows.
"""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, replace

from ann_exp.datatypes.tags import DESCRIPTION_TAG, DRIFTED_TAG, MAX_TAG_LENGTH, NAME_TAG, ROLE_TAG
from ann_exp.escaping import escape_markdown
from ann_exp.io.reading import Source, compute_source_hash, get_source_name
from ann_exp.monitoring.drift import DriftReport, detect_drift, rank_drifted_features
from ann_exp.monitoring.drift_counts import DriftCounts
from ann_exp.reporting.job_summaries import format_drift_lines
from ann_exp.results.registry import ModelVersion
from ann_exp.runtime.predictive_model import PredictiveModel
from ann_exp.tracking.job_history import (
    DRIFTED_COUNT_METRIC,
    INPUT_PARAM,
    MODEL_VERSION_PARAM,
    ROW_COUNT_METRIC,
)
from ann_exp.tracking.lineage import log_model_input
from ann_exp.tracking.markdown import format_link
from ann_exp.tracking.registry.alias_history import refresh_version_descriptions
from ann_exp.tracking.registry.versions import read_importances
from ann_exp.tracking.runs import (
    RunUpdate,
    create_run,
    filter_unlogged_params,
    find_launcher_run,
    get_scoring_experiment_name,
    manage_run_status,
    update_run,
)
from ann_exp.tracking.saved_views import save_jobs_view
from ann_exp.tracking.store import Store, get_or_create_experiment
from ann_exp.tracking.store_errors import suppress_permission_error
from ann_exp.tracking.ui_paths import get_version_path

NOT_LOGGED_NOTE = "The job was not logged, because the store is read-only for this account."
EXTERNAL_CODE_NOTE = "This version is an external model. Loading it runs its own code."
MAX_SOURCE_NAME_LENGTH = 100  # within a run's name
_MODEL_NAME_PARAM = "model"


@contextmanager
def open_job_run(
    store: Store, role: str, version: ModelVersion, source: Source
) -> Iterator[str | None]:
    """Yield the ID of the run that records a job of `version` on `source`.

    `role` is `RunRole.PREDICT` or `RunRole.EVALUATE`. Yield None if `store` is read-only.
    """
    source_name = get_source_name(source)
    run_name = f"{role} {source_name[:MAX_SOURCE_NAME_LENGTH]} with version {version.version}"
    run_id = _create_job_run(store, version.name, run_name)
    if not run_id:
        yield None
        return
    with manage_run_status(store, run_id), ThreadPoolExecutor(max_workers=1) as executor:
        hash_future = executor.submit(compute_source_hash, source)  # It overlaps with the job.
        params = {
            _MODEL_NAME_PARAM: version.name,
            MODEL_VERSION_PARAM: version.version,
            INPUT_PARAM: source_name,
        }
        update = RunUpdate(
            params=filter_unlogged_params(store, run_id, params),
            tags={ROLE_TAG: role, NAME_TAG: run_name},
        )
        update_run(store, run_id, update)
        log_model_input(store, run_id, version)
        yield run_id
        update_run(store, run_id, RunUpdate(params={"input_hash": hash_future.result()}))


def _create_job_run(store: Store, model_name: str, run_name: str) -> str | None:
    """Create a run in the scoring experiment of `model_name`, or reuse that of `mlflow run`."""
    if store.is_read_only_copy:
        return None
    run_id = None
    with suppress_permission_error():
        experiment_name = get_scoring_experiment_name(model_name)
        experiment_id = get_or_create_experiment(store, experiment_name, may_rename=True)
        run_id = find_launcher_run(store, experiment_id)
        if not run_id:
            run_id = create_run(store, experiment_id, name=run_name, tags={})
        if save_jobs_view(store, experiment_id):
            refresh_version_descriptions(store, model_name)  # They link to the new view.
    return run_id


def compute_drift_report(
    store: Store, version: ModelVersion, model: PredictiveModel, counts: DriftCounts
) -> DriftReport:
    """Test `counts` for drift from the training data, and rank drifted features by importance."""
    report = detect_drift(model.schema, model.drift_reference, counts)
    importances = read_importances(store, version) if report.moved else {}
    return rank_drifted_features(report, model.schema, model.drift_reference, importances)


def log_job_outcome(
    store: Store,
    run_id: str,
    row_count: int,
    drift: DriftReport,
    update: RunUpdate,
    headline: str = "",
) -> None:
    """Log `row_count`, `drift` and `update`. The run's description starts with `headline`."""
    metrics = {
        ROW_COUNT_METRIC: row_count,
        DRIFTED_COUNT_METRIC: len(drift.columns),
        **update.metrics,
    }
    files = {"drift.json": json.dumps(asdict(drift), indent=1, ensure_ascii=False), **update.files}
    paragraphs = [escape_markdown(line) for line in [headline, *format_drift_lines(drift)] if line]
    paragraphs.insert(1 if headline else 0, _format_version_link(store, run_id))
    tags = {
        DRIFTED_TAG: ", ".join(drift.moved)[:MAX_TAG_LENGTH],
        DESCRIPTION_TAG: "\n\n".join(paragraphs)[:MAX_TAG_LENGTH],
        **update.tags,
    }
    update_run(store, run_id, replace(update, metrics=metrics, tags=tags, files=files))


def _format_version_link(store: Store, run_id: str) -> str:
    """Return a Markdown sentence that links to the version that the job `run_id` scores with."""
    params = store.client.get_run(run_id).data.params
    name = params[_MODEL_NAME_PARAM]
    number = int(params[MODEL_VERSION_PARAM])
    link = format_link(f"version {number} of {name}", get_version_path(name, number))
    return f"The model is {link}."
