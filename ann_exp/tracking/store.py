"""Open the MLflow tracking store, which is a local SQLite database or a tracking server.

`open_store` validates the tracking URI, creates the client and recovers from crashes of earlier
commands. This module also has the store's basic operations: creating an experiment, reading a
paginated search and downloading an artifact.
"""

import errno
import hashlib
import random
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import mlflow
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from platformdirs import user_state_path

from ann_exp.datatypes.tags import PARENT_TAG, ROLE_TAG, RunRole
from ann_exp.errors import AnnExpError, InputError
from ann_exp.runtime.serialization.stored_formats import StoredFormat
from ann_exp.tracking.environment import (
    apply_client_defaults,
    limit_http_retries,
    override_environment,
    silence_library_loggers,
)
from ann_exp.tracking.liveness import ProcessLease, acquire_process_lease
from ann_exp.tracking.sqlite_store import (
    configure_connections,
    create_database,
    get_artifact_directory,
    get_lock_directory,
    is_database_present,
    is_database_writable,
    make_database_uri,
    open_temporary_copy,
    parse_database_path,
    relocate_artifact_paths,
)
from ann_exp.tracking.store_errors import (
    REPLICA_LAG_MESSAGE,
    suppress_mlflow_errors,
    suppress_permission_error,
    translate_store_errors,
)

STORE_FORMAT = StoredFormat("store", 1)  # the layout of the tags and artifacts that ann-exp writes
STORE_FORMAT_TAG = "mlflow.ann_exp.format"  # on each experiment that ann-exp manages
OWNER_TAG = "mlflow.ann_exp.owner"  # on a run: the last heartbeat of the process that writes it

_DEFAULT_STORE_URI = "sqlite:///mlflow.db"


@dataclass(frozen=True)
class Store:
    """An open tracking store, which also holds the model registry."""

    client: MlflowClient
    uri: str
    database: Path | None  # the SQLite file, or None for any other backend
    lease: ProcessLease
    is_read_only_copy: bool  # If true, writes go to a temporary copy and are discarded.


def resolve_store_uri() -> str:
    """Return the configured tracking URI, or that of `mlflow.db` in the working directory.

    MLflow's own default would select an existing `mlruns` directory as a file store.
    """
    uri = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else _DEFAULT_STORE_URI
    return _normalize_uri(uri)


def is_store_present() -> bool:
    """Return whether the store exists. A backend other than SQLite is assumed to exist."""
    database = parse_database_path(resolve_store_uri())
    return database is None or is_database_present(database)


@contextmanager
def open_store(access: Literal["read", "write", "create"] = "read") -> Iterator[Store]:
    """Open the store, and translate MLflow's errors into `AnnExpError` while it is open.

    A missing SQLite database is created only if `access` is "create". A read-only one can be
    opened only if `access` is "read".
    """
    uri = resolve_store_uri()
    _check_backend_supported(uri)
    database = parse_database_path(uri)
    if access != "create" and not is_store_present():
        raise InputError(
            f"There is no MLflow store at {database}, so there are no models. Train one here, "
            "change to the directory that you trained in, or set MLFLOW_TRACKING_URI."
        )
    is_read_only = database is not None and not is_database_writable(database)
    if is_read_only and access != "read":
        raise AnnExpError(f"The store {database} is read-only, so nothing can be changed in it.")

    with ExitStack() as stack:
        # MLflow draws from the global random number generator, which belongs to the caller.
        stack.callback(random.setstate, random.getstate())
        stack.enter_context(silence_library_loggers())
        stack.enter_context(apply_client_defaults())
        stack.enter_context(translate_store_errors(uri))
        opened_database = database
        if database:
            stack.enter_context(override_environment({"MLFLOW_ENABLE_WORKSPACES": "false"}))
            if is_read_only:
                opened_database = stack.enter_context(open_temporary_copy(database))
                uri = make_database_uri(opened_database)
            elif not is_database_present(database):
                create_database(database)
        if uri != _normalize_uri(mlflow.get_tracking_uri()) and not is_read_only:
            # Some MLflow functions use the global tracking URI instead of their client's.
            stack.enter_context(override_environment({"MLFLOW_TRACKING_URI": uri}))

        client = MlflowClient(tracking_uri=uri, registry_uri=uri)
        if database:
            stack.enter_context(configure_connections(client))
        _check_store_format(client)
        if database and opened_database:
            relocate_artifact_paths(opened_database, get_artifact_directory(database))
        store = Store(
            client=client,
            uri=uri,
            database=database,
            lease=_acquire_lease(stack, database),
            is_read_only_copy=is_read_only,
        )
        close_abandoned_runs(store)
        yield store


def _normalize_uri(uri: str) -> str:
    """Return `uri` with an absolute SQLite path, or without a trailing slash."""
    database = parse_database_path(uri)
    return make_database_uri(database) if database else uri.rstrip("/")


def _check_backend_supported(uri: str) -> None:
    """Raise `InputError` if `uri` is Databricks or a file store, or the registry is elsewhere."""
    remedy = "Set MLFLOW_TRACKING_URI to an MLflow server, or unset it."
    if uri.startswith("databricks"):
        raise InputError(
            f"Databricks stores models and aliases differently, which is not supported. {remedy}"
        )
    if not re.match(r"(?!file:)[\w+]{2,}:", uri):  # A one-letter scheme is a Windows drive.
        raise InputError(f"{uri} is a store of plain files, which MLflow has retired. {remedy}")
    registry_uri = _normalize_uri(mlflow.get_registry_uri())
    if registry_uri not in (uri, _normalize_uri(mlflow.get_tracking_uri())):
        raise InputError(
            f"MLFLOW_REGISTRY_URI is {registry_uri}, but the runs are in {uri}, and models must "
            "be registered beside their runs. Unset it, or set MLFLOW_TRACKING_URI to it."
        )


def _check_store_format(client: MlflowClient) -> None:
    """Raise `NewerFormatError` if a later release has written to the store."""
    with limit_http_retries():  # This is the first request, so a wrong URL should fail quickly.
        for experiment in list_managed_experiments(client):
            STORE_FORMAT.check_version(experiment.tags[STORE_FORMAT_TAG])


def _acquire_lease(stack: ExitStack, database: Path | None) -> ProcessLease:
    """Acquire this process's lease, which is released when `stack` closes."""
    if database:
        lock_directory = get_lock_directory(database)
    else:
        lock_directory = user_state_path("ann-exp") / "locks"
    try:
        return stack.enter_context(acquire_process_lease(lock_directory))
    except OSError:  # The home or project directory is read-only.
        lock_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        return stack.enter_context(acquire_process_lease(lock_directory))


def check_server_version(store: Store, experiment_id: str) -> None:
    """Raise `AnnExpError` if `store` is a server without MLflow 3's logged model API."""
    if not store.uri.startswith("http"):
        return
    try:
        store.client.search_logged_models([experiment_id], max_results=1)
    except MlflowException as error:
        if not re.search("error code 404|ENDPOINT_NOT_FOUND", f"{error.error_code} {error}"):
            raise
        raise AnnExpError(
            f"The MLflow server at {store.uri} is too old to store the logged models of "
            "MLflow 3. Upgrade it, or unset MLFLOW_TRACKING_URI to use mlflow.db."
        ) from None


def get_or_create_experiment(store: Store, name: str, may_rename: bool = False) -> str:
    """Return the ID of the experiment `name`, and create the experiment if it does not exist.

    A deleted experiment keeps its name reserved. In that case, use the name with the suffix
    `-new` if `may_rename` is true, and raise `InputError` otherwise.
    """
    client = store.client
    with store.lease.get_file_lock("experiments"):
        experiment = client.get_experiment_by_name(name)
        if experiment is None:
            _create_experiment(store, name)
            experiment = client.get_experiment_by_name(name)
    if experiment is None:
        raise AnnExpError(REPLICA_LAG_MESSAGE)
    experiment_id = str(experiment.experiment_id)
    if experiment.lifecycle_stage != "active":
        if may_rename:
            return get_or_create_experiment(store, get_fallback_experiment_name(name), may_rename)
        raise InputError(
            f"The experiment {name!r} was deleted, and MLflow keeps its name reserved. Use another "
            f"--name, or run: mlflow experiments restore -x {experiment_id}"
        )
    if STORE_FORMAT_TAG not in experiment.tags:
        client.set_experiment_tag(experiment_id, STORE_FORMAT_TAG, str(STORE_FORMAT.version))
    return experiment_id


def get_fallback_experiment_name(name: str) -> str:
    """Return the name that replaces `name` if the experiment `name` was deleted."""
    return f"{name}-new"


def _create_experiment(store: Store, name: str) -> None:
    artifact_location = None
    if store.database:
        slug = re.sub(r"[^A-Za-z0-9]+", "-", name)[:40]
        digest = hashlib.sha256(f"{store.database.name}/{name}".encode()).hexdigest()[:8]
        artifact_location = (get_artifact_directory(store.database) / f"{slug}-{digest}").as_uri()
    tags = {
        STORE_FORMAT_TAG: str(STORE_FORMAT.version),
        "mlflow.experimentKind": "custom_model_development",
    }
    with suppress_mlflow_errors("RESOURCE_ALREADY_EXISTS"):  # Another machine has just created it.
        store.client.create_experiment(name, artifact_location, tags)


def list_managed_experiments(client: MlflowClient) -> Sequence[Any]:
    query = f"tags.`{STORE_FORMAT_TAG}` != ''"
    return fetch_all_pages(client.search_experiments, filter_string=query)


def close_abandoned_runs(store: Store) -> None:
    """Terminate each RUNNING run whose owning process has died."""
    client = store.client
    with store.lease.get_file_lock("abandoned"):
        experiment_ids = [
            experiment.experiment_id for experiment in list_managed_experiments(client)
        ]
        if not experiment_ids:
            return
        query = "attributes.status = 'RUNNING'"
        for run in fetch_all_pages(client.search_runs, experiment_ids, query):
            heartbeat = run.data.tags.get(OWNER_TAG)
            if heartbeat and not store.lease.is_alive(heartbeat):
                with suppress_permission_error():  # Another user's run is left to that user.
                    _close_abandoned_run(client, run)


def _close_abandoned_run(client: MlflowClient, run: Any) -> None:
    """Mark `run` as KILLED. A child run is also deleted, since it is only partly written."""
    run_id = run.info.run_id
    if client.get_run(run_id).info.status != "RUNNING":
        return  # Its owner finished it just before exiting.
    is_child = PARENT_TAG in run.data.tags
    if is_child:
        client.set_tag(run_id, ROLE_TAG, RunRole.INTERRUPTED.value)
    client.set_terminated(run_id, "KILLED")
    if is_child:
        client.delete_run(run_id)


def fetch_all_pages(search: Callable[..., Any], *arguments: Any, **options: Any) -> Sequence[Any]:
    """Call the paginated client method `search`, and return the results of all its pages.

    Unlike `mlflow.utils.get_results_from_paginated_fn`, this keeps each method's default page
    size, and needs no wrapper around the method.
    """
    page = search(*arguments, **options)
    results = list(page)
    while page.token:
        page = search(*arguments, **options, page_token=page.token)
        results += page
    return results


def download_artifact(store: Store, uri: str) -> bytes:
    """Return the content of the artifact at `uri`, or raise FileNotFoundError.

    The directory's listing decides whether it exists. A server that proxies an object store answers
    the download of a missing file with status 500, which MLflow's client retries for a minute.
    """
    directory_uri, _, name = uri.rpartition("/")
    repository = get_artifact_repository(directory_uri, store.uri, store.uri)
    if not any(file.path == name for file in repository.list_artifacts(None)):
        raise FileNotFoundError(errno.ENOENT, "No such artifact", uri)
    with tempfile.TemporaryDirectory() as directory:
        return Path(repository.download_artifacts(name, directory)).read_bytes()
