"""The registry commands: list models, and promote or roll back the champion."""

from dataclasses import replace
from pathlib import Path

from ann_exp.datatypes.tags import CHAMPION, JUDGED_AGAINST_TAG, REASON_TAG, GateVerdict
from ann_exp.errors import CorruptArtifactError, InputError
from ann_exp.results.registry import (
    AliasChange,
    ModelVersion,
    RegisteredModel,
    compute_version_states,
    list_pending_versions,
)
from ann_exp.tracking.job_history import load_job_history
from ann_exp.tracking.registry.alias_history import (
    check_reason_length,
    list_previous_champions,
    load_alias_history,
    lock_aliases,
    refresh_version_descriptions,
    set_champion,
)
from ann_exp.tracking.registry.model_health import compute_health, list_outdated_tags
from ann_exp.tracking.registry.model_settings import load_model_settings
from ann_exp.tracking.registry.versions import (
    get_aliases,
    get_registered_model,
    list_model_names,
    list_versions,
    load_model,
    normalize_model_name,
    read_test_scores,
    resolve_version,
)
from ann_exp.tracking.store import Store, open_store
from ann_exp.tracking.store_errors import suppress_permission_error


def list_registered_models(name: str | None, plot_path: Path | None) -> list[RegisteredModel]:
    """Return the model `name` in detail, or a summary of every model if `name` is None.

    If `plot_path` is set, write a timeline of the model's scoring jobs to it.
    """
    with open_store() as store:
        names = [normalize_model_name(name)] if name else list_model_names(store)
        models = [_load_model_record(store, each, in_full=bool(name)) for each in names]
        if plot_path:
            _write_job_timeline(store, models[0], plot_path)
    return models


def _load_model_record(store: Store, name: str, *, in_full: bool) -> RegisteredModel:
    """Load the model `name`, and correct its status in MLflow if that is outdated.

    It is outdated after a change by hand, by an earlier release, or by a restricted account.
    """
    entity = get_registered_model(store, name)
    versions = list_versions(store, name)
    history = load_alias_history(store, name)
    model = RegisteredModel(
        name=name,
        aliases={alias: int(number) for alias, number in entity.aliases.items()},
        versions=versions,
        history=history,
        jobs=load_job_history(store, name) if in_full else [],
        settings=load_model_settings(store, name) if in_full else {},
        health=compute_health(store, entity),
        awaiting_approval=list_pending_versions(compute_version_states(versions, history)),
    )
    was_moved_by_hand = bool(history) and history[-1].kind == "outside"
    if was_moved_by_hand or list_outdated_tags(entity, model.health, model.awaiting_approval):
        with suppress_permission_error():
            refresh_version_descriptions(store, name)
    return model


def _write_job_timeline(store: Store, model: RegisteredModel, path: Path) -> None:
    from ann_exp.io.atomic_file import open_atomic_writer
    from ann_exp.reporting.plots.job_timeline import render_job_timeline  # slow to import

    if not model.jobs:
        raise InputError(f"{model.name!r} has no scoring job or evaluation to plot yet.")
    evaluated_versions = {job.version for job in model.jobs if job.score}
    holdout_scores = {
        version.version: read_test_scores(store, version)
        for version in model.versions
        if version.version in evaluated_versions
    }
    image_format = path.suffix.lower().removeprefix(".")
    with open_atomic_writer(path) as file:
        file.write(render_job_timeline(model.name, model.jobs, holdout_scores, image_format))


def promote_manually(name: str, number: int | str, reason: str | None) -> AliasChange:
    """Make version `number` of `name` the champion, whatever its verdict, unless it is broken."""
    check_reason_length(reason)
    with open_store("write") as store:
        version = resolve_version(store, f"{name}/{number}")
        if version.verdict == GateVerdict.BROKEN:
            raise InputError(
                f"Version {version.version} cannot be champion. {version.tags[REASON_TAG]}"
            )
        load_model(store, version)  # A version that does not load must not become the champion.
        with lock_aliases(store, version.name):
            champion = get_aliases(store, version.name).get(CHAMPION)
            if champion == version.version:
                last_change = load_alias_history(store, version.name)[-1]
                return replace(last_change, from_version=champion, reason="Nothing changed.")
            if version.verdict == GateVerdict.HELD:
                approval = (reason or "Approved").rstrip(".")
                reason = f"{approval}. {_describe_gate_comparison(version, champion)}"
            return set_champion(
                store,
                version.name,
                to_version=version.version,
                kind="promote",
                reason=reason or "Promoted by hand.",
            )


def _describe_gate_comparison(version: ModelVersion, champion: int | None) -> str:
    """State what the gate compared the held `version` with, and whether that was `champion`."""
    compared_version = version.tags.get(JUDGED_AGAINST_TAG)
    baseline = f"version {compared_version}" if compared_version else "a constant"
    sentence = f"It passed the gate against {baseline}"
    if champion and str(champion) != compared_version:
        sentence += f", and was not compared with version {champion}"
    return f"{sentence}."


def roll_back(name: str, reason: str | None) -> AliasChange:
    """Restore the most recent previous champion of the model `name` that still loads."""
    check_reason_length(reason)
    skip_notes = []
    with open_store("write") as store:
        name = get_registered_model(store, normalize_model_name(name)).name
        with lock_aliases(store, name):
            for number in list_previous_champions(load_alias_history(store, name)):
                try:
                    load_model(store, resolve_version(store, f"{name}/{number}"))
                except CorruptArtifactError, InputError:
                    skip_notes.append(f"Version {number} was deleted or does not load.")
                    continue
                reason = " ".join([reason or "Rolled back by hand.", *skip_notes])
                return set_champion(store, name, to_version=number, kind="rollback", reason=reason)
    sentences = [
        f"{name!r} has no earlier champion to roll back to.",
        *skip_notes,
        f"To choose a version, see `ann-exp models {name}` and use `ann-exp promote`.",
    ]
    raise InputError(" ".join(sentences))
