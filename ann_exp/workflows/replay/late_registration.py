"""The `register` workflow: register the winner of an earlier search, and put it through the gate.

The search is rebuilt from its record, its checkpoints and its logged model. The steps of `train`
after the search then run on it, under the same parent run.
"""

import shlex
from contextlib import suppress
from dataclasses import dataclass, replace

from threadpoolctl import threadpool_limits

from ann_exp.config.experiment import DEFAULT_WIN_SHARE
from ann_exp.config.loading import Settings
from ann_exp.datatypes.tags import DIGEST_TAG
from ann_exp.datatypes.trials import FitResult
from ann_exp.errors import AnnExpError, CorruptArtifactError, InputError, quote_names
from ann_exp.execution.backends import start_workers
from ann_exp.execution.local import WorkerPool
from ann_exp.progress import Progress
from ann_exp.reporting.model_documentation import format_call
from ann_exp.reporting.training_summaries import format_train_summary
from ann_exp.results.jobs import TrainResult
from ann_exp.tracking.registry.logged_models import load_logged_models
from ann_exp.tracking.registry.model_settings import (
    SettingsScope,
    SettingsUpdate,
    StoredSettings,
    normalize_column_name,
)
from ann_exp.tracking.registry.versions import find_latest_version, normalize_model_name
from ann_exp.tracking.search_record import SearchRecord
from ann_exp.tracking.searches.search_references import SearchReference, resolve_search_reference
from ann_exp.tracking.searches.search_runs import (
    SearchRuns,
    get_search_lock,
    load_search_runs,
    load_trial_checkpoint,
    make_trial_key,
)
from ann_exp.tracking.store import Store, open_store
from ann_exp.workflows.inheritance.notes import format_revocation_notes
from ann_exp.workflows.inheritance.registry_snapshot import load_registry_snapshot
from ann_exp.workflows.replay.recorded_tables import TableOverrides, read_recorded_tables
from ann_exp.workflows.replay.search_replay import (
    list_candidate_trials,
    rebuild_search_result,
    rebuild_training_job,
    require_search_record,
    retrain_trials,
)
from ann_exp.workflows.replay.settings_merge import list_added_drops, merge_model_settings
from ann_exp.workflows.train.lineage_capture import describe_caller
from ann_exp.workflows.train.model_building import FinalModels, build_models, restore_models
from ann_exp.workflows.train.model_selection import ModelSelection, select_models
from ann_exp.workflows.train.preparation import TrainingJob
from ann_exp.workflows.train.search_step import SearchResult
from ann_exp.workflows.train.training_job import complete_training


@dataclass(frozen=True, kw_only=True)
class RegisterRequest:
    """The parsed arguments of `register`."""

    name: str
    run: str
    overrides: TableOverrides
    unset: tuple[str, ...]  # `drop=COL` for each later drop that is to be revoked
    hold: bool | None
    fail_on: tuple[str, ...]


def run_registration(
    request: RegisterRequest, *, worker_count: int | None, scheduler: str | None, progress: Progress
) -> TrainResult:
    """Register and gate the winner of the search that `request` names."""
    name = normalize_model_name(request.name)
    for item in request.unset:
        if item.partition("=")[0].strip() != "drop":
            raise InputError(f"Here --unset takes drop=COL, not {item!r}.")
    with open_store("write") as store:
        reference = resolve_search_reference(store, name, request.run)
        record = require_search_record(store, name, reference)
        if not reference.winner_model_id:
            raise InputError(
                f"The search {reference.display_name!r} has not logged its winner. Run its `train` "
                "command again to resume it."
            )
        snapshot = load_registry_snapshot(name, inherits=True)
        job = rebuild_training_job(
            record, read_recorded_tables(record, request.overrides), snapshot.splits
        )
        _check_fingerprint(job, record)
        note_count = len(job.dataset.summary.notes)
        job = _apply_current_settings(
            job,
            record,
            request,
            stored=snapshot.stored,
            is_registered=_is_judged(store, name, reference),
        )
        for note in job.dataset.summary.notes[note_count:]:
            progress.print_message(note)
        with (
            get_search_lock(store, name, record.fingerprint),  # `prune` skips a locked search.
            start_workers(worker_count, scheduler) as workers,
            threadpool_limits(1),
        ):
            runs = load_search_runs(store, reference.run_id)
            fit_results = _load_fit_results(runs, record)
            pruned_trials = [
                trial
                for trial in list_candidate_trials(record)
                if trial.config.number not in fit_results
            ]
            if pruned_trials:
                progress.print_message("Training the trials again whose checkpoints were deleted.")
            fit_results |= retrain_trials(job, pruned_trials, workers, progress)
            search_result = rebuild_search_result(job, record, fit_results)
            selection = select_models(job, search_result)
            selection = replace(selection, logged=[selection.winner])  # The others are logged.
            models = _load_winner(
                job, search_result, selection, runs=runs, reference=reference, workers=workers
            )
            result = complete_training(job, runs, search_result, selection, models, workers)
    progress.print_message(format_train_summary(result))
    return result


def _is_judged(store: Store, name: str, reference: SearchReference) -> bool:
    """Return whether the gate has judged the winner of `reference`, under any run name."""
    version = find_latest_version(store, name, reference.run.data.tags[DIGEST_TAG])
    return bool(version and version.verdict)


def _check_fingerprint(job: TrainingJob, record: SearchRecord) -> None:
    """Raise `InputError` unless the checkpoints of `record` belong to the folds of `job`."""
    if job.fingerprint != record.fingerprint:
        raise InputError(
            f"{job.dataset.summary.source} does not parse to exactly the rows and folds of the "
            "search, so its trials cannot be used. A copy may have rounded the numbers, or the "
            "release may differ. Pass the original table, or run the search again with `train`."
        )


def _apply_current_settings(
    job: TrainingJob,
    record: SearchRecord,
    request: RegisterRequest,
    *,
    stored: StoredSettings,
    is_registered: bool,
) -> TrainingJob:
    """Return `job` with the gate settings of today, and with the settings to store.

    `stored` are those of the registered model. If the search `is_registered` already, they stay.
    """
    scope_settings = stored.by_scope.get(SettingsScope.from_target(job.dataset.schema.target), {})
    notes = []
    if is_registered:
        settings = {key: value for key, value in scope_settings.items() if key != "features"}
        if features := record.model_settings.get("features"):
            settings["features"] = features
        if request.hold is not None or request.unset:
            notes = ["The search has a version already, so no option changes a setting."]
    else:
        current = stored.explicit
        current["drop"] = [*current.get("drop", ()), *scope_settings.get("drop", ())]
        previous = record.previous_model_settings
        added_drops = list_added_drops(previous, current, request.unset)
        _check_added_drops(job, added_drops)
        settings = merge_model_settings(
            record.model_settings, previous=previous, current=current, added_drops=added_drops
        )
        settings = _override_hold(settings, request.hold)
        notes = format_revocation_notes(stored.explicit, settings, "Its registration")
    experiment = job.experiment.model_copy(
        update={
            "register_model": True,
            "hold": settings.get("hold", False),
            "win_share": settings.get("win_share", DEFAULT_WIN_SHARE),
            "fail_on": request.fail_on,
        }
    )
    summary = job.dataset.summary
    summary = replace(summary, notes=list(dict.fromkeys([*summary.notes, *notes])))
    return replace(
        job,
        experiment=experiment,
        dataset=replace(job.dataset, summary=summary),
        settings_update=SettingsUpdate(stored, settings),
        registered_by=format_call("register", *describe_caller()),
    )


def _override_hold(settings: Settings, hold: bool | None) -> Settings:
    """Apply the option `hold` to `settings`, which omit a default value."""
    if hold is None:
        return settings
    if hold:
        return settings | {"hold": True}
    return {setting: value for setting, value in settings.items() if setting != "hold"}


def _check_added_drops(job: TrainingJob, added_drops: list[str]) -> None:
    """Raise `InputError` if the model of `job` uses any of `added_drops` as a feature."""
    dropped_keys = set(map(normalize_column_name, added_drops))
    names = job.dataset.schema.names
    used_names = [name for name in names if normalize_column_name(name) in dropped_keys]
    if used_names:
        options = " ".join(f"--unset {shlex.quote(f'drop={name}')}" for name in used_names)
        raise InputError(
            f"The search uses {quote_names(used_names)}, which {job.experiment.name!r} has dropped "
            f"since. Run the search again with `train`, or revoke the drop with {options}."
        )


def _load_fit_results(runs: SearchRuns, record: SearchRecord) -> dict[int, FitResult]:
    """Return the fits of the candidate trials of `record` that still have a checkpoint."""
    # A trial that the timeout stopped has a key of its own, and a later search may repeat it.
    recorded_runs = {
        make_trial_key(trial.result.config.number): runs.finished_runs.get(trial.run_key)
        for trial in record.trials
    }
    runs = replace(runs, finished_runs=recorded_runs)
    fit_results = {}
    for trial in list_candidate_trials(record):
        with suppress(FileNotFoundError, CorruptArtifactError):
            checkpoint = load_trial_checkpoint(runs, trial.config.number)
            if checkpoint and checkpoint.fit_result:
                fit_results[trial.config.number] = checkpoint.fit_result
    return fit_results


def _load_winner(
    job: TrainingJob,
    search_result: SearchResult,
    selection: ModelSelection,
    *,
    runs: SearchRuns,
    reference: SearchReference,
    workers: WorkerPool,
) -> FinalModels:
    """Return the model that the search `reference` logged, or else build it from the trials."""
    if runs.run_ids.get(selection.winner.key) != reference.winner_run_id:
        raise AnnExpError(
            f"The runs of the search {reference.display_name!r} no longer give the winner that it "
            "logged, since some were deleted. Run the search again with `train`."
        )
    assert reference.winner_model_id
    logged = load_logged_models(
        runs.store, reference.winner_model_id, is_refitted=job.full_dataset is not None
    )
    if logged is None:
        return build_models(job, search_result, selection, workers)
    return restore_models(
        job, search_result, workers, pre_refit=logged.pre_refit, refitted=logged.refitted
    )
