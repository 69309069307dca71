"""Assemble the selected candidates into `TrainedModel`s, refitting their members where needed.

The folds of a time split have not seen the latest rows, so their members are always refitted on
all the training rows. With the `refit` option, the winner is also fitted with the holdout rows.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ann_exp.datatypes.folds import CrossValidationData, Fold
from ann_exp.datatypes.trials import FitResult, TrialConfig, TrialResult
from ann_exp.errors import AnnExpError
from ann_exp.evaluation.out_of_fold import make_out_of_fold_predictions
from ann_exp.execution.local import WorkerPool
from ann_exp.execution.worker_process import SharedValue
from ann_exp.features.pipeline import build_cross_validation_data
from ann_exp.monitoring.reference_fitting import sample_reference_rows
from ann_exp.runtime.ensemble import predict_in_batches
from ann_exp.runtime.ensemble_member import EnsembleMember
from ann_exp.runtime.trained_model import TrainedModel, compute_keras_origins
from ann_exp.splitting.dataset import TrainingDataset
from ann_exp.splitting.splitters import make_stratified_group_folds
from ann_exp.training.baselines.estimators import BASELINE_FITTERS
from ann_exp.training.shap_background import make_shap_background
from ann_exp.training.worker_tasks import fit_trial
from ann_exp.tuning.ensemble_selection import average_outputs
from ann_exp.tuning.search_space import choose_bin_count
from ann_exp.workflows.train.model_selection import ModelCandidate, ModelSelection
from ann_exp.workflows.train.preparation import SearchJob
from ann_exp.workflows.train.reference_statistics import calibrate_intervals, fit_drift_reference
from ann_exp.workflows.train.search_step import MemberKey, SearchResult

# A refit of a time split cuts the rows into this many random parts. Each network uses one part for
# early stopping, and trains on the others.
MIN_REFIT_PART_COUNT = 10


@dataclass(frozen=True)
class FittedMembers:
    """Ensemble members that were fitted on the same `folds` of `dataset`."""

    dataset: TrainingDataset
    folds: CrossValidationData
    fit_results: dict[MemberKey, FitResult]

    def get_weighted_members(self, weights: dict[MemberKey, float]) -> tuple[EnsembleMember, ...]:
        return tuple(
            replace(self.fit_results[key].member, weight=weight) for key, weight in weights.items()
        )


@dataclass(frozen=True, kw_only=True)
class FinalModels:
    fitted_members: FittedMembers  # Fitted without the holdout rows.
    pre_refit: list[TrainedModel]  # Built from `fitted_members`, for each logged candidate.
    refitted: TrainedModel | None  # The winner, fitted with the holdout rows.


def build_models(
    job: SearchJob, search_result: SearchResult, selection: ModelSelection, workers: WorkerPool
) -> FinalModels:
    """Build a model for each logged candidate of `selection`, and refit the winner if asked to."""
    trials = search_result.ranked_trials
    search_members = FittedMembers(job.dataset, job.folds, search_result.fit_results)
    members = search_members
    if job.dataset.time_column:
        member_keys = [key for candidate in selection.logged for key in candidate.member_weights]
        member_keys += BASELINE_FITTERS
        members = refit_members(job, job.dataset, member_keys, trials=trials, workers=workers)
    refitted = None
    if job.full_dataset:
        winner = selection.winner
        full_members = refit_members(
            job, job.full_dataset, winner.member_weights, trials=trials, workers=workers
        )
        refitted = _assemble_model(job, winner, full_members, search_members=search_members)
    pre_refit = [
        _assemble_model(job, candidate, members, search_members=search_members)
        for candidate in selection.logged
    ]
    return FinalModels(fitted_members=members, pre_refit=pre_refit, refitted=refitted)


def restore_models(
    job: SearchJob,
    search_result: SearchResult,
    workers: WorkerPool,
    *,
    pre_refit: TrainedModel,
    refitted: TrainedModel | None,
) -> FinalModels:
    """Return the `FinalModels` of a winner that is built already. Only baselines are refitted."""
    members = FittedMembers(job.dataset, job.folds, search_result.fit_results)
    if job.dataset.time_column:
        members = refit_members(job, job.dataset, BASELINE_FITTERS, trials=(), workers=workers)
    return FinalModels(fitted_members=members, pre_refit=[pre_refit], refitted=refitted)


def refit_members(
    job: SearchJob,
    dataset: TrainingDataset,
    member_keys: Iterable[MemberKey],
    *,
    trials: Iterable[TrialResult],
    workers: WorkerPool,
) -> FittedMembers:
    """Fit the preprocessing, and the `trials` and baselines in `member_keys`, on `dataset`."""
    network = job.experiment.network
    bin_count = choose_bin_count(network, job.dataset)
    splits = _make_refit_splits(dataset, len(job.folds.splits), job.experiment.seed)
    folds = build_cross_validation_data(dataset, network, bin_count, splits)
    shared_folds = SharedValue(f"refit on {len(dataset.train)}")
    workers.share(shared_folds, folds)

    trial_by_number = {trial.config.number: trial for trial in trials}
    distinct_keys = dict.fromkeys(member_keys)
    futures = {
        key: workers.submit(
            fit_trial, shared_folds, _make_refit_config(trial_by_number[key]), np.inf, 0
        )
        for key in distinct_keys
        if isinstance(key, int)
    }
    fit_results: dict[MemberKey, FitResult] = {
        key: BASELINE_FITTERS[key](folds, job.metric)
        for key in distinct_keys
        if isinstance(key, str)
    }
    for number, future in futures.items():
        trial = future.result()
        if trial is None or trial.fit_result is None:
            raise AnnExpError(f"Trial {number} diverged when it was refitted. Try another --seed.")
        fit_results[number] = trial.fit_result
    return FittedMembers(dataset, folds, fit_results)


def _make_refit_splits(dataset: TrainingDataset, fold_count: int, seed: int) -> tuple[Fold, ...]:
    """Replace the folds of a time split by random ones, so that each network sees all times."""
    if not dataset.time_column:
        return dataset.splits
    strata = np.zeros(len(dataset.train), int)
    part_count = max(MIN_REFIT_PART_COUNT, fold_count)
    splits = make_stratified_group_folds(dataset.duplicate_keys, strata, part_count, seed)
    return splits[:fold_count]


def _make_refit_config(trial: TrialResult) -> TrialConfig:
    """Limit the epochs to those that `trial` ran in the search, and turn off pruning."""
    config = trial.config
    return replace(
        config,
        training=replace(config.training, epochs=trial.epochs_run),
        stopping=replace(config.stopping, pruning_thresholds=()),
    )


def _assemble_model(
    job: SearchJob,
    candidate: ModelCandidate,
    members: FittedMembers,
    *,
    search_members: FittedMembers,
) -> TrainedModel:
    """Build `candidate` from `members`. Its threshold and intervals come from the search."""
    schema = members.dataset.schema
    encoder = members.folds.encoder
    weights = candidate.member_weights
    out_of_fold = make_out_of_fold_predictions(job.folds, candidate.predictions, job.metric)
    conformal_calibration = None
    if not schema.target.labels:
        conformal_calibration = calibrate_intervals(
            search_dataset=job.dataset,
            folds=job.folds,
            members=search_members.get_weighted_members(weights),
            out_of_fold_outputs=candidate.predictions,
            final_dataset=members.dataset,
        )
    reference_outputs = _predict_reference_outputs(members, weights)
    return TrainedModel(
        schema=schema,
        encoder=encoder,
        members=members.get_weighted_members(weights),
        threshold=out_of_fold.threshold,
        drift_reference=fit_drift_reference(members.dataset, encoder, reference_outputs),
        keras_origins=compute_keras_origins(schema, encoder),
        shap_background=make_shap_background(schema, encoder, members.folds.rows),
        conformal_calibration=conformal_calibration,
    )


def _predict_reference_outputs(
    members: FittedMembers, weights: dict[MemberKey, float]
) -> np.ndarray:
    """Return the predictions that later outputs are compared with to detect drift."""
    folds = members.folds
    if folds.cross_fitted_features.shape[-1] and len(folds.validation_indices):
        # Feature-cross and text models are far more confident on their training rows than on new
        # rows, so only out-of-fold predictions are representative.
        outputs = [members.fit_results[key].predictions for key in weights]
        return average_outputs(outputs, list(weights.values()))
    features = sample_reference_rows(folds.rows.features)
    weighted_members = members.get_weighted_members(weights)
    return predict_in_batches(folds.task, folds.encoder, weighted_members, features)
