"""What the command line and `mlflow run` tell the workflows about how they were started.

Only the command line sets the context variables. In Python, `MLFLOW_RUN_ID` may name the caller's
own run, which ann-exp must not take over.
"""

from contextvars import ContextVar

# The ID of the MLflow run that `mlflow run` created for this command.
LAUNCHER_RUN_ID: ContextVar[str | None] = ContextVar("launcher_run_id", default=None)
# The arguments after `ann-exp`, or None in a call from Python.
COMMAND_ARGUMENTS: ContextVar[list[str] | None] = ContextVar("command_arguments", default=None)

# `mlflow run` starts the command in the project's directory, and sets this to the user's.
LAUNCH_DIRECTORY_VARIABLE = "ANN_EXP_LAUNCH_DIRECTORY"
