"""Context managers that temporarily configure MLflow's environment variables and loggers."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

_CLIENT_DEFAULTS = {
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "5",  # About a minute, in which a server can restart.
}
_SILENCED_LOGGERS = ("mlflow", "alembic", "urllib3")


@contextmanager
def override_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set the environment `variables`, and restore their previous values on exit."""
    previous_values = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in previous_values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def apply_client_defaults() -> AbstractContextManager[None]:
    """Set those of the MLflow client's environment variables that the user has not set."""
    return override_environment(
        {name: value for name, value in _CLIENT_DEFAULTS.items() if name not in os.environ}
    )


def limit_http_retries() -> AbstractContextManager[None]:
    """Retry a failed HTTP request only once, so that an unreachable server fails quickly."""
    return override_environment({"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1"})


@contextmanager
def silence_library_loggers() -> Iterator[None]:
    """Suppress the log messages of MLflow and of its database and HTTP libraries."""
    previous_levels = {name: logging.getLogger(name).level for name in _SILENCED_LOGGERS}
    for name in _SILENCED_LOGGERS:
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for name, level in previous_levels.items():
            logging.getLogger(name).setLevel(level)
