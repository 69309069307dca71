"""Create MLflow runs, log to them in batches, and keep their status correct after a failure."""

import getpass
import math
import os
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mlflow.entities import Metric, Param, RunTag

from ann_exp.datatypes.tags import DESCRIPTION_TAG, ERROR_TAG
from ann_exp.errors import AnnExpError
from ann_exp.escaping import escape_control_characters, escape_markdown
from ann_exp.evaluation.metrics import MetricEstimate, MetricEstimates
from ann_exp.launcher_context import LAUNCHER_RUN_ID
from ann_exp.runtime.parsing.table import InvalidCellsError
from ann_exp.tracking.environment import limit_http_retries
from ann_exp.tracking.store import OWNER_TAG, Store
from ann_exp.tracking.store_errors import (
    INVALID_PARAMETER_CODE,
    NOT_FOUND_CODE,
    REPLICA_LAG_MESSAGE,
    redact_store_credentials,
    suppress_mlflow_errors,
)

MAX_ERROR_LENGTH = 1_000


@dataclass(frozen=True)
class RunUpdate:
    """The params, metrics, tags and artifacts to add to a run."""

    params: Mapping[str, object] = field(default_factory=dict)
    metrics: Mapping[str, float] = field(default_factory=dict)
    curves: Mapping[str, Any] = field(default_factory=dict)  # metrics with one value per epoch
    tags: Mapping[str, object] = field(default_factory=dict)
    files: Mapping[str, bytes | str] = field(default_factory=dict)  # contents by artifact path


def get_current_user() -> str:
    """Return the MLflow user name, or else that of the operating system's account."""
    with suppress(KeyError, OSError):  # A container may run as a user without a name.
        return os.environ.get("MLFLOW_TRACKING_USERNAME") or getpass.getuser()
    return "unknown"


def format_timestamp(milliseconds: int) -> str:
    """Format MLflow's `milliseconds` since the Unix epoch as an ISO 8601 timestamp in UTC."""
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="seconds")


def get_scoring_experiment_name(model_name: str) -> str:
    """Return the experiment that keeps the scoring runs of `model_name` off its leaderboard."""
    return f"{model_name}-scoring"


def create_run(
    store: Store, experiment_id: str, name: str, tags: Mapping[str, str], seconds_ago: float = 0
) -> str:
    """Create a run that this process owns and that started `seconds_ago`. Return its ID."""
    run_tags = {"mlflow.user": get_current_user(), OWNER_TAG: store.lease.format_heartbeat()}
    run_tags |= {key: str(value) for key, value in tags.items()}
    start_time = int((time.time() - seconds_ago) * 1000)
    run = store.client.create_run(
        experiment_id, start_time=start_time, tags=run_tags, run_name=name
    )
    return str(run.info.run_id)


def update_run(store: Store, run_id: str, update: RunUpdate) -> None:
    """Log `update` with one batch request and one upload. Non-finite metrics are skipped."""
    timestamp = int(time.time() * 1000)
    points = [(name, value, 0) for name, value in update.metrics.items()]
    for name, curve in update.curves.items():
        points += [(name, value, epoch) for epoch, value in enumerate(curve, 1)]
    store.client.log_batch(
        run_id,
        metrics=[
            Metric(key=name, value=float(value), timestamp=timestamp, step=step)
            for name, value, step in points
            if math.isfinite(value)
        ],
        params=[Param(name, str(value)) for name, value in update.params.items()],
        tags=[RunTag(name, str(value)) for name, value in update.tags.items()],
        synchronous=True,
    )
    if update.files:
        with write_temporary_directory(update.files) as directory:
            store.client.log_artifacts(run_id, str(directory))


def filter_unlogged_params(
    store: Store, run_id: str, params: Mapping[str, object]
) -> dict[str, object]:
    """Return those of `params` that the run does not have yet.

    MLflow params are immutable, and `mlflow run` may have logged one with different formatting.
    """
    logged_params = store.client.get_run(run_id).data.params
    return {name: value for name, value in params.items() if name not in logged_params}


def make_cv_metrics(scores: Mapping[str, float]) -> dict[str, float]:
    """Return cross-validation `scores` as `cv_*` metrics, rounded to fit the UI's columns."""
    return {f"cv_{name}": float(f"{value:.7g}") for name, value in scores.items()}


def make_score_metrics(
    prefix: str, scores: Mapping[str, tuple[float, float, float]]
) -> dict[str, float]:
    """Flatten each of `scores` and its confidence interval into three metrics with `prefix`."""
    metrics = {}
    for name, (value, low, high) in scores.items():
        metrics[f"{prefix}_{name}"] = value
        metrics[f"{prefix}_{name}_low"] = low
        metrics[f"{prefix}_{name}_high"] = high
    return metrics


def parse_logged_scores(metrics: Mapping[str, float], prefix: str) -> MetricEstimates:
    """Return the scores that `make_score_metrics` flattened into `metrics` with `prefix`."""
    return {
        name.removeprefix(f"{prefix}_"): MetricEstimate(
            value, metrics[f"{name}_low"], metrics[f"{name}_high"]
        )
        for name, value in metrics.items()
        if name.startswith(f"{prefix}_") and {f"{name}_low", f"{name}_high"} <= metrics.keys()
    }


def has_artifact(store: Store, run_id: str, path: str) -> bool:
    return any(file.path == path for file in store.client.list_artifacts(run_id))


def find_launcher_run(store: Store, experiment_id: str) -> str | None:
    """Return the run that `mlflow run` created for this command, if it is in `experiment_id`."""
    run_id = LAUNCHER_RUN_ID.get()
    # The ID may belong to another store.
    with suppress_mlflow_errors(NOT_FOUND_CODE, INVALID_PARAMETER_CODE):
        if run_id and store.client.get_run(run_id).info.experiment_id == experiment_id:
            return run_id
    return None


def check_heartbeat_visible(store: Store, run_id: str) -> None:
    """Raise `AnnExpError` unless the store has read-after-write consistency for `run_id`."""
    with suppress_mlflow_errors(NOT_FOUND_CODE):
        if store.lease.token in store.client.get_run(run_id).data.tags.get(OWNER_TAG, ""):
            return
    raise AnnExpError(REPLICA_LAG_MESSAGE)


@contextmanager
def manage_run_status(store: Store, run_id: str) -> Iterator[None]:
    """Keep `run_id` RUNNING with heartbeats, and end it as FINISHED, FAILED or KILLED."""

    def write_heartbeat(heartbeat: str) -> None:
        store.client.set_tag(run_id, OWNER_TAG, heartbeat, synchronous=True)

    write_heartbeat(store.lease.format_heartbeat())
    store.client.update_run(run_id, "RUNNING")
    try:
        with store.lease.send_heartbeats(write_heartbeat):
            yield
    except BaseException as error:
        # If the store itself has failed, the next command closes the run.
        with suppress(Exception), limit_http_retries():
            if isinstance(error, Exception):
                _log_failure(store, run_id, error)
            else:  # KeyboardInterrupt or SystemExit
                store.client.set_terminated(run_id, "KILLED")
        raise
    store.client.set_terminated(run_id, "FINISHED")


def _log_failure(store: Store, run_id: str, error: Exception) -> None:
    summary = escape_control_characters(redact_store_credentials(_summarize_error(error)))
    summary = summary[:MAX_ERROR_LENGTH]
    tags = {ERROR_TAG: summary, DESCRIPTION_TAG: escape_markdown(f"It failed: {summary}")}
    update_run(store, run_id, RunUpdate(tags=tags))
    store.client.set_terminated(run_id, "FAILED")


def _summarize_error(error: Exception) -> str:
    """Return one line about `error` without any cell's value, since runs must not store data."""
    if isinstance(error, InvalidCellsError):
        return error.redacted_summary
    lines = str(error).splitlines()
    return lines[0] if lines and lines[0] else type(error).__name__


@contextmanager
def write_temporary_directory(files: Mapping[str, bytes | str]) -> Iterator[Path]:
    """Yield a temporary directory with `files`, which maps relative paths to their contents."""
    with tempfile.TemporaryDirectory(prefix="ann-exp-") as directory:
        for relative_path, content in files.items():
            path = Path(directory, relative_path)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        yield Path(directory)
