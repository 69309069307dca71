"""Rebuild the job and the trials of a finished search from its record.

No trial is sampled again: the record holds each trial's configuration, with its pruning thresholds.
"""

import math
from collections.abc import Mapping
from concurrent.futures import as_completed
from dataclasses import replace

from ann_exp.datatypes.trials import FitResult, TrialConfig, TrialResult
from ann_exp.errors import AnnExpError, InputError
from ann_exp.execution.local import WorkerPool
from ann_exp.execution.worker_process import SharedValue
from ann_exp.progress import Progress
from ann_exp.splitting.holdout import PreviousSplits
from ann_exp.tracking.registry.model_settings import SettingsUpdate, StoredSettings
from ann_exp.tracking.search_record import SearchRecord, load_search_record
from ann_exp.tracking.searches.search_references import SearchReference
from ann_exp.tracking.store import Store
from ann_exp.training.worker_tasks import fit_trial
from ann_exp.workflows.replay.recorded_tables import RecordedTables
from ann_exp.workflows.train.baseline_runs import fit_baselines
from ann_exp.workflows.train.preparation import (
    RawInput,
    TrainingJob,
    make_training_job,
    split_raw_input,
)
from ann_exp.workflows.train.search_step import SearchResult

_SHARED_FOLDS = SharedValue("folds")


def require_search_record(store: Store, name: str, reference: SearchReference) -> SearchRecord:
    """Return the record of `reference`, a search of the model `name`, or raise `InputError`."""
    version = reference.version
    subject = f"The search {reference.display_name!r} of {name!r}"
    if version:
        subject = f"Version {version.version} of {name!r}"
    if version and version.is_external:
        raise InputError(
            f"{subject} is an external model. ann-exp did not train it, and so has no record to "
            "rebuild it from."
        )
    if reference.run is None:
        raise InputError(f"{subject} has no search run in this store, and so no record.")
    record = load_search_record(store, reference.run)
    if record:
        return record
    if not version and reference.run.info.status != "FINISHED":
        raise InputError(f"{subject} has not finished. Run its `train` command again to resume it.")
    raise InputError(
        f"{subject} has no record of its split and its trials. ann-exp 0.3.0 and earlier wrote "
        "none, and only a search that has one can be rebuilt. Train it again to get one."
    )


def rebuild_training_job(
    record: SearchRecord, tables: RecordedTables, previous_splits: PreviousSplits = ()
) -> TrainingJob:
    """Split and encode `tables` as the search of `record` did.

    `previous_splits` are those of the versions that the gate may need. The split ignores them.
    """
    raw_input = RawInput(
        experiment=record.experiment,
        source=tables.source,
        table=tables.table,
        test_table=tables.test_table,
        lineage=record.lineage,
        settings_update=SettingsUpdate(StoredSettings(), record.model_settings),
        inheritance_notes=list(record.notes),
        previous_splits=previous_splits,
        split_labels=record.split_labels,
    )
    job = make_training_job(split_raw_input(raw_input))
    summary = replace(job.dataset.summary, task_reason=record.task_reason)
    return replace(job, dataset=replace(job.dataset, summary=summary))


def list_candidate_trials(record: SearchRecord) -> list[TrialResult]:
    """Return the trials of `record` that model selection could choose from."""
    best_status = record.trials[0].result.status
    return [
        trial.result
        for trial in record.trials
        if trial.has_weights and trial.result.status == best_status
    ]


def retrain_trials(
    job: TrainingJob, trials: list[TrialResult], workers: WorkerPool, progress: Progress
) -> dict[int, FitResult]:
    """Train the recorded `trials` again on the folds of `job`. Return their fits by number."""
    if not trials:
        return {}
    workers.share(_SHARED_FOLDS, job.folds)
    numbers = {
        workers.submit(fit_trial, _SHARED_FOLDS, _make_replay_config(trial), math.inf, 0): (
            trial.config.number
        )
        for trial in trials
    }
    fit_results = {}
    with progress.open_bar("trials") as report_progress:
        for future in as_completed(numbers):
            trial = future.result()
            if trial is None or trial.fit_result is None:
                raise AnnExpError(f"Trial {numbers[future]} diverged when it was trained again.")
            fit_results[numbers[future]] = trial.fit_result
            report_progress(len(fit_results), "", len(trials))
    return fit_results


def rebuild_search_result(
    job: TrainingJob, record: SearchRecord, fit_results: Mapping[int, FitResult]
) -> SearchResult:
    """Return the result of the search of `record`, with `fit_results` by trial number."""
    return SearchResult(
        ranked_trials=[
            replace(trial.result, fit_result=fit_results.get(trial.result.config.number))
            for trial in record.trials
        ],
        run_keys={trial.result.config.number: trial.run_key for trial in record.trials},
        baselines=fit_baselines(job),
        seconds=record.seconds,
        is_complete=record.is_complete,
    )


def _make_replay_config(trial: TrialResult) -> TrialConfig:
    """Return the configuration of `trial`, which ends where the timeout stopped it, if it did."""
    config = trial.config
    if trial.status != "stopped":
        return config
    # Fewer epochs would change the learning rate schedule. No loss passes this threshold.
    thresholds = (*config.stopping.pruning_thresholds, (trial.epochs_run, -math.inf))
    return replace(config, stopping=replace(config.stopping, pruning_thresholds=thresholds))
