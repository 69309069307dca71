"""The `ann-exp` command line, a Typer application over the functions of `ann_exp.api`."""

import gc
import io
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperGroup

from ann_exp.cli.compare_command import compare_searches
from ann_exp.cli.export_command import export_version
from ann_exp.cli.registry_commands import (
    list_models,
    list_searches,
    promote_version,
    prune_experiment,
    roll_back_champion,
    serve_ui,
)
from ann_exp.cli.replay_commands import register_search, reproduce_version
from ann_exp.cli.scoring_commands import evaluate_version, predict_table
from ann_exp.cli.training_commands import challenge_champion, train_model
from ann_exp.errors import AnnExpError, redact_credentials
from ann_exp.escaping import escape_control_characters
from ann_exp.launcher_context import COMMAND_ARGUMENTS, LAUNCHER_RUN_ID
from ann_exp.urls import resolve_argument


class _RedactingGroup(TyperGroup):
    """Redacts credentials in usage errors, which quote the rejected argument."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except typer.TyperException as error:
            error.message = redact_credentials(error.message)
            raise


app = typer.Typer(
    cls=_RedactingGroup,
    help="From a table to a registered, trustworthy neural network. The store is "
    "MLFLOW_TRACKING_URI, or else mlflow.db in the current directory.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={
        "help_option_names": ["-h", "--help"],
        # `mlflow run -P test_data=FILE` passes --test_data.
        "token_normalize_func": lambda token: token.replace("_", "-"),
    },
)

# For each boolean flag, the arguments that mean false. Without any, false is the default.
_NEGATED_FLAGS: dict[str, list[str]] = {
    "--fresh": [],
    "--json": [],
    "--yes": [],
    "--refused": [],
    "--variants": [],
    "--hold": ["--no-hold"],
    "--ensemble": ["--no-ensemble"],
    "--refit": ["--no-refit"],
    "--register": ["--no-register"],
    "--no-register": [],
}


_COMMANDS: dict[str, Callable[..., None]] = {
    "train": train_model,
    "predict": predict_table,
    "evaluate": evaluate_version,
    "export": export_version,
    "challenge": challenge_champion,
    "models": list_models,
    "runs": list_searches,
    "compare": compare_searches,
    "register": register_search,
    "reproduce": reproduce_version,
    "promote": promote_version,
    "rollback": roll_back_champion,
    "prune": prune_experiment,
    "ui": serve_ui,
}
for name, command in _COMMANDS.items():
    app.command(name)(command)


def main() -> None:
    """Configure this process, and run the command in `sys.argv`."""
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Commands parallelize their own work.
    gc.set_threshold(200_000)  # Garbage collection during imports takes a fifth of start-up.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, _exit_on_signal)
    try:
        run_command(sys.argv[1:])
    finally:
        gc.freeze()  # Garbage collection at interpreter exit would take as long again.


def run_command(arguments: list[str]) -> None:
    """Run the command in `arguments`, and raise `SystemExit` with its exit status."""
    try:
        arguments = _normalize_boolean_flags([resolve_argument(argument) for argument in arguments])
        with LAUNCHER_RUN_ID.set(os.environ.get("MLFLOW_RUN_ID")), COMMAND_ARGUMENTS.set(arguments):
            app(arguments)
    except AnnExpError as error:
        print(f"Error: {escape_control_characters(str(error))}", file=sys.stderr)
        sys.exit(error.exit_status)


def _normalize_boolean_flags(arguments: list[str]) -> list[str]:
    """Rewrite `--flag true` as `--flag`, and `--flag false` as its negation, in `arguments`.

    `mlflow run -P fresh=true` passes `--fresh true`, but Typer's flags take no value.
    """
    normalized: list[str] = []
    for argument in arguments:
        previous = normalized[-1].replace("_", "-") if normalized else ""
        if previous not in _NEGATED_FLAGS or argument.lower() not in ("true", "false"):
            normalized.append(argument)
        elif argument.lower() == "false":
            normalized[-1:] = _NEGATED_FLAGS[previous]
    return normalized


def _exit_on_signal(signal_number: int, _frame: object) -> None:
    """Raise `SystemExit`, so that open runs are closed, with the shell's status for the signal."""
    sys.exit(128 + signal_number)
