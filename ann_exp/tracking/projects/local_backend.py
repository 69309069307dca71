"""An MLflow Projects backend that runs this project in the current Python environment.

By default, `mlflow run` builds an empty virtual environment with pyenv, and an MLproject file
cannot change that. This backend also creates the run in the dataset's experiment. It depends on
MLflow's internals, so MLflow's version is bounded and a test runs the command.
"""

import gc
import os
import re
import signal
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import mlflow
from mlflow.projects.backend import loader
from mlflow.projects.backend.local import LocalBackend
from mlflow.projects.submitted_run import LocalSubmittedRun
from mlflow.projects.utils import MLFLOW_LOCAL_BACKEND_RUN_ID_CONFIG, PROJECT_ENV_MANAGER
from mlflow.utils.string_utils import quote

from ann_exp.config.loading import resolve_experiment_name
from ann_exp.errors import FAIL_ON_EXIT_STATUS, AnnExpError, redact_credentials
from ann_exp.launcher_context import LAUNCH_DIRECTORY_VARIABLE
from ann_exp.tracking.liveness import acquire_process_lease
from ann_exp.tracking.runs import create_run, get_scoring_experiment_name
from ann_exp.tracking.sqlite_store import make_database_uri, parse_database_path
from ann_exp.tracking.store import Store, get_or_create_experiment, open_store
from ann_exp.urls import export_argument, is_url

_DEFAULT_EXPERIMENT_ID = "0"
_INPUT_PATH_PARAMETERS = ("dataset", "data", "test_data", "input", "labels", "model_uri")
_OUTPUT_PATH_PARAMETERS = ("output", "rejects", "plot")
# These entry points register versions. The others log to the model's scoring experiment.
_TRAINING_ENTRY_POINTS = ("main", "challenge")


def prepare_launch(entry_point: str, assignments: Sequence[str]) -> str:
    """Install this backend, and return the ID of the experiment in which to run `entry_point`.

    `assignments` are the `NAME=VALUE` arguments of the command's `-P` options.
    """
    parameters = {}
    for assignment in assignments:
        name, _, value = assignment.partition("=")
        parameters[name] = value
    is_training = entry_point in _TRAINING_ENTRY_POINTS
    experiment_id = _DEFAULT_EXPERIMENT_ID
    try:
        experiment_name = _choose_experiment_name(entry_point, parameters)
        with open_store("create" if is_training else "write") as store:
            if experiment_name:
                experiment_id = get_or_create_experiment(
                    store, experiment_name, may_rename=not is_training
                )
    except AnnExpError as error:
        click.echo(f"Error: {error}", err=True)
        raise SystemExit(error.exit_status) from None
    # This lease lasts until `mlflow run` exits, so its run is not considered abandoned.
    context = click.get_current_context()
    lease = context.with_resource(acquire_process_lease(store.lease.lock_directory))
    backend = _CurrentEnvironmentBackend(replace(store, lease=lease))
    loader.MLFLOW_BACKENDS["local"] = lambda: backend  # type: ignore[assignment]
    gc.freeze()  # Otherwise the final garbage collection delays the exit by most of a second.
    return experiment_id


def _choose_experiment_name(entry_point: str, parameters: dict[str, str]) -> str | None:
    """Return the experiment for `entry_point`, or None if `parameters` do not determine one."""
    if entry_point == "challenge":
        return resolve_experiment_name(None, parameters.get("name"))
    if entry_point == "main":
        dataset = parameters.get("dataset", "diabetes")
        if dataset == "all":
            return dataset
        return resolve_experiment_name(dataset, parameters.get("name"))
    reference = parameters.get("model", parameters.get("name", "")).removeprefix("models:/")
    if not reference or is_url(reference):  # A URL may hold credentials; the command rejects it.
        return None
    model_name = re.split("[@/]", reference)[0]
    return get_scoring_experiment_name(model_name)


def _install_signal_handlers(store: Store, run_id: str) -> None:
    """Make SIGINT and SIGTERM stop the command and mark `run_id` as KILLED.

    MLflow itself stops the command only on Ctrl-C, and then marks the run as FAILED.
    """
    context = click.get_current_context()

    def cancel_run(_signal_number: int, _frame: object) -> None:
        context.call_on_close(lambda: store.client.set_terminated(run_id, "KILLED"))
        raise KeyboardInterrupt

    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, cancel_run)


def _resolve_path_parameter(name: str, value: str) -> str:
    """Make `value` absolute if `name` is a path, since the command runs in another directory."""
    is_input = name in _INPUT_PATH_PARAMETERS
    is_output = name in _OUTPUT_PATH_PARAMETERS
    if (is_input or is_output) and (database := parse_database_path(value.strip())):
        return make_database_uri(database)
    if is_url(value):
        return value
    if is_output or (is_input and Path(value).exists()):
        return str(Path(value).absolute())
    return value


def _is_unsafe_on_command_line(value: str) -> bool:
    """Return whether `value` must be passed in an environment variable.

    MLflow prints the command, and on Windows its quoting does not survive `cmd /c`.
    """
    if sys.platform == "win32" and quote(value) != value:
        return True
    return is_url(value) or redact_credentials(value) != value


class _SubmittedRun(LocalSubmittedRun):
    def wait(self) -> bool:
        """Wait for the command, and propagate the exit status of a --fail-on condition.

        MLflow would mark that run as FAILED and exit with status 1.
        """
        exit_status = self.command_proc.wait()
        if exit_status == FAIL_ON_EXIT_STATUS:
            raise SystemExit(FAIL_ON_EXIT_STATUS)
        return not exit_status


class _CurrentEnvironmentBackend(LocalBackend):
    """MLflow's local backend, with `--env-manager local` as the default."""

    def __init__(self, store: Store) -> None:
        self.store = store

    def run(
        self,
        project_uri: str,
        entry_point: str,
        params: dict[str, str],
        version: str | None,
        backend_config: dict[str, Any],
        tracking_uri: str,
        experiment_id: str,
    ) -> Any:
        backend_config[PROJECT_ENV_MANAGER] = backend_config[PROJECT_ENV_MANAGER] or "local"
        if MLFLOW_LOCAL_BACKEND_RUN_ID_CONFIG not in backend_config:
            # Unlike MLflow's run, this one starts with a heartbeat, and has no shell-quoted params.
            tags = {
                "mlflow.source.type": "PROJECT",
                "mlflow.source.name": str(Path(project_uri).resolve()),
                "mlflow.project.entryPoint": entry_point,
            }
            run_id = create_run(self.store, experiment_id, name=entry_point, tags=tags)
            backend_config[MLFLOW_LOCAL_BACKEND_RUN_ID_CONFIG] = run_id
            _install_signal_handlers(self.store, run_id)
        os.environ["PATH"] = sysconfig.get_path("scripts") + os.pathsep + os.environ.get("PATH", "")
        os.environ[LAUNCH_DIRECTORY_VARIABLE] = str(Path.cwd())
        for name, value in params.items():
            argument = _resolve_path_parameter(name, value)
            if _is_unsafe_on_command_line(argument):
                argument = export_argument(argument)
            params[name] = argument
        mlflow.set_tracking_uri(self.store.uri)
        submitted = super().run(  # type: ignore[no-untyped-call]
            project_uri=project_uri,
            entry_point=entry_point,
            params=params,
            version=version,
            backend_config=backend_config,
            tracking_uri=self.store.uri,
            experiment_id=experiment_id,
        )
        return _SubmittedRun(submitted.run_id, submitted.command_proc)  # type: ignore[no-untyped-call]
