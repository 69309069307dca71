"""The search step of `train`: connect the search loop to the worker pool and to MLflow runs."""

import math
import time
import uuid
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module

from ann_exp.datatypes.trials import FitResult, TrialConfig, TrialResult
from ann_exp.execution.local import WorkerPool
from ann_exp.execution.worker_process import SharedValue
from ann_exp.progress import Progress
from ann_exp.tracking.search_record import RecordedTrial, SearchRecord, save_search_record
from ann_exp.tracking.searches.search_runs import (
    SearchRuns,
    load_trial_checkpoint,
    log_trial,
    make_trial_key,
    seal_search,
)
from ann_exp.training.worker_tasks import fit_trial
from ann_exp.tuning.budget import choose_trial_budget
from ann_exp.tuning.sampler import TrialSampler
from ann_exp.tuning.search_loop import SearchLoop
from ann_exp.workflows.train.baseline_runs import BaselineResults, fit_baselines, log_baselines
from ann_exp.workflows.train.preparation import SearchJob, TrainingJob

_SHARED_FOLDS = SharedValue("folds")

type MemberKey = int | str  # a trial's number, or a baseline's name


@dataclass(frozen=True)
class SearchResult:
    """The trials and the baselines of a finished search."""

    ranked_trials: list[TrialResult]  # best first
    run_keys: dict[int, str]  # the key of each trial's run, by trial number
    baselines: BaselineResults
    seconds: float
    is_complete: bool  # false if the timeout ended the search

    @property
    def fit_results(self) -> dict[MemberKey, FitResult]:
        """The possible ensemble members: the trials that kept their weights, and the baselines."""
        trials: dict[MemberKey, FitResult] = {
            trial.config.number: trial.fit_result
            for trial in self.ranked_trials
            if trial.fit_result
        }
        return trials | dict(self.baselines.fitted.items())


@dataclass
class _InMemoryBackend:
    """A `SearchBackend` that trains on `workers`, and stores nothing."""

    job: SearchJob
    workers: WorkerPool
    run_keys: dict[int, str] = field(default_factory=dict, init=False)

    @cached_property
    def baselines(self) -> BaselineResults:
        return fit_baselines(self.job)

    def submit_trial(
        self, config: TrialConfig, deadline: float, grace_seconds: float
    ) -> Future[TrialResult | None]:
        return self.workers.submit(fit_trial, _SHARED_FOLDS, config, deadline, grace_seconds)

    def load_trial(self, number: int) -> TrialResult | None:
        return None

    def log_trial(self, trial: TrialResult) -> None:
        self.run_keys[trial.config.number] = make_trial_key(trial.config.number)

    def fit_baseline(self) -> FitResult:
        return self.baselines.fitted["linear"]


@dataclass
class _TrackedBackend(_InMemoryBackend):
    """A `SearchBackend` that also stores each trial and each baseline as a child run of `runs`."""

    runs: SearchRuns

    def load_trial(self, number: int) -> TrialResult | None:
        checkpoint = load_trial_checkpoint(self.runs, number)
        if checkpoint:
            self.run_keys[number] = make_trial_key(number)
        return checkpoint

    def log_trial(self, trial: TrialResult) -> None:
        key = make_trial_key(trial.config.number)
        if trial.status == "stopped":  # Under a unique key, a resumed search runs it again in full.
            key += f" {uuid.uuid4().hex}"
        self.run_keys[trial.config.number] = key
        log_trial(self.runs, key, trial)

    def fit_baseline(self) -> FitResult:
        # The report needs this slow import after the search, and the workers are busy now.
        import_module("ann_exp.reporting.plots.performance_plots")
        log_baselines(self.runs, self.baselines)
        return super().fit_baseline()


def run_search(
    job: TrainingJob, runs: SearchRuns, workers: WorkerPool, progress: Progress
) -> SearchResult:
    """Run the search of `job` on `workers`, resuming from the trials that `runs` already holds."""
    budget = choose_trial_budget(job.experiment, len(job.folds.rows))
    resumed_count = sum(
        make_trial_key(number) in runs.finished_runs for number in range(budget.max_trials)
    )
    if resumed_count:
        progress.print_message(f"Resuming: {resumed_count} trials are already done.")
    result = _run_search_loop(_TrackedBackend(job, workers, runs), progress)
    if not runs.is_sealed:
        save_search_record(runs.store, runs.parent_run_id, _make_search_record(job, result))
    seal_search(runs, result.is_complete)
    return result


def run_untracked_search(job: SearchJob, workers: WorkerPool) -> SearchResult:
    """Run the search of `job` on `workers`, without printing or storing anything."""
    return _run_search_loop(_InMemoryBackend(job, workers), Progress(quiet=True))


def _run_search_loop(backend: _InMemoryBackend, progress: Progress) -> SearchResult:
    start_time = time.time()
    job = backend.job
    experiment = job.experiment
    sampler = TrialSampler(job.space, job.metric, experiment.seed)
    backend.workers.share(_SHARED_FOLDS, job.folds)
    with progress.open_bar("trials") as report_progress:
        outcome = SearchLoop(
            sampler=sampler,
            backend=backend,
            folds=job.folds,
            metric=job.metric,
            budget=choose_trial_budget(experiment, len(job.folds.rows)),
            round_size=experiment.round_size,
            deadline=start_time + (experiment.timeout or math.inf),
            report_progress=report_progress,
        ).run()
    return SearchResult(
        ranked_trials=outcome.ranked_trials,
        run_keys=backend.run_keys,
        baselines=backend.baselines,
        seconds=time.time() - start_time,
        is_complete=outcome.is_complete,
    )


def _make_search_record(job: TrainingJob, result: SearchResult) -> SearchRecord:
    trials = tuple(
        RecordedTrial(
            result=replace(trial, fit_result=None),
            run_key=result.run_keys[trial.config.number],
            has_weights=trial.fit_result is not None,
        )
        for trial in result.ranked_trials
    )
    return SearchRecord(
        lineage=job.lineage,
        experiment=job.experiment,
        model_settings=job.settings_update.settings,
        previous_model_settings=job.settings_update.stored.explicit,
        fingerprint=job.fingerprint,
        table_digest=job.table_digest,
        test_table_digest=job.test_table_digest,
        split_labels=job.dataset.row_index.split_labels,
        task_reason=job.dataset.summary.task_reason,
        notes=tuple(job.inheritance_notes),
        trials=trials,
        seconds=result.seconds,
        is_complete=result.is_complete,
    )
