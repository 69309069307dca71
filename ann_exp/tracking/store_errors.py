"""Classify the exceptions of MLflow and its backends, and translate them into actionable errors.

MLflow wraps most HTTP and database errors in one exception type, so they can be told apart only
by their error codes and their text.
"""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from mlflow.exceptions import MlflowException

from ann_exp.errors import AnnExpError, format_install_hint, redact_credentials

NOT_FOUND_CODE = "RESOURCE_DOES_NOT_EXIST"
INVALID_PARAMETER_CODE = "INVALID_PARAMETER_VALUE"
REPLICA_LAG_MESSAGE = (
    "The MLflow server does not show what was just written to it, as happens when it reads from a "
    "replica of its database. Use a server without --read-replica-backend-store-uri."
)

_BACKEND_PACKAGES = ("sqlalchemy", "requests", "urllib3", "boto")
_PERMISSION_PATTERN = r"(?i)permission.denied|read-?only (database|transaction)|code 403"
_DISK_FULL_PATTERN = r"No space left|disk is full|disk I/O error|File too large|quota exceeded"
_AUTHENTICATION_PATTERN = r"code 401|UNAUTHENTICATED|not authenticated"
_CONNECTION_PATTERN = (
    r"Max retries exceeded|Connection (refused|aborted|reset|broken)|timeout exception"
)


def redact_store_credentials(text: str) -> str:
    """Redact the credentials in `text`, including the MLflow password and token variables."""
    variables = ("MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN")
    return redact_credentials(text, map(os.environ.get, variables))


@contextmanager
def suppress_mlflow_errors(*error_codes: str) -> Iterator[None]:
    """Suppress an `MlflowException` that has one of `error_codes`."""
    try:
        yield
    except MlflowException as error:
        if error.error_code not in error_codes:
            raise


@contextmanager
def suppress_connection_abort() -> Iterator[None]:
    """Suppress a connection that breaks after the request was sent, so the caller can recover.

    MLflow retries neither a truncated response nor a creation request that may have succeeded.
    """
    try:
        yield
    except MlflowException as error:
        if not re.search("Connection (broken|aborted)", str(error)):
            raise


@contextmanager
def suppress_permission_error() -> Iterator[None]:
    """Suppress a denied write. Use it for writes that are optional for a read-only account."""
    try:
        yield
    except MlflowException as error:
        if not _is_permission_error(error):
            raise


@contextmanager
def translate_store_errors(uri: str) -> Iterator[None]:
    """Replace a failure of the store at `uri` with an `AnnExpError` that names the remedy."""
    try:
        yield
    except BrokenPipeError:  # The reader of stdout has exited, which is no fault of the store.
        raise
    except ModuleNotFoundError as error:
        raise AnnExpError(
            f"The store at {uri} needs a package. {format_install_hint(error)}"
        ) from None
    except Exception as error:
        if not _is_store_error(error):
            raise
        raise AnnExpError(redact_store_credentials(_describe_store_error(uri, error))) from None


def _is_store_error(error: Exception) -> bool:
    if isinstance(error, MlflowException | sqlite3.Error | OSError):
        return True
    return type(error).__module__.startswith(_BACKEND_PACKAGES)


def _is_permission_error(error: MlflowException) -> bool:
    return bool(re.search(_PERMISSION_PATTERN, f"{error.error_code} {error}"))


def _describe_store_error(uri: str, error: Exception) -> str:
    text = str(error)
    retry_hint = "then run the same command again. A search resumes where it stopped."
    if re.search(_DISK_FULL_PATTERN, text):
        return f"The disk is full, or cannot be written. Free some space, {retry_hint}"
    if re.search(_AUTHENTICATION_PATTERN, text):
        return (
            f"The MLflow server at {uri} refused the login. Set MLFLOW_TRACKING_USERNAME and "
            "MLFLOW_TRACKING_PASSWORD."
        )
    if re.search(_CONNECTION_PATTERN, text):
        return (
            f"The MLflow server at {uri} cannot be reached. Check MLFLOW_TRACKING_URI and the "
            f"server, {retry_hint}"
        )
    if isinstance(error, MlflowException) and _is_permission_error(error):
        return f"This account may not write to the MLflow store at {uri}. Ask for that permission."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}. Correct that, {retry_hint}"
    first_line = text.strip().splitlines()[0]
    return f"The MLflow store at {uri} failed: {first_line[:400]}"
