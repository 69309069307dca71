"""The MLflow plugin (an entry point) that intercepts `mlflow run` for this project.

MLflow loads it on every import, so it imports very little and does not affect other projects.
"""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from ann_exp.errors import redact_credentials
from ann_exp.urls import export_argument

_IGNORED_VARIABLES = (
    # If either of these two is set, MLflow does not consult a default experiment provider.
    "MLFLOW_EXPERIMENT_NAME",
    "MLFLOW_EXPERIMENT_ID",
    "MLFLOW_ENABLE_WORKSPACES",  # This one is meant for servers.
)
_PARAMETER_ARGUMENT = re.compile(
    r"(?P<prefix>(?:--param-list=|-P)?\w[\w-]*=)(?P<value>.*)", re.DOTALL
)


class LauncherHook:
    """A default experiment provider, the only plugin that MLflow calls before it launches a run."""

    def __init__(self) -> None:
        is_mlflow_run = Path(sys.argv[0]).stem == "mlflow" and sys.argv[1:2] == ["run"]
        if is_mlflow_run and any(map(_is_project_directory, sys.argv[2:])):
            for name in _IGNORED_VARIABLES:
                os.environ.pop(name, None)
            if any(argument.startswith("--experiment-") for argument in sys.argv):
                sys.argv[:] = map(_hide_credentials, sys.argv)

    def in_context(self) -> bool:
        """Tell MLflow whether this provider applies to the current command."""
        return _get_launch_options() is not None

    def get_experiment_id(self) -> str:
        """Prepare the launch, and tell MLflow which experiment to use."""
        from ann_exp.tracking.projects.local_backend import prepare_launch

        options = _get_launch_options()
        assert options is not None
        return prepare_launch(options["entry_point"], options["param_list"])


def _hide_credentials(argument: str) -> str:
    """Move the value of a `NAME=VALUE` `argument` to an environment variable if it has credentials.

    With an explicit experiment, MLflow bypasses this plugin, and prints and logs every parameter.
    """
    match = _PARAMETER_ARGUMENT.fullmatch(argument)
    if match and redact_credentials(match["value"]) != match["value"]:
        return match["prefix"] + export_argument(match["value"])
    return argument


def _get_launch_options() -> dict[str, Any] | None:
    """Return the options of the current `mlflow run` command, if it runs this project."""
    if "click" not in sys.modules:
        return None
    context = sys.modules["click"].get_current_context(silent=True)
    is_mlflow_run = context and context.command.name == "run" and "param_list" in context.params
    if is_mlflow_run and _is_project_directory(context.params["uri"]):
        return dict(context.params)
    return None


def _is_project_directory(directory: str) -> bool:
    with suppress(OSError):
        return b"name: ann-exp" in Path(directory, "MLproject").read_bytes().splitlines()
    return False
