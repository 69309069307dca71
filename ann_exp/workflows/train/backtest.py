"""Backtest the winner: refit its members on the rows up to a cutoff, and predict the holdout."""

from functools import cache

from ann_exp.evaluation.gate import Timeline
from ann_exp.evaluation.metrics import Predictions
from ann_exp.execution.local import WorkerPool
from ann_exp.runtime.ensemble import predict_in_batches
from ann_exp.runtime.schema import parse_feature_matrix
from ann_exp.runtime.trained_model import append_text_features
from ann_exp.splitting.refit_dataset import make_refit_dataset
from ann_exp.workflows.train.model_building import refit_members
from ann_exp.workflows.train.model_selection import ModelCandidate
from ann_exp.workflows.train.preparation import TrainingJob
from ann_exp.workflows.train.search_step import SearchResult


def make_timeline(
    job: TrainingJob,
    search_result: SearchResult,
    winner: ModelCandidate,
    test: Predictions,
    workers: WorkerPool,
) -> Timeline | None:
    """Let the gate backtest `winner` on `workers`. Return None if the split is not by time.

    `test` holds the holdout predictions of the model that was trained without the holdout.
    """
    time_split = job.time_split
    if time_split is None:
        return None

    @cache
    def run_backtest(cutoff: float) -> Predictions:
        rows = time_split.select_rows_until(cutoff)
        dataset = make_refit_dataset(job.experiment, time_split.ingested, rows)
        fitted_members = refit_members(
            job, dataset, winner.member_weights, trials=search_result.ranked_trials, workers=workers
        )
        members = fitted_members.get_weighted_members(winner.member_weights)
        table = job.dataset.holdout.table.take(job.dataset.holdout.indices)
        encoder = fitted_members.folds.encoder
        features = parse_feature_matrix(dataset.schema.features, table)
        features = append_text_features(features, dataset.schema, encoder.text_models, table)
        return test._replace(outputs=predict_in_batches(test.task, encoder, members, features))

    return Timeline(
        column_name=time_split.column_name,
        table=time_split.rows.table,
        times=time_split.times,
        holdout_times=time_split.holdout_times,
        training_end=float(time_split.training_times[-1]),
        backtest=run_backtest,
    )
