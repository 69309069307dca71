"""Log a hyperparameter search as nested MLflow runs, and resume it from them.

A search is a parent run with one child run for each trial, baseline and ensemble. Each trial's run
holds a checkpoint with its weights and out-of-fold predictions, which an Optuna storage would not.
These runs are the only state, so a search can resume on any machine that reaches the store.

A parent run is sealed once a model version may link to it. After that, only a command that would
produce the same version under the same run name reuses it, and any other command creates a new
parent for the same trials. Params are immutable, so an unsealed parent needs equal params too.
"""

import hashlib
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from filelock import FileLock

from ann_exp.datatypes.tags import DESCRIPTION_TAG, PARENT_TAG, ROLE_TAG, RunRole
from ann_exp.datatypes.trials import TrialResult
from ann_exp.runtime.serialization.archive import deserialize_record, serialize_record
from ann_exp.tracking.artifact_formats import CHECKPOINT_FORMAT, CHECKPOINT_RECORD
from ann_exp.tracking.run_names import format_scored_run_name
from ann_exp.tracking.runs import (
    RunUpdate,
    check_heartbeat_visible,
    create_run,
    find_launcher_run,
    make_cv_metrics,
    manage_run_status,
    update_run,
)
from ann_exp.tracking.searches.fingerprint import SEARCH_FORMAT
from ann_exp.tracking.searches.search_labels import format_default_run_name
from ann_exp.tracking.searches.search_tags import CONTINUED_IN_TAG
from ann_exp.tracking.store import (
    OWNER_TAG,
    Store,
    check_server_version,
    close_abandoned_runs,
    download_artifact,
    fetch_all_pages,
    get_or_create_experiment,
)
from ann_exp.tracking.store_errors import suppress_connection_abort

CHECKPOINT_FILE = "trial.npz"
FINGERPRINT_TAG = "mlflow.ann_exp.search"
SEARCH_LABEL_TAG = "search"  # a short random ID on a parent and its children, for UI filters
_SEARCH_FORMAT_TAG = "mlflow.ann_exp.search_format"  # A search without it is in format 1.
_TRIAL_BUDGET_TAG = "mlflow.ann_exp.trials"
_SEAL_TAG = "mlflow.ann_exp.seal"
_PARAMS_HASH_TAG = "mlflow.ann_exp.params_hash"
_CHILD_KEY_TAG = "mlflow.ann_exp.child"  # the idempotency key of a child run within its search
_WINNER_TAG = "winner"
_INCOMPLETE_SEAL = "cut short"  # This seal matches no configuration hash.

# A pruned trial is FINISHED, because the UI displays KILLED like FAILED.
_RUN_STATUS_BY_TRIAL_STATUS = {
    "complete": "FINISHED",
    "stopped": "KILLED",
    "pruned": "FINISHED",
    "failed": "FAILED",
}


class SearchKey(NamedTuple):
    """The values that decide whether a stored search can be resumed."""

    name: str  # of the experiment
    fingerprint: str  # the hash of everything that determines a trial's result
    trials: int  # the trial budget, or 0 if the search chooses it
    version_config_hash: str  # the hash of the run name, and of what else determines the version
    params_hash: str = ""  # the hash of the run name and the params of the parent run
    metric: str = ""  # the metric that ranks the runs


@dataclass
class SearchRuns:
    """The runs of an open search. `run_ids` grows as child runs are logged."""

    store: Store
    experiment_id: str
    parent_run_id: str
    label: str
    metric: str  # Each child run's name starts with its cross-validation score in this metric.
    version_config_hash: str
    is_sealed: bool  # If true, a version links to the parent run, whose artifacts must not change.
    finished_runs: dict[str, Any]  # the child runs that earlier commands finished, by key
    run_ids: dict[str, str] = field(default_factory=dict)  # of all child runs, by key


@contextmanager
def open_search(
    store: Store, key: SearchKey, print_message: Callable[[str], None]
) -> Iterator[SearchRuns]:
    """Resume the search that matches `key`, or start one. Its parent run is RUNNING meanwhile."""
    experiment_id = get_or_create_experiment(store, key.name)
    check_server_version(store, experiment_id)
    with _lock_search(store, key, print_message):
        latest_parent = _find_latest_parent(store, experiment_id)
        label, parents = _find_resumable_search(store, experiment_id, key)
        seals = {run.info.run_id: run.data.tags.get(_SEAL_TAG) for run in parents}
        if latest_parent and not seals and latest_parent.info.status in ("KILLED", "FAILED"):
            print_message(
                "The last search of this name is unfinished, but its rows, its settings or its "
                "release differ, so this one starts afresh. Its runs are kept."
            )
        children = _list_child_runs(store, experiment_id, label) if seals else []
        finished_runs = _index_finished_runs(children)
        for run in finished_runs.values():
            if run.data.tags[ROLE_TAG] == RunRole.TRIAL:
                _load_checkpoint(store, run)  # This rejects a newer format before any write.

        tags = {
            ROLE_TAG: RunRole.SEARCH,
            FINGERPRINT_TAG: key.fingerprint,
            _TRIAL_BUDGET_TAG: str(key.trials),
            SEARCH_LABEL_TAG: label,
            _PARAMS_HASH_TAG: key.params_hash,
            _SEARCH_FORMAT_TAG: str(SEARCH_FORMAT.version),
        }
        reusable_run_ids = (run.info.run_id for run in parents if _is_reusable(run, key))
        parent_run_id = (
            find_launcher_run(store, experiment_id)
            or next(reusable_run_ids, None)
            or create_run(store, experiment_id, name=format_default_run_name(key.name), tags=tags)
        )
        with manage_run_status(store, parent_run_id):
            update_run(store, parent_run_id, RunUpdate(tags=tags))
            check_heartbeat_visible(store, parent_run_id)
            for run_id, seal in seals.items():
                if run_id != parent_run_id and not seal:
                    _reparent_runs(
                        store, children, old_parent_id=run_id, new_parent_id=parent_run_id
                    )
            yield SearchRuns(
                store=store,
                experiment_id=experiment_id,
                parent_run_id=parent_run_id,
                label=label,
                metric=key.metric,
                version_config_hash=key.version_config_hash,
                is_sealed=bool(seals.get(parent_run_id)),
                finished_runs=finished_runs,
                run_ids={child_key: run.info.run_id for child_key, run in finished_runs.items()},
            )


def load_search_runs(store: Store, parent_run_id: str) -> SearchRuns:
    """Return the runs of the finished search `parent_run_id`, without resuming it."""
    parent = store.client.get_run(parent_run_id)
    experiment_id = parent.info.experiment_id
    label = parent.data.tags[SEARCH_LABEL_TAG]
    finished_runs = _index_finished_runs(_list_child_runs(store, experiment_id, label))
    return SearchRuns(
        store=store,
        experiment_id=experiment_id,
        parent_run_id=parent_run_id,
        label=label,
        metric=parent.data.params["metric"],
        version_config_hash=parent.data.tags[_SEAL_TAG],
        is_sealed=True,
        finished_runs=finished_runs,
        run_ids={child_key: run.info.run_id for child_key, run in finished_runs.items()},
    )


def get_search_lock(store: Store, name: str, fingerprint: str) -> FileLock:
    """Return the mutex of the search `fingerprint` in the experiment `name`, on this machine."""
    lock_name = hashlib.sha256(f"{name}/{fingerprint}".encode()).hexdigest()[:24]
    return store.lease.get_file_lock(lock_name)


def seal_search(search: SearchRuns, is_complete: bool) -> None:
    """Seal the parent run of `search`. Unless `is_complete`, no later command can reuse it."""
    seal = search.version_config_hash if is_complete else _INCOMPLETE_SEAL
    search.store.client.set_tag(search.parent_run_id, _SEAL_TAG, seal, synchronous=True)


def make_trial_key(number: int) -> str:
    return f"trial {number}"


def load_trial_checkpoint(search: SearchRuns, number: int) -> TrialResult | None:
    """Return the result of trial `number` if an earlier command finished that trial."""
    run = search.finished_runs.get(make_trial_key(number))
    return _load_checkpoint(search.store, run) if run else None


def log_trial(search: SearchRuns, key: str, result: TrialResult) -> None:
    """Log `result` as the child run `key`, with its learning curves and its checkpoint."""
    tags: dict[str, str] = {"trial_state": result.status}
    if result.note:
        tags[DESCRIPTION_TAG] = result.note
    metrics = make_cv_metrics(result.scores) | {
        "epochs_run": result.epochs_run,
        "best_epoch": result.best_epoch,
        "seconds": round(result.seconds, 3),
    }
    update = RunUpdate(
        params=result.config.params,
        metrics=metrics,
        curves=result.history,
        tags=tags,
        files={CHECKPOINT_FILE: serialize_record(CHECKPOINT_FORMAT, CHECKPOINT_RECORD, result)},
    )
    name = make_trial_key(result.config.number)
    if result.status != "complete":
        name += f" ({result.status})"
    status = _RUN_STATUS_BY_TRIAL_STATUS[result.status]
    log_child_run(search, key, name, RunRole.TRIAL, update, status=status, seconds=result.seconds)


def log_child_run(
    search: SearchRuns,
    key: str,
    name: str,
    role: str,
    update: RunUpdate,
    status: str = "FINISHED",
    seconds: float = 0,
) -> str:
    """Log a child run that took `seconds`, unless `search` already has `key`. Return its ID.

    The terminal `status` is written last, so a run that is still RUNNING is incomplete.
    """
    if key in search.run_ids:
        return search.run_ids[key]
    store = search.store
    name = format_scored_run_name(name, update.metrics.get(f"cv_{search.metric}"))
    tags = {
        PARENT_TAG: search.parent_run_id,
        ROLE_TAG: role,
        _CHILD_KEY_TAG: key,
        SEARCH_LABEL_TAG: search.label,
    }

    def write_run(existing_run_id: str | None) -> str:
        run_id = existing_run_id or create_run(
            store, search.experiment_id, name=name, tags=tags, seconds_ago=seconds
        )
        update_run(store, run_id, update)
        store.client.set_terminated(run_id, status)
        search.run_ids[key] = run_id
        return run_id

    with suppress_connection_abort():
        return write_run(None)
    # The connection broke, either before or after the server created the run.
    for run in _list_child_runs(store, search.experiment_id, search.label):
        if run.data.tags[_CHILD_KEY_TAG] == key:
            return write_run(run.info.run_id)
    return write_run(None)


def mark_winner(search: SearchRuns, key: str, update: RunUpdate) -> None:
    """Tag the child run `key` as the only winner, and log `update` to it."""
    for other_key, run in search.finished_runs.items():
        if other_key != key and run.data.tags.get(_WINNER_TAG) == "true":
            update_run(search.store, run.info.run_id, RunUpdate(tags={_WINNER_TAG: ""}))
    tags = {**update.tags, _WINNER_TAG: "true"}
    update_run(search.store, search.run_ids[key], replace(update, tags=tags))


@contextmanager
def _lock_search(
    store: Store, key: SearchKey, print_message: Callable[[str], None]
) -> Iterator[None]:
    lock = get_search_lock(store, key.name, key.fingerprint)
    try:
        lock.acquire(blocking=False)
    except TimeoutError:
        print_message("The same search is running in another process. Waiting for it.")
        lock.acquire()
        close_abandoned_runs(store)  # That process may have crashed.
    try:
        yield
    finally:
        lock.release()


def _find_latest_parent(store: Store, experiment_id: str) -> Any:
    """Return the latest parent run or None. Raise `NewerFormatError` if it is too new to read."""
    query = f"tags.`{FINGERPRINT_TAG}` != ''"
    runs = store.client.search_runs([experiment_id], query, max_results=1)
    if not runs:
        return None
    SEARCH_FORMAT.check_version(runs[0].data.tags.get(_SEARCH_FORMAT_TAG, 1))
    return runs[0]


def _find_resumable_search(
    store: Store, experiment_id: str, key: SearchKey
) -> tuple[str, list[Any]]:
    """Return the label of the search to resume, and its parent runs, newest first.

    It is the matching search with the largest trial budget up to `key.trials` that no other
    machine is running. If there is none, return a new label and no parents.
    """
    query = f"tags.`{FINGERPRINT_TAG}` = '{key.fingerprint}'"
    parents = store.client.search_runs([experiment_id], query)
    busy_labels = {
        run.data.tags[SEARCH_LABEL_TAG]
        for run in parents
        if run.info.status == "RUNNING" and store.lease.is_alive_remotely(run.data.tags[OWNER_TAG])
    }
    resumable_parents = [
        run
        for run in parents
        if _get_trial_budget(run) <= key.trials
        and run.data.tags[SEARCH_LABEL_TAG] not in busy_labels
    ]
    if not resumable_parents:
        return uuid.uuid4().hex[:8], []
    label = max(resumable_parents, key=_get_trial_budget).data.tags[SEARCH_LABEL_TAG]
    return label, [run for run in resumable_parents if run.data.tags[SEARCH_LABEL_TAG] == label]


def _is_reusable(parent_run: Any, key: SearchKey) -> bool:
    """Return whether the command with `key` may write to `parent_run`."""
    tags = parent_run.data.tags
    if _SEAL_TAG in tags:
        return bool(tags[_SEAL_TAG] == key.version_config_hash)
    return bool(tags.get(_PARAMS_HASH_TAG) == key.params_hash)


def _get_trial_budget(parent_run: Any) -> int:
    return int(parent_run.data.tags[_TRIAL_BUDGET_TAG])


def _reparent_runs(
    store: Store, children: Sequence[Any], *, old_parent_id: str, new_parent_id: str
) -> None:
    """Move the `children` of an interrupted parent. `mlflow run` always creates a new parent."""
    for child in children:
        if child.data.tags[PARENT_TAG] == old_parent_id:
            store.client.set_tag(child.info.run_id, PARENT_TAG, new_parent_id, synchronous=True)
    tags = {FINGERPRINT_TAG: "", SEARCH_LABEL_TAG: "", CONTINUED_IN_TAG: new_parent_id}
    update_run(store, old_parent_id, RunUpdate(tags=tags))


def _list_child_runs(store: Store, experiment_id: str, label: str) -> Sequence[Any]:
    query = f"tags.{SEARCH_LABEL_TAG} = '{label}' AND tags.`{_CHILD_KEY_TAG}` != ''"
    return fetch_all_pages(store.client.search_runs, [experiment_id], query)


def _index_finished_runs(children: Sequence[Any]) -> dict[str, Any]:
    return {run.data.tags[_CHILD_KEY_TAG]: run for run in children if _is_committed(run)}


def _is_committed(run: Any) -> bool:
    """Return whether the child `run` was written completely."""
    return bool(run.data.tags[ROLE_TAG] != RunRole.INTERRUPTED and run.info.status != "RUNNING")


def _load_checkpoint(store: Store, run: Any) -> TrialResult:
    content = download_artifact(store, f"{run.info.artifact_uri}/{CHECKPOINT_FILE}")
    return deserialize_record(CHECKPOINT_FORMAT, CHECKPOINT_RECORD, content)
