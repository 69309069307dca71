"""Mark-and-sweep garbage collection of a model's versions, logged models, checkpoints and runs.

The roots are the registered versions, the searches that are active, and the variants: searches with
a run name or with --no-register. Deletion is crash-safe: a search is first made non-resumable, and
artifacts are deleted before the records that point to them, so a second command finds whatever an
interrupted one left.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from ann_exp.datatypes.tags import PARENT_TAG, ROLE_TAG, SEARCH_RUN_TAG, GateVerdict, RunRole
from ann_exp.results.registry import ModelVersion, PrunableItem, PrunableKind
from ann_exp.tracking.registry.alias_history import load_alias_history, lock_aliases
from ann_exp.tracking.registry.versions import get_aliases, list_versions
from ann_exp.tracking.searches.search_references import is_model_registered
from ann_exp.tracking.searches.search_runs import (
    CHECKPOINT_FILE,
    FINGERPRINT_TAG,
    SEARCH_LABEL_TAG,
    get_search_lock,
)
from ann_exp.tracking.searches.search_tags import RUN_NAME_TAG, UNREGISTERED_TAG
from ann_exp.tracking.sqlite_store import hard_delete_run
from ann_exp.tracking.store import Store, fetch_all_pages


@dataclass(frozen=True)
class _Garbage:
    """An item to delete."""

    item: PrunableItem
    artifact_uri: str = ""  # empty for a version, which owns no files
    search_label: str | None = None  # of the search that loses these files


@dataclass(frozen=True)
class _ExperimentRuns:
    """The runs that ann-exp created in one experiment, grouped into searches by their labels."""

    by_id: dict[str, Any]  # newest first
    search_names: dict[str, str]  # the display name of each label

    @property
    def parents(self) -> list[Any]:
        return [run for run in self.by_id.values() if PARENT_TAG not in run.data.tags]

    @property
    def children(self) -> list[Any]:
        return [run for run in self.by_id.values() if PARENT_TAG in run.data.tags]

    @property
    def searches(self) -> list[Any]:
        """The parent runs of hyperparameter searches, without those of external models."""
        return [run for run in self.parents if not _is_external(run)]

    @property
    def running_labels(self) -> set[str]:
        return {_get_label(run) for run in self.by_id.values() if run.info.status == "RUNNING"}

    def find_label(self, run_id: str | None) -> str | None:
        return _get_label(self.by_id[run_id]) if run_id in self.by_id else None

    def get_search_name(self, label: str | None) -> str:
        return self.search_names.get(label or "", "")


def collect_garbage(
    store: Store, name: str, *, include_refused: bool, include_variants: bool, delete: bool
) -> list[PrunableItem]:
    """Return the unreferenced items of the registered model `name`, and delete them if `delete`.

    Broken versions are always garbage. Versions that the gate refused are garbage only if
    `include_refused` is true, and variants that no version uses only if `include_variants` is.
    The model need not be registered.
    """
    verdicts = {GateVerdict.BROKEN}
    if include_refused:
        verdicts.add(GateVerdict.NOT_PROMOTED)

    def find_garbage(runs: _ExperimentRuns, busy_labels: set[str]) -> list[_Garbage]:
        return _find_garbage(
            store,
            name,
            runs,
            verdicts=verdicts,
            busy_labels=busy_labels,
            include_variants=include_variants,
        )

    if not delete:
        return [garbage.item for garbage in find_garbage(_load_runs(store, name), set())]
    alias_lock = lock_aliases(store, name) if is_model_registered(store, name) else nullcontext()
    with alias_lock, _lock_idle_searches(store, name) as busy_labels:
        runs = _load_runs(store, name)
        affected_labels = {garbage.search_label for garbage in find_garbage(runs, busy_labels)}
        for parent in runs.searches:
            if _get_label(parent) in affected_labels:  # Without a fingerprint it cannot resume.
                store.client.set_tag(parent.info.run_id, FINGERPRINT_TAG, "", synchronous=True)
        # A process on another machine may have resumed one of those searches in the meantime.
        all_garbage = find_garbage(_load_runs(store, name), busy_labels)
        for garbage in all_garbage:
            _delete_garbage(store, name, garbage)
    return [garbage.item for garbage in all_garbage]


@contextmanager
def _lock_idle_searches(store: Store, name: str) -> Iterator[set[str]]:
    """Lock each idle search of `name`, and yield the labels of those that a local process holds."""
    labels_by_fingerprint = defaultdict(set)
    for run in _load_runs(store, name).by_id.values():
        if fingerprint := run.data.tags.get(FINGERPRINT_TAG):
            labels_by_fingerprint[fingerprint].add(_get_label(run))
    with ExitStack() as stack:
        busy_labels = set()
        for fingerprint, labels in labels_by_fingerprint.items():
            lock = get_search_lock(store, name, fingerprint)
            try:
                stack.enter_context(lock.acquire(blocking=False))
            except TimeoutError:
                busy_labels |= labels
        yield busy_labels


def _load_runs(store: Store, name: str) -> _ExperimentRuns:
    experiment = store.client.get_experiment_by_name(name)
    if not experiment or experiment.lifecycle_stage != "active":
        return _ExperimentRuns(by_id={}, search_names={})
    query = f"tags.{ROLE_TAG} != ''"
    runs = [
        run
        for run in fetch_all_pages(store.client.search_runs, [experiment.experiment_id], query)
        if run.data.tags.get(SEARCH_LABEL_TAG) or _is_external(run)
    ]
    return _ExperimentRuns(
        by_id={run.info.run_id: run for run in runs},
        search_names=_name_searches(runs),
    )


def _name_searches(runs: Sequence[Any]) -> dict[str, str]:
    """Name each label after all named parents that share its trials, or else its oldest parent."""
    parents_by_label = defaultdict(list)
    for run in reversed(runs):
        if PARENT_TAG not in run.data.tags:
            parents_by_label[_get_label(run)].append(run)
    search_names = {}
    for label, parents in parents_by_label.items():
        named_parents = [run for run in parents if RUN_NAME_TAG in run.data.tags] or parents[:1]
        search_names[label] = ", ".join(dict.fromkeys(run.info.run_name for run in named_parents))
    return search_names


def _is_external(run: Any) -> bool:
    """Return whether `run` records the challenge of an external model."""
    return bool(run.data.tags[ROLE_TAG] == RunRole.EXTERNAL_MODEL)


def _is_variant(parent_run: Any) -> bool:
    """Return whether the search of `parent_run` has a run name, or has not been registered."""
    tags = parent_run.data.tags
    return bool(tags.get(RUN_NAME_TAG) or tags.get(UNREGISTERED_TAG))


def _get_label(run: Any) -> str:
    """Return the label of `run`'s search. An external model's run forms a group by itself."""
    return str(run.data.tags.get(SEARCH_LABEL_TAG) or run.info.run_id)


def _find_garbage(
    store: Store,
    name: str,
    runs: _ExperimentRuns,
    *,
    verdicts: set[GateVerdict],
    busy_labels: set[str],
    include_variants: bool,
) -> list[_Garbage]:
    """Return the garbage of `name` in deletion order: versions, models, child runs, parent runs."""
    protected_labels = runs.running_labels | busy_labels
    # The latest search may still be resumed, unless it has finished.
    if runs.searches and runs.searches[0].info.status != "FINISHED":
        protected_labels.add(_get_label(runs.searches[0]))

    deletable_versions = [
        version
        for version in _list_unaliased_versions(store, name)
        if version.verdict in verdicts and runs.find_label(version.run_id) not in protected_labels
    ]
    logged_models = _list_logged_models(store, runs)
    referenced_run_ids = _find_referenced_runs(store, runs, logged_models, deletable_versions)
    if not include_variants:  # `register` needs their checkpoints and their logged models.
        protected_labels |= {
            _get_label(run)
            for run in runs.searches
            if _is_variant(run) and run.info.run_id not in referenced_run_ids
        }
    referenced_labels = {runs.find_label(run_id) for run_id in referenced_run_ids}
    unreferenced_runs = {
        run.info.run_id: run
        for run in [*runs.children, *runs.parents]
        if run.info.run_id not in referenced_run_ids and _get_label(run) not in protected_labels
    }

    garbage = []
    for version in deletable_versions:
        search_name = runs.get_search_name(runs.find_label(version.run_id))
        item = PrunableItem(kind="version", id=str(version.version), search=search_name, bytes=0)
        garbage.append(_Garbage(item))

    def add_garbage(kind: PrunableKind, item_id: str, run: Any, artifact_uri: str) -> None:
        file_sizes = dict(_list_file_sizes(store, artifact_uri))
        size = file_sizes.get(CHECKPOINT_FILE) if kind == "checkpoint" else sum(file_sizes.values())
        if size is None:
            return  # The checkpoint is already deleted.
        label = _get_label(run)
        item = PrunableItem(kind=kind, id=item_id, search=runs.get_search_name(label), bytes=size)
        garbage.append(_Garbage(item, artifact_uri, label))

    for model in logged_models:
        if source_run := unreferenced_runs.get(model.source_run_id):
            add_garbage("model", model.model_id, source_run, model.artifact_location)
    for run_id, run in unreferenced_runs.items():
        if _is_external(run) and not _has_model_output(store, run_id):
            continue  # It records a repeated challenge, which logged no copy of the model.
        if _get_label(run) not in referenced_labels:
            add_garbage("run", run_id, run, run.info.artifact_uri)
        elif run.data.tags[ROLE_TAG] == RunRole.TRIAL:  # Its scores stay on the leaderboard.
            add_garbage("checkpoint", run_id, run, run.info.artifact_uri)
    return garbage


def _list_unaliased_versions(store: Store, name: str) -> list[ModelVersion]:
    """Return the versions of `name` that have no alias and that no rollback can restore."""
    if not is_model_registered(store, name):
        return []
    referenced_versions = {change.to_version for change in load_alias_history(store, name)}
    referenced_versions.update(get_aliases(store, name).values())
    return [
        version
        for version in list_versions(store, name)
        if version.version not in referenced_versions
    ]


def _list_logged_models(store: Store, runs: _ExperimentRuns) -> Sequence[Any]:
    experiment_ids = {run.info.experiment_id for run in runs.by_id.values()}
    if not experiment_ids:
        return []
    return fetch_all_pages(store.client.search_logged_models, list(experiment_ids))


def _find_referenced_runs(
    store: Store,
    runs: _ExperimentRuns,
    logged_models: Sequence[Any],
    deletable_versions: list[ModelVersion],
) -> set[str | None]:
    """Return the IDs of the runs that any version other than `deletable_versions` depends on.

    The whole registry is searched, since users may have registered a model under another name.
    """
    deletable_keys = {(version.name, version.version) for version in deletable_versions}
    kept_versions = [
        version
        for version in fetch_all_pages(store.client.search_model_versions)
        if (version.name, int(version.version)) not in deletable_keys
    ]
    sources = " ".join(_resolve_source(store, version) for version in kept_versions)
    run_ids = {version.run_id for version in kept_versions}
    run_ids |= {version.tags.get(SEARCH_RUN_TAG) for version in kept_versions}
    run_ids |= {model.source_run_id for model in logged_models if model.model_id in sources}
    run_ids |= {run_id for run_id in runs.by_id if run_id in sources}
    return run_ids


def _resolve_source(store: Store, version: Any) -> str:
    """Return text that contains the ID of the logged model or run with `version`'s artifacts.

    A version that was registered from another one names only that version in its source. Its
    download URI is resolved at registration, so it is valid for chains and after an alias moves.
    """
    source = f"{version.source} {version.model_id}"
    if re.fullmatch(r"models:/m-[0-9a-f]{32}", version.source or ""):
        return source
    return f"{source} {store.client.get_model_version_download_uri(version.name, version.version)}"


def _has_model_output(store: Store, run_id: str) -> bool:
    """Return whether `run_id` ever logged a model, even one that has since been deleted."""
    outputs = store.client.get_run(run_id).outputs
    return bool(outputs and outputs.model_outputs)


def _list_file_sizes(
    store: Store, artifact_uri: str, directory: str | None = None
) -> Iterator[tuple[str, int]]:
    """Yield the path and the size in bytes of each file under `artifact_uri`, recursively."""
    for file in get_artifact_repository(artifact_uri, store.uri).list_artifacts(directory):
        if file.is_dir:
            yield from _list_file_sizes(store, artifact_uri, file.path)
        else:
            yield file.path, file.file_size or 0


def _delete_garbage(store: Store, name: str, garbage: _Garbage) -> None:
    """Delete the artifacts of `garbage`, and then its record in the store."""
    client = store.client
    item = garbage.item
    if item.kind == "version":
        client.delete_model_version(name, item.id)
        return
    repository = get_artifact_repository(garbage.artifact_uri, store.uri)
    if item.kind == "checkpoint":
        repository.delete_artifacts(CHECKPOINT_FILE)
        return
    for file in repository.list_artifacts(None):
        repository.delete_artifacts(file.path)
    if item.kind == "model":
        client.delete_logged_model(item.id)
        return
    client.delete_run(item.id)
    if store.database:
        hard_delete_run(client, item.id)
