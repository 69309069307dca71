"""Show a registered model's status in the MLflow UI: in tags, descriptions and run names.

ann-exp owns the first line of a version's description if it starts with `STATUS_PREFIX` and a
status verb. The rest of the description is preserved, including any text that a user has added.
"""

from collections.abc import Sequence
from typing import Any

from ann_exp.datatypes.tags import DIGEST_TAG, MAX_TAG_LENGTH
from ann_exp.results.registry import (
    AliasChange,
    VersionState,
    compute_version_states,
    list_pending_versions,
)
from ann_exp.tracking.experiment_descriptions import update_experiment_description
from ann_exp.tracking.job_history import list_job_experiments
from ann_exp.tracking.markdown import format_link
from ann_exp.tracking.registry.model_health import (
    compute_health,
    list_outdated_tags,
    load_latest_evaluations,
    write_model_tags,
)
from ann_exp.tracking.registry.status_texts import (
    ModelStatus,
    format_experiment_status,
    list_version_sentences,
)
from ann_exp.tracking.registry.versions import (
    convert_version,
    get_registered_model,
    make_name_filter,
)
from ann_exp.tracking.run_names import format_version_run_name
from ann_exp.tracking.store import Store, fetch_all_pages
from ann_exp.tracking.store_errors import (
    INVALID_PARAMETER_CODE,
    NOT_FOUND_CODE,
    suppress_mlflow_errors,
    suppress_permission_error,
)
from ann_exp.tracking.ui_paths import JOBS_VIEW, get_view_path

# Stored descriptions start with these markers, so they must not change.
STATUS_PREFIX = "This version"
_STATUS_LINE_MARKERS = tuple(f"{STATUS_PREFIX} {verb} " for verb in ("is", "was", "passed"))

JOBS_LINK_TEXT = "Scoring jobs and evaluations of all versions"


def format_run_name(name: str, version: int, champion: int | None) -> str:
    """Return the run name `name` with its `version`, and with a star if that is the `champion`."""
    state = VersionState.CHAMPION if version == champion else None
    return format_version_run_name(name, version, state)


def publish_model_status(store: Store, name: str, history: Sequence[AliasChange]) -> None:
    """Rewrite what MLflow shows of the status of the model `name`, whose alias has `history`.

    A model that ann-exp did not register is left unchanged.
    """
    entities = fetch_all_pages(store.client.search_model_versions, make_name_filter(name))
    versions = [convert_version(entity) for entity in entities]
    if versions and not any(DIGEST_TAG in version.tags for version in versions):
        return
    model = get_registered_model(store, name)
    status = ModelStatus(
        name=name,
        health=compute_health(store, model),
        history=history,
        states=compute_version_states(versions, history),
        evaluations=load_latest_evaluations(store, model),
        jobs_link=_format_jobs_link(store, name),
    )
    pending_versions = list_pending_versions(status.states)
    write_model_tags(store, name, list_outdated_tags(model, status.health, pending_versions))
    _update_versions(store, status, entities)
    with suppress_permission_error():  # An experiment has permissions of its own.
        experiment = store.client.get_experiment_by_name(name)
        if experiment and experiment.lifecycle_stage == "active":
            text = format_experiment_status(status)
            update_experiment_description(store, experiment.experiment_id, status=text)


def _update_versions(store: Store, status: ModelStatus, entities: Sequence[Any]) -> None:
    """Rewrite the status line of each of `entities` that has a state, and the name of its run."""
    entities_by_number = {int(entity.version): entity for entity in entities}
    numbers_by_run: dict[str, int] = {}
    changed_run_ids = set()
    # Two versions can share a run. It is named after the champion, or else after the later one.
    for number in sorted(status.states, key=lambda n: status.states[n] == VersionState.CHAMPION):
        entity = entities_by_number[number]
        numbers_by_run[entity.run_id] = number
        old_description = entity.description or ""
        description = _replace_status_line(old_description, status, number)
        if description.strip() != old_description.strip():
            store.client.update_model_version(status.name, str(number), description)
            changed_run_ids.add(entity.run_id)
    for run_id in filter(None, changed_run_ids):
        number = numbers_by_run[run_id]
        _rename_source_run(store, run_id, version=number, state=status.states[number])


def _replace_status_line(description: str, status: ModelStatus, version: int) -> str:
    """Return `description` under as many of the sentences about `version` as fit in a tag."""
    body = description
    if description.startswith(_STATUS_LINE_MARKERS):
        body = description.partition("\n")[2].lstrip("\n")
    sentences = [*list_version_sentences(status, version), status.jobs_link]
    for count in range(len(sentences), 0, -1):
        status_line = " ".join([STATUS_PREFIX, *sentences[:count]]).rstrip()
        if len(new_description := f"{status_line}\n\n{body}") <= MAX_TAG_LENGTH:
            return new_description
    return body


def _format_jobs_link(store: Store, name: str) -> str:
    """Return a Markdown link to the scoring jobs of the model `name`, or "" if it has none."""
    with suppress_permission_error():
        for experiment_id in list_job_experiments(store, name):
            return format_link(JOBS_LINK_TEXT, get_view_path(experiment_id, JOBS_VIEW))
    return ""


def _rename_source_run(store: Store, run_id: str, *, version: int, state: VersionState) -> None:
    # The run may be deleted, or in an experiment that this account cannot edit.
    with (
        suppress_mlflow_errors(NOT_FOUND_CODE, INVALID_PARAMETER_CODE),
        suppress_permission_error(),
    ):
        old_name = store.client.get_run(run_id).info.run_name
        store.client.update_run(run_id, name=format_version_run_name(old_name, version, state))
